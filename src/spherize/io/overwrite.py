"""The one rule for a command's outputs: nothing is replaced without `--overwrite`, and an input never."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from spherize.errors import InputError
from spherize.io.companions import companions_of

MAX_NAMED = 20


class OverwriteGuard:
    """Check every output before the slow work, and each again as it is written, since it may have appeared.

    `inputs` is gone through only once an output is found to exist.
    """

    def __init__(self, inputs: Iterable[Path], overwrite: bool) -> None:
        self.inputs, self.overwrite = inputs, overwrite

    def check(self, *outputs: Path) -> None:
        lines = [f"{path}: {cause}" for path in outputs if (cause := self._objection(path))]
        if len(lines) > MAX_NAMED:
            lines[MAX_NAMED:] = [f"and {len(lines) - MAX_NAMED} more files that already exist"]
        if lines:
            raise InputError("\n".join(lines))

    def _objection(self, path: Path) -> str | None:
        # `new/../old` leads nowhere until the writer has made `new`.
        place = Path(os.path.realpath(path.parent), path.name)
        if not os.path.lexists(place):
            return None
        if place.is_dir():
            return "is a folder; give --out the name of a file"
        if source := self._protected.get(_identity(place)):
            which = "an input" if source == path else f"the input {source}"
            return f"is {which}, which is never replaced; choose another --out"
        if self.overwrite:
            return None
        return "already exists; choose another --out, or add --overwrite (overwrite=True in Python)"

    @cached_property
    def _protected(self) -> dict[tuple[int, int] | None, Path]:
        files = (file for path in self.inputs for file in (path, *companions_of(path)))
        return {identity: file for file in files if (identity := _identity(file))}


def _identity(path: Path) -> tuple[int, int] | None:
    """What a file has in common with every link to it, and every other spelling of its name."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
