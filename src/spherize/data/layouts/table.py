"""Regression: files, and a table of their numbers."""

from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spherize.data.dataset import Files
from spherize.data.files import INPUT_SUFFIXES, child, files_under, spelled, split_named
from spherize.data.readers import FIELDS, Item
from spherize.data.samples import Cached
from spherize.errors import InputError
from spherize.io.suffixes import MESH_SUFFIXES, stem_of, suffix_of
from spherize.io.targets import Row, is_utf8, read_targets

TABLE = "targets.csv"


class Table(Files):
    task = "regression"
    recipes = {"meshes": "mesh-numbers", "photos": "photo-numbers", FIELDS: "field-numbers"}

    def __init__(self, folder: Path) -> None:
        path = child(folder, TABLE) or folder / TABLE
        self.columns, rows = read_targets(path)
        self.known = _spellings(folder)
        items: dict[str, list[Item]] = {}
        row_of: dict[Path, int] = {}
        problems = []
        for row in rows:
            try:
                file, split = self._file(folder, row), split_named(row.split or "train")
                if row_of.setdefault(file, row.number) != row.number:
                    raise InputError(f"repeats {row.file!r}, which row {row_of[file]} has")
                if split is None:
                    raise InputError(f"has the split {row.split!r}, which is not train, val or test")
                items.setdefault(split, []).append(Item(file, row.values))
            except InputError as error:
                problems.append(f"{path}: row {row.number} {error}")
        if problems:
            raise InputError("\n".join(problems))
        if len({suffix_of(file) in MESH_SUFFIXES for file in row_of}) > 1:
            raise InputError(f"{path}: names both meshes and maps; a model reads one kind")
        super().__init__(folder, items)

    def _file(self, folder: Path, row: Row) -> Path:
        name = spelled(PurePosixPath(row.file.replace("\\", "/")).as_posix())
        found = self.known.get(name) or [path for path in [folder / row.file] if path.is_file()]
        if exact := [path for path in found if path == folder / name]:
            return exact[0]
        if not found and not is_utf8(row.file):
            raise InputError("is not UTF-8 text, and no file has its name; save the table in that encoding")
        if len(found) != 1:
            raise InputError(
                f"names {row.file!r}, "
                + (f"which could be {found[0]} or {found[1]}" if found else "which is not there")
            )
        return found[0]

    def targets(
        self, splits: dict[str, list[Item]], maps: Cached | None, outputs: list[str] | None
    ) -> tuple[NDArray[Any], list[str]]:
        if absent := [name for name in outputs or () if name not in self.columns]:
            raise InputError(
                f"{self.folder / TABLE}: lacks the column {absent[0]!r}, which the model predicts"
            )
        values = np.array([item.target for items in splits.values() for item in items], np.float64)
        return values[
            :, [self.columns.index(name) for name in outputs or self.columns]
        ], outputs or self.columns


def _spellings(folder: Path) -> dict[str, list[Path]]:
    """The files by each way to name one: its path or its name, with its suffix or without."""
    known: dict[str, list[Path]] = {}
    for path in files_under(folder, INPUT_SUFFIXES):
        relative = path.relative_to(folder)
        for name in {
            relative.as_posix(),
            relative.with_name(stem_of(path)).as_posix(),
            path.name,
            stem_of(path),
        }:
            known.setdefault(spelled(name), []).append(path)
    return known
