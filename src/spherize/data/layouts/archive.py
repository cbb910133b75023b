"""A data set as a zip file, which is unpacked into the cache."""

import hashlib
import os
import shutil
import zipfile
from pathlib import Path

from filelock import FileLock

from spherize.console import note
from spherize.data.cache import cache_folder
from spherize.data.unpacking import LOCK, is_intact, remove_all, unpack, unpacked_paths
from spherize.errors import InputError, decoding, naming


def unpacked(path: Path) -> Path:
    """A folder with the archive's files alone. One that someone has worked in is left, and another made."""
    name = path.stem.lstrip(". ") or "data"  # `...zip` would name the folder above
    with naming(path), path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
        with (
            decoding("cannot be unpacked", "download it again, or unpack it yourself", zipfile.BadZipFile),
            zipfile.ZipFile(file) as archive,
        ):
            while True:
                digest.update(os.fsencode(name))
                folder = cache_folder() / "archives" / f"zip-{digest.hexdigest()[:24]}" / name
                if _fill(folder, archive):
                    return folder


def _fill(folder: Path, archive: zipfile.ZipFile) -> bool:
    home = folder.parent
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / LOCK):
        if is_intact(folder):
            return True
        remove_all([path for path in unpacked_paths(home) if path not in (home, home / LOCK)])
        if os.path.lexists(folder):
            return False
        size = sum(entry.file_size for entry in archive.infolist())
        if size > shutil.disk_usage(home).free:
            raise InputError(f"unpacks to {size / 2**30:.1f} GiB, which the cache has no room for")
        note(f"Unpacking into {folder}")
        unpack(archive, folder)
    return True
