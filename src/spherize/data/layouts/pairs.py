"""Segmentation, and regression of maps: each image has a map of the same name."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from spherize.data.dataset import Files
from spherize.data.files import (
    by_name,
    child,
    entries,
    files_under,
    only_unread,
    spelled,
    split_named,
    warn_of_unread,
)
from spherize.data.layouts.annotations import LABEL_SUFFIXES, refuse_annotations
from spherize.data.readers import FIELDS, Item, Masks, PreprocessConfig, Reader, TargetMaps
from spherize.data.samples import Cached
from spherize.errors import InputError
from spherize.io.classes import Classes, read_classes
from spherize.io.maps.map import IGNORED, distinct
from spherize.io.suffixes import MAP_SUFFIXES, UNREAD_MAP_SUFFIXES, stem_of

IMAGE_FOLDERS = ("images", "jpegimages")


def split_folders(data: Path) -> dict[str, Path]:
    """The folder of each split; without any, `data` itself is the training split."""
    folders = [(split_named(folder.name), folder) for folder in entries(data, ())[0]]
    return {split: folder for split, folder in folders if split} or {"train": data}


def first_child(folder: Path, names: Sequence[str]) -> Path | None:
    return next(filter(None, (child(folder, name) for name in names)), None)


def paired_splits(data: Path, side: str) -> dict[str, Path]:
    """The folders that hold `images` and that other side, by split."""
    splits = split_folders(data)
    if not any(first_child(folder, IMAGE_FOLDERS) and child(folder, side) for folder in splits.values()):
        return {}
    return splits


def maps_in(place: Path, *names: str) -> dict[str, Path]:
    """Those in the first of these folders that `place` has, by name."""
    return by_name(folder) if (folder := first_child(place, names)) else {}


def depth_beside(image: Path) -> Path | None:
    """The depth map that the layouts pair with an image."""
    if image.parent.name == "rgb" and image.name.endswith("rgb.png"):  # as Stanford 2D-3D-S names them
        return image.parent.with_name("depth") / image.name.replace("rgb.png", "depth.png")
    for folder in (image.resolve().parent, *image.resolve().parents[1:]):
        if folder.name.lower() in IMAGE_FOLDERS or folder == image.resolve().parent:
            name = image.resolve().with_name(stem_of(image)).relative_to(folder).as_posix()
            if (depth := child(folder.parent, "depth")) and (found := _depth_named(depth, name)):
                return found
    return None


def _depth_named(folder: Path, name: str) -> Path | None:
    """The usual spellings are tried first, since listing the folder for each photo would be slow."""
    usual = [path for suffix in MAP_SUFFIXES if (path := folder / f"{name}{suffix}").is_file()]
    return usual[0] if len(usual) == 1 else by_name(folder).get(spelled(name))


class Pairs(Files):
    side: ClassVar[str]

    def __init__(self, folder: Path, splits: dict[str, Path]) -> None:
        items: dict[str, list[Item]] = {}
        problems = []
        for split, place in splits.items():
            for found in self.pairs_in(place, split):
                if isinstance(found, str):
                    problems.append(found)
                else:
                    items.setdefault(found[0], []).append(found[1])
        if not items:
            refuse_annotations(others := files_under(folder, (*UNREAD_MAP_SUFFIXES, *LABEL_SUFFIXES)))
            raise InputError("\n".join(problems) or f"{folder}: has no images{only_unread(others)}")
        sides = (child(place, name) for place in splits.values() for name in (*IMAGE_FOLDERS, "depth"))
        unread = [path for side in filter(None, sides) for path in files_under(side, UNREAD_MAP_SUFFIXES)]
        warn_of_unread(folder, unread, MAP_SUFFIXES)
        super().__init__(folder, items, problems)
        self.first = next((item for part in items.values() for item in part if item.depth), self.first)

    def pairs_in(self, place: Path, split: str) -> Iterator[tuple[str, Item] | str]:
        """Each item with its split, or what is wrong with it."""
        images, targets = maps_in(place, *IMAGE_FOLDERS), maps_in(place, self.side)
        if split == "test" and not targets:  # as competitions give it
            return
        depths = maps_in(place, "depth")
        for name, image in images.items():
            if name in targets:
                yield split, Item(image, targets[name], depths.get(name))
            else:
                yield f"{image}: has no file of the same name in {place / self.side}"


class MaskFolders(Pairs):
    task, side = "segmentation", "masks"
    recipes = {"photos": "photo-masks", FIELDS: "field-masks"}

    def __init__(self, folder: Path, splits: dict[str, Path]) -> None:
        super().__init__(folder, splits)
        self.classes = self.classes_in([folder, *splits.values()])

    def classes_in(self, places: list[Path]) -> Classes | None:
        path = next(filter(None, (child(place, "classes.txt") for place in places)), None)
        return read_classes(path) if path else None

    def class_names(self) -> list[str] | None:
        return self.classes.names if self.classes else None

    def check(self, splits: Sequence[str], outputs: list[str] | None) -> None:
        if outputs and self.classes and self.classes.names != outputs:
            raise InputError(f"{self.folder}: has other classes than the model's, {', '.join(outputs)}")

    def target_reader(self, reading: PreprocessConfig, outputs: list[str] | None) -> Reader:
        names, colours = self.classes or (outputs, {})
        return Masks(reading, len(names) if names else IGNORED, tuple(colours.items()))

    def targets(
        self, splits: dict[str, list[Item]], maps: Cached | None, outputs: list[str] | None
    ) -> tuple[Cached, list[str]]:
        assert maps is not None
        if names := outputs or (self.classes and self.classes.names):
            return maps, names
        found = [distinct(maps.cache.array(*pair)) for pair in zip(maps.items, maps.digests, strict=True)]
        labels = np.setdiff1d(np.concatenate(found), [IGNORED])
        if len(labels) < 2:
            raise InputError(
                f"{self.folder}: its masks hold fewer than two classes, since {IGNORED} marks pixels to "
                "ignore; save a black-and-white mask with the values 0 and 1"
            )
        return maps, [str(index) for index in range(int(labels.max()) + 1)]


class TargetFolders(Pairs):
    task, side = "map regression", "targets"
    recipes = {"photos": "photo-targets", FIELDS: "field-targets"}

    def target_reader(self, reading: PreprocessConfig, outputs: list[str] | None) -> Reader:
        return TargetMaps(reading)

    def targets(
        self, splits: dict[str, list[Item]], maps: Cached | None, outputs: list[str] | None
    ) -> tuple[Cached, list[str]]:
        assert maps is not None
        for item, digest in zip(maps.items, maps.digests, strict=True):
            count = len(maps.cache.array(item, digest))
            outputs = outputs or [f"target {number + 1}" for number in range(count)]
            if count != len(outputs):
                raise InputError(
                    f"{item.target}: has {count} channel(s), where {len(outputs)} are expected"
                )
        return maps, list(outputs or ())
