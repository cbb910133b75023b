"""Writing a file whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from spherize.errors import naming


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path` and rename, so that a reader or a crash never meets half a file."""
    partial = path.parent / f".{uuid4().hex}.partial"
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
