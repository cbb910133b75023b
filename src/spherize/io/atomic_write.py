"""Writing a file whole or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from spherize.errors import naming

PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")  # the name of what a killed process leaves behind


def partial_in(folder: Path) -> Path:
    return folder / f".{uuid4().hex}.partial"


@contextmanager
def atomic_write(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path` and rename, so that a reader or a crash never meets half a file.

    A `durable` file also outlasts a power cut, which costs a wait for the disk.
    """
    partial = partial_in(path.parent)
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
