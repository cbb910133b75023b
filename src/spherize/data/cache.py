"""Arrays and embeddings on disk, keyed on their files' content and on how those are read."""

import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from spherize.data.readers import Item, Reader
from spherize.data.unpacking import remove_all, unpacked_paths
from spherize.errors import InputError
from spherize.io.atomic_write import PARTIAL, atomic_write

# Raise this whenever the same file and options would give another array.
REVISION = 3
# The cache may be a folder that holds other things too. A file is ours only if both its name and its
# folder's are as we make them, with a digest in at least one.
_KEY, _DIGEST = r"v\d+-[0-9a-f]{24}", "[0-9a-f]{64}"
_OWN = {
    "maps": (
        rf"{_KEY}|v1-(equirect|healpix)\d.*",
        rf"{_DIGEST}|\.[0-9a-f]{{24}}\.lock|{PARTIAL.pattern}",
    ),
    "embeddings": (_KEY, rf"{_DIGEST}|{PARTIAL.pattern}|index\.sqlite(-journal)?"),
}


def cache_folder() -> Path:
    return Path(os.environ.get("SPHERIZE_CACHE") or user_cache_path("spherize")).expanduser()


def cache_bytes() -> int:
    return sum(path.stat().st_size for path in _own_paths() if path.is_file())


def clear_cache() -> None:
    remove_all(list(_own_paths()))


@contextmanager
def writing() -> Iterator[None]:
    """What fails here is no file's fault, so it must not be listed among bad files."""
    try:
        yield
    except (InputError, OSError) as error:
        raise OSError(
            f"cannot write to the cache, {error}; set SPHERIZE_CACHE to another folder"
        ) from error


def _own_paths() -> Iterator[Path]:
    """Each folder comes before what it holds."""
    for part, (folder_name, file_name) in _OWN.items():
        for folder in _named(cache_folder() / part, folder_name):
            if folder.is_dir():
                yield folder
                yield from filter(Path.is_file, _named(folder, file_name))
    for home in filter(Path.is_dir, _named(cache_folder() / "archives", "zip-[0-9a-f]{24}")):
        yield from unpacked_paths(home)


def _named(folder: Path, pattern: str) -> list[Path]:
    return [path for path in folder.glob("*") if re.fullmatch(pattern, path.name) and not path.is_symlink()]


class Entries:
    """One folder of the cache. An entry is a file with its bytes, then their CRC-32.

    It appears whole or not at all, so processes share the folder without a lock.
    """

    def __init__(self, part: str, key: str) -> None:
        self.folder = cache_folder() / part / f"v{REVISION}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"

    def names(self) -> list[str]:
        return [path.name for path in _named(self.folder, _DIGEST)]

    def read(self, name: str) -> memoryview | None:
        """None if the entry is missing or damaged."""
        try:
            entry = memoryview((self.folder / name).read_bytes())
        except FileNotFoundError:
            return None
        return entry[:-4] if len(entry) > 4 and _checksum(entry[:-4]) == entry[-4:] else None

    def write(self, name: str, values: bytes) -> None:
        with writing(), atomic_write(self.folder / name) as file:
            file.write(values)
            file.write(_checksum(values))

    def remove(self, name: str) -> None:
        with writing():
            (self.folder / name).unlink(missing_ok=True)


class ArrayCache(Entries):
    """The arrays of one reader, each under the digest of its files."""

    def __init__(self, reader: Reader) -> None:
        super().__init__("maps", reader.key)
        self.reader = reader

    def array(self, item: Item, digest: str) -> NDArray[Any]:
        """The item's array, made now if its entry is missing or damaged."""
        values = self.read(digest) or self._store(item, digest)
        return np.frombuffer(values, self.reader.dtype).reshape(self.reader.shape)

    def _store(self, item: Item, digest: str) -> bytes:
        values = self.reader.read(item).astype(self.reader.dtype, copy=False).tobytes()
        if self.reader.digest(item) != digest:
            raise InputError(f"{item.path}: changed while it was in use; start again")
        self.write(digest, values)
        return values


def _checksum(values: bytes | memoryview) -> bytes:
    return zlib.crc32(values).to_bytes(4)
