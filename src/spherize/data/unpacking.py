"""An archive's home in the cache: its unpacked folder, a lock, and a manifest of what was unpacked."""

import json
import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

from spherize.io.atomic_write import PARTIAL, atomic_write, partial_in

LOCK, _MANIFEST = ".unpacking", ".manifest"
Stamps = dict[str, list[int]]  # by path: a file's size and time of change, and nothing for a folder


def unpack(archive: ZipFile, folder: Path) -> None:
    """`folder` appears whole or not at all."""
    (partial := partial_in(folder.parent)).mkdir()
    try:
        (partial / folder.name).mkdir()
        archive.extractall(partial / folder.name)  # which keeps every name inside, and makes no links
        with atomic_write(folder.parent / _MANIFEST) as file:
            file.write(json.dumps(_stamps(partial / folder.name)).encode())
        (partial / folder.name).rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def is_intact(folder: Path) -> bool:
    """Whether the folder holds what was unpacked, unchanged, and nothing else."""
    return folder.is_dir() and _stamps(folder) == _manifest(folder.parent)


def unpacked_paths(home: Path) -> list[Path]:
    """What we wrote of `home`, folders first. A file that someone has added or edited is theirs."""
    manifest, entries = _manifest(home), sorted(home.iterdir())
    own = [home / _MANIFEST] * bool(manifest)
    for entry in entries:
        if PARTIAL.fullmatch(entry.name) or (entry.name == LOCK and _is_empty_file(entry)):
            own += _tree(entry)
        elif manifest:
            own += [home / name for name, stamp in _stamps(entry).items() if manifest.get(name) == stamp]
    own = own or _dated_paths(home, entries)
    return [home, *own] if own else []


def _dated_paths(home: Path, entries: list[Path]) -> list[Path]:
    """A home of revision 2 has a `.lock` and no manifest. Its folder was moved in once it was whole."""
    lock = home / ".lock"
    folders = [entry for entry in entries if entry.is_dir() and not entry.is_symlink()]
    if not (_is_empty_file(lock) and len(folders) == 1 and len(entries) == 2):
        return []
    moved = min(home.stat().st_mtime_ns, folders[0].stat().st_ctime_ns)
    return [lock, *(path for path in _tree(folders[0]) if path.lstat().st_ctime_ns <= moved)]


def _is_empty_file(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def remove_all(paths: Sequence[Path]) -> None:
    """Last to first. A folder goes only if that leaves it empty."""
    for path in reversed(paths):
        if path.is_dir():
            with suppress(OSError):
                path.rmdir()
        else:
            path.unlink(missing_ok=True)


def _manifest(home: Path) -> Stamps:
    with suppress(OSError, ValueError):
        if (
            isinstance(stamps := json.loads((home / _MANIFEST).read_bytes()), dict)
            and [] in stamps.values()
        ):
            return stamps
    return {}


def _stamps(folder: Path) -> Stamps:
    statuses = {path.relative_to(folder.parent).as_posix(): path.lstat() for path in _tree(folder)}
    return {
        name: [] if stat.S_ISDIR(status.st_mode) else [status.st_size, status.st_mtime_ns]
        for name, status in statuses.items()
    }


def _tree(top: Path) -> list[Path]:
    """`top` and everything under it, without following links."""
    walk = () if top.is_symlink() else os.walk(top)
    return [top, *(Path(parent, name) for parent, folders, files in walk for name in folders + files)]
