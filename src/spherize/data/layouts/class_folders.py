"""Classification: a folder for each class."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from spherize.data.dataset import Files, class_indices
from spherize.data.files import (
    INPUT_SUFFIXES,
    UNREAD_SUFFIXES,
    entries,
    files_under,
    only_unread,
    spelled,
    split_named,
    warn_of_unread,
)
from spherize.data.layouts.annotations import (
    CLASS_LAYOUTS,
    LABEL_SUFFIXES,
    check_class_names,
    refuse_annotations,
)
from spherize.data.readers import FIELDS, Item
from spherize.data.samples import Cached
from spherize.errors import InputError
from spherize.io.suffixes import FITS_SUFFIXES, IMAGE_SUFFIXES, MESH_SUFFIXES

# Meshes come with pictures of their textures, and maps with previews, so the first kind found is the data.
_KINDS = (MESH_SUFFIXES, FITS_SUFFIXES, IMAGE_SUFFIXES, (".npy",))


class ClassFolders(Files):
    task = "classification"
    recipes = {"meshes": "meshes", "photos": "photos", FIELDS: "fields"}

    def __init__(self, folder: Path) -> None:
        found = files_under(folder, (*INPUT_SUFFIXES, *UNREAD_SUFFIXES, *LABEL_SUFFIXES))
        self.suffixes = kind_of(path for path in found if path.parent != folder)
        try:
            splits = self._splits(folder, found)
        except InputError:
            refuse_annotations(found)
            raise
        check_class_names(folder, {item.target for items in splits.values() for item in items}, found)
        for suffixes in dict.fromkeys(
            (MESH_SUFFIXES, self.suffixes)
        ):  # or previews would stand in for shapes
            warn_of_unread(folder, found, suffixes)
        super().__init__(folder, splits)

    def _splits(self, folder: Path, found: list[Path]) -> dict[str, list[Item]]:
        if not entries(folder, ())[0]:
            raise InputError(f"{folder}: has no class folders; lay files out as {CLASS_LAYOUTS}")
        if not any(path.name.lower().endswith(INPUT_SUFFIXES) for path in found):
            kinds = f"meshes, panoramas or maps ({', '.join(INPUT_SUFFIXES)})"
            raise InputError(f"{folder}: has no {kinds}{only_unread(found)}")
        splits: dict[str, list[Item]] = {}
        for split, label, place in self._class_folders(folder):
            files = files_under(place, self.suffixes)
            if not files and split == "train":
                raise InputError(f"{place}: {self._why_empty(place)}")
            splits.setdefault(split, []).extend(Item(path, spelled(label)) for path in files)
        if not any(splits.values()):
            raise InputError(f"{folder}: has no files in class folders; lay files out as {CLASS_LAYOUTS}")
        return {split: items for split, items in splits.items() if items}

    def _why_empty(self, place: Path) -> str:
        if files_under(place, (".safetensors",)):
            return f"holds a run, where the layouts ({CLASS_LAYOUTS}) have a class; move it out of the data"
        way_out = (
            only_unread(files_under(place, UNREAD_SUFFIXES)) or "; fill it, or move it out of the data"
        )
        return f"this class has no files ({', '.join(self.suffixes)}){way_out}"

    def class_names(self) -> list[str]:
        items = self.items.get("train") or [item for part in self.items.values() for item in part]
        return sorted({item.target for item in items})

    def check(self, splits: Sequence[str], outputs: list[str] | None) -> None:
        self.targets({split: self.items[split] for split in splits}, None, outputs)

    def targets(
        self, splits: dict[str, list[Item]], maps: Cached | None, outputs: list[str] | None
    ) -> tuple[NDArray[Any], list[str]]:
        classes = outputs or sorted({item.target for item in splits["train"]})
        labels = [item.target for items in splits.values() for item in items]
        return class_indices(self.folder, labels, classes), classes

    def _class_folders(self, data: Path) -> Iterator[tuple[str, str, Path]]:
        folders = self._only_folders(data)
        if any(split_named(folder.name) for folder in folders):
            for split, folder in self._split_folders(data):
                yield from ((split, inner.name, inner) for inner in self._only_folders(folder))
        elif any(split_named(inner.name) for folder in folders for inner in entries(folder, ())[0]):
            for folder in folders:
                parts = self._split_folders(folder) or [("train", folder)]
                yield from ((split, folder.name, inner) for split, inner in parts)
        else:
            yield from (("train", folder.name, folder) for folder in folders)

    def _split_folders(self, parent: Path) -> list[tuple[str, Path]]:
        folders = self._only_folders(parent)
        for folder in folders:
            if not split_named(folder.name) and files_under(folder, self.suffixes):
                raise InputError(
                    f"{folder}: is not train, val or test, as the folders like it are; use {CLASS_LAYOUTS}"
                )
        return [(split, folder) for folder in folders if (split := split_named(folder.name))]

    def _only_folders(self, parent: Path) -> list[Path]:
        folders, loose = entries(parent, self.suffixes)
        if loose:
            raise InputError(
                f"{loose[0]}: lies outside the class and split folders; lay files out as {CLASS_LAYOUTS}"
            )
        return folders


def kind_of(paths: Iterator[Path]) -> tuple[str, ...]:
    """The suffixes of the data among these files. A stray file of another kind does not count."""
    names = [path.name.lower() for path in paths]
    counts = [sum(name.endswith(suffixes) for name in names) for suffixes in _KINDS]
    return next(
        suffixes for suffixes, count in zip(_KINDS, counts, strict=True) if 20 * count >= max(counts)
    )


def check_outside(data: Path, out: Path) -> None:
    """Refuse a run where it would be taken for a class. Beside the splits' folders it is not."""
    home, run = Path(os.path.realpath(data)), Path(os.path.realpath(out))
    if not run.is_relative_to(home):
        return
    top = next(iter(run.relative_to(home).parts), "")
    has_splits = any(split_named(folder.name) for folder in entries(data, ())[0])
    if not (top.startswith(".") or (top and has_splits and not split_named(top))):
        raise InputError(
            f"{out}: is inside the data, whose folders are classes ({CLASS_LAYOUTS}); choose an --out "
            f"outside {data}"
        )


def is_wrapper(folder: Path) -> bool:
    """Whether a lone folder holds a data set, as when an archive unpacks, and is not a class or a split."""
    inner, loose = entries(folder, INPUT_SUFFIXES)
    holds_classes = any(
        not split_named(part.name) or not entries(part, INPUT_SUFFIXES)[1] for part in inner
    )
    return holds_classes and not loose and not split_named(folder.name)
