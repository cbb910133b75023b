"""Finding meshes, their classes and their splits in a folder."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from spherize.errors import InputError, naming
from spherize.io import MESH_SUFFIXES

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)
_LAYOUTS = "<class>/*, <class>/{train,test}/* or {train,val,test}/<class>/*"


class Labelled(NamedTuple):
    path: Path
    label: str


def mesh_files(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """Every mesh under `folder`, through links too, in a fixed order."""
    if (real := folder.resolve()) in above:  # a link back up
        return []
    folders, files = _entries(folder)
    return files + [path for inner in folders for path in mesh_files(inner, above | {real})]


def labelled_splits(data: Path) -> dict[str, list[Labelled]]:
    """The meshes of each split that `data` has. Without split folders, all are "train"."""
    folders, loose = _entries(data)
    if len(folders) == 1 and not loose and _is_wrapper(folders[0]):
        return labelled_splits(folders[0])
    if not folders:
        raise InputError(f"{data}: has no class folders; lay meshes out as {_LAYOUTS}")
    splits: dict[str, list[Labelled]] = {}
    for split, label, folder in _class_folders(data):
        files = mesh_files(folder)
        if not files and split == "train":
            raise InputError(
                f"{folder}: this class has no meshes ({', '.join(MESH_SUFFIXES)}); fill or remove it"
            )
        name = unicodedata.normalize("NFC", label)  # macOS spells accents another way
        splits.setdefault(split, []).extend(Labelled(path, name) for path in files)
    if not any(splits.values()):
        raise InputError(f"{data}: has no meshes ({', '.join(MESH_SUFFIXES)})")
    return {split: files for split, files in splits.items() if files}


def _is_wrapper(folder: Path) -> bool:
    """Whether a lone folder holds a data set, as when an archive unpacks, and is not a class or a split."""
    inner, loose = _entries(folder)
    holds_classes = any(not _split(part) or not _entries(part)[1] for part in inner)
    return holds_classes and not loose and not _split(folder)


def _class_folders(data: Path) -> Iterator[tuple[str, str, Path]]:
    folders = _only_folders(data)
    if any(map(_split, folders)):
        for split, folder in _split_folders(data):
            yield from ((split, inner.name, inner) for inner in _only_folders(folder))
    elif any(_split(inner) for folder in folders for inner in _entries(folder)[0]):
        for folder in folders:
            parts = _split_folders(folder) or [("train", folder)]
            yield from ((split, folder.name, inner) for split, inner in parts)
    else:
        yield from (("train", folder.name, folder) for folder in folders)


def _split_folders(parent: Path) -> list[tuple[str, Path]]:
    folders = _only_folders(parent)
    for folder in folders:
        if not _split(folder) and mesh_files(folder):
            raise InputError(
                f"{folder}: is not train, val or test, as the folders like it are; use {_LAYOUTS}"
            )
    return [(split, folder) for folder in folders if (split := _split(folder))]


def _only_folders(parent: Path) -> list[Path]:
    folders, loose = _entries(parent)
    if loose:
        raise InputError(
            f"{loose[0]}: lies outside the class and split folders; lay meshes out as {_LAYOUTS}"
        )
    return folders


def _split(folder: Path) -> str | None:
    return _SPLITS.get(folder.name.lower())


def _entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """The folders and the meshes in `folder`, without what operating systems and archivers leave there."""
    with naming(folder), os.scandir(folder) as scan:
        entries = [entry for entry in scan if not entry.name.startswith(".") and entry.name != "__MACOSX"]
    entries.sort(key=lambda entry: entry.name)
    meshes = [Path(e) for e in entries if not e.is_dir() and e.name.lower().endswith(MESH_SUFFIXES)]
    return [Path(entry) for entry in entries if entry.is_dir()], meshes
