"""Finding files in folders as people and their systems leave them."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from spherize.console import note
from spherize.errors import InputError, naming
from spherize.io.suffixes import (
    MAP_SUFFIXES,
    MESH_SUFFIXES,
    UNREAD_MAP_SUFFIXES,
    UNREAD_MESH_SUFFIXES,
    stem_of,
    suffix_of,
)

INPUT_SUFFIXES = (*MESH_SUFFIXES, *MAP_SUFFIXES)
UNREAD_SUFFIXES = (*UNREAD_MESH_SUFFIXES, *UNREAD_MAP_SUFFIXES)
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)


def split_named(name: str) -> str | None:
    return _SPLITS.get(name.strip().lower())


def spelled(name: str) -> str:
    """macOS spells accents another way."""
    return unicodedata.normalize("NFC", name)


def entries(folder: Path, suffixes: tuple[str, ...]) -> tuple[list[Path], list[Path]]:
    """The folders and such files in `folder`, without what operating systems and archivers leave there."""
    with naming(folder), os.scandir(folder) as scan:
        found = [entry for entry in scan if not entry.name.startswith(".") and entry.name != "__MACOSX"]
    found.sort(key=lambda entry: entry.name)
    files = [Path(entry) for entry in found if not entry.is_dir() and entry.name.lower().endswith(suffixes)]
    return [Path(entry) for entry in found if entry.is_dir()], files


def files_under(
    folder: Path, suffixes: tuple[str, ...], above: frozenset[Path] = frozenset()
) -> list[Path]:
    """Every such file under `folder`, through links too, in a fixed order."""
    if (real := folder.resolve()) in above:  # a link back up
        return []
    folders, files = entries(folder, suffixes)
    return files + [path for inner in folders for path in files_under(inner, suffixes, above | {real})]


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The meshes or the maps under `folder`, with a warning of those in formats that are not read."""
    what, unread = _kind(suffixes)
    found = files_under(folder, (*suffixes, *unread))
    if not (files := [path for path in found if path.name.lower().endswith(suffixes)]):
        raise InputError(f"{folder}: has no {what} ({', '.join(suffixes)}){only_unread(found)}")
    warn_of_unread(folder, found, suffixes)
    return files


def warn_of_unread(folder: Path, found: Iterable[Path], suffixes: tuple[str, ...]) -> None:
    """Count those of the files `found` that are of the same kind as `suffixes`, in another format."""
    if counted := _counted(found, _kind(suffixes)[1]):
        note(f"warning: {folder}: passed over {counted}; convert them to one of {', '.join(suffixes)}")


def only_unread(found: Iterable[Path]) -> str:
    """The end of a refusal that says that there are no files to read."""
    counted = _counted(found, UNREAD_SUFFIXES)
    return f", only {counted}; convert them" if counted else ""


def _kind(suffixes: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    return ("meshes", UNREAD_MESH_SUFFIXES) if suffixes == MESH_SUFFIXES else ("maps", UNREAD_MAP_SUFFIXES)


def _counted(found: Iterable[Path], unread: tuple[str, ...]) -> str:
    counts = Counter(suffix_of(path) for path in found if path.name.lower().endswith(unread))
    each = ", ".join(f"{count} {suffix}" for suffix, count in counts.most_common())
    return f"{counts.total()} file(s) in formats that are not read ({each})" if counts else ""


def child(folder: Path, name: str) -> Path | None:
    """What `folder` holds by that name, in any letter case."""
    folders, files = entries(folder, (name,))
    return next((path for path in folders + files if path.name.lower() == name), None)


def by_name(folder: Path) -> dict[str, Path]:
    """The maps under `folder`, by their paths from it without a suffix."""
    named: dict[str, Path] = {}
    for path in files_under(folder, MAP_SUFFIXES):
        name = spelled(path.with_name(stem_of(path)).relative_to(folder).as_posix())
        if (other := named.setdefault(name, path)) != path:
            raise InputError(
                f"{path}: has the same name as {other.name}, so neither can be paired; "
                "rename one, or move it elsewhere"
            )
    return named
