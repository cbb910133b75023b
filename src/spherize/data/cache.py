"""Arrays on disk, keyed on their files' content and on how those are read."""

import hashlib
import os
import shutil
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from spherize.data.readers import Item, Reader
from spherize.errors import InputError
from spherize.io.whole import writing

# Raise this whenever the same file and options would give another array.
REVISION = 2
# Only these are ever deleted, since the cache may be a folder that holds other things too.
_OWN = ("maps/v[0-9]*-*", "embeddings/v[0-9]*-*", "archives/zip-*")


def cache_folder() -> Path:
    return Path(os.environ.get("SPHERIZE_CACHE") or user_cache_path("spherize")).expanduser()


def cache_bytes() -> int:
    return sum(path.stat().st_size for part in _parts() for path in part.rglob("*") if path.is_file())


def clear_cache() -> None:
    for part in _parts():
        shutil.rmtree(part, ignore_errors=True)


def unwritable(cause: Exception) -> OSError:
    return OSError(f"cannot write to the cache, {cause}; set SPHERIZE_CACHE to another folder")


def _parts() -> list[Path]:
    return [part for pattern in _OWN for part in cache_folder().glob(pattern)]


class Shelf:
    """The arrays of one reader. An entry is its bytes, then their CRC-32."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        name = f"v{REVISION}-{hashlib.sha256(reader.key.encode()).hexdigest()[:24]}"
        self.folder = cache_folder() / "maps" / name

    def array(self, item: Item, digest: str) -> NDArray[Any]:
        """The item's array, made now if its entry is missing or damaged."""
        try:
            entry = (self.folder / digest).read_bytes()
        except FileNotFoundError:
            entry = b""
        if len(entry) <= 4 or _checksum(memoryview(entry)[:-4]) != entry[-4:]:
            entry = self._store(item, digest)
        return np.frombuffer(memoryview(entry)[:-4], self.reader.dtype).reshape(self.reader.shape)

    def _store(self, item: Item, digest: str) -> bytes:
        values = self.reader.read(item).astype(self.reader.dtype, copy=False).tobytes()
        if self.reader.digest(item) != digest:
            raise InputError(f"{item.path}: changed while it was in use; start again")
        entry = values + _checksum(values)
        try:
            with writing(self.folder / digest) as file:
                file.write(entry)
        except InputError as error:  # not this item's fault, so it must not be listed among bad files
            raise unwritable(error) from error
        return entry


def _checksum(values: bytes | memoryview) -> bytes:
    return zlib.crc32(values).to_bytes(4)
