"""A data set as a zip file, which is unpacked into the cache."""

import hashlib
import shutil
import zipfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from spherize.console import note
from spherize.data.cache import cache_folder
from spherize.errors import InputError, naming


def unpacked(path: Path) -> Path:
    with naming(path), path.open("rb") as file:
        home = cache_folder() / "archives" / f"zip-{hashlib.file_digest(file, 'sha256').hexdigest()[:24]}"
        folder = home / path.stem
        home.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(home / ".lock"), zipfile.ZipFile(file) as archive:
                sizes = {entry: entry.file_size for entry in archive.infolist() if not entry.is_dir()}
                if not _is_whole(folder, len(sizes), sum(sizes.values())):
                    _extract(archive, folder, sum(sizes.values()))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(
                f"cannot be unpacked ({error}); download it again, or unpack it yourself"
            ) from error
    return folder


def _is_whole(folder: Path, count: int, size: int) -> bool:
    found = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
    return folder.is_dir() and (len(found), sum(found)) == (count, size)


def _extract(archive: zipfile.ZipFile, folder: Path, size: int) -> None:
    if size > shutil.disk_usage(folder.parent).free:
        raise InputError(f"unpacks to {size / 2**30:.1f} GiB, which the cache has no room for")
    note(f"Unpacking into {folder}")
    shutil.rmtree(folder, ignore_errors=True)
    with TemporaryDirectory(dir=folder.parent) as partial:
        (whole := Path(partial, "whole")).mkdir()
        archive.extractall(whole)  # which keeps every name inside that folder, and makes no links
        whole.rename(folder)
