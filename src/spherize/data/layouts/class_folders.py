"""Classification: a folder for each class."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from spherize.data.dataset import Files, class_indices
from spherize.data.files import INPUT_SUFFIXES, entries, files_under, spelled, split_named
from spherize.data.readers import FIELDS, Item
from spherize.data.samples import Cached
from spherize.errors import InputError
from spherize.io.suffixes import FITS_SUFFIXES, IMAGE_SUFFIXES, MESH_SUFFIXES

_LAYOUTS = "<class>/*, <class>/{train,test}/* or {train,val,test}/<class>/*"
# Meshes come with pictures of their textures, and maps with previews, so the first kind found is the data.
_KINDS = (MESH_SUFFIXES, FITS_SUFFIXES, IMAGE_SUFFIXES, (".npy",))


class ClassFolders(Files):
    task = "classification"
    recipes = {"meshes": "meshes", "photos": "photos", FIELDS: "fields"}

    def __init__(self, folder: Path) -> None:
        folders = entries(folder, ())[0]
        if not folders:
            raise InputError(f"{folder}: has no class folders; lay files out as {_LAYOUTS}")
        self.suffixes = kind_of(path for inner in folders for path in files_under(inner, INPUT_SUFFIXES))
        splits: dict[str, list[Item]] = {}
        for split, label, place in self._class_folders(folder):
            files = files_under(place, self.suffixes)
            if not files and split == "train":
                raise InputError(
                    f"{place}: this class has no files ({', '.join(self.suffixes)}); fill or remove it"
                )
            splits.setdefault(split, []).extend(Item(path, spelled(label)) for path in files)
        if not any(splits.values()):
            raise InputError(f"{folder}: has no meshes, panoramas or maps ({', '.join(INPUT_SUFFIXES)})")
        super().__init__(folder, {split: items for split, items in splits.items() if items})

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
                    f"{folder}: is not train, val or test, as the folders like it are; use {_LAYOUTS}"
                )
        return [(split, folder) for folder in folders if (split := split_named(folder.name))]

    def _only_folders(self, parent: Path) -> list[Path]:
        folders, loose = entries(parent, self.suffixes)
        if loose:
            raise InputError(
                f"{loose[0]}: lies outside the class and split folders; lay files out as {_LAYOUTS}"
            )
        return folders


def kind_of(paths: Iterator[Path]) -> tuple[str, ...]:
    """The suffixes of the data among these files. A stray file of another kind does not count."""
    names = [path.name.lower() for path in paths]
    counts = [sum(name.endswith(suffixes) for name in names) for suffixes in _KINDS]
    return next(
        suffixes for suffixes, count in zip(_KINDS, counts, strict=True) if 20 * count >= max(counts)
    )


def is_wrapper(folder: Path) -> bool:
    """Whether a lone folder holds a data set, as when an archive unpacks, and is not a class or a split."""
    inner, loose = entries(folder, INPUT_SUFFIXES)
    holds_classes = any(
        not split_named(part.name) or not entries(part, INPUT_SUFFIXES)[1] for part in inner
    )
    return holds_classes and not loose and not split_named(folder.name)
