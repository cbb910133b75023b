"""Finding files in folders as people and their systems leave them."""

import os
import unicodedata
from pathlib import Path

from spherize.errors import InputError, naming
from spherize.io.suffixes import MAP_SUFFIXES, MESH_SUFFIXES, stem_of

INPUT_SUFFIXES = (*MESH_SUFFIXES, *MAP_SUFFIXES)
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
                f"{path}: has the same name as {other.name}, so neither can be paired; remove one"
            )
    return named
