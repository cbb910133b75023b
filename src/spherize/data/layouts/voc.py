"""Segmentation in Pascal VOC's layout, which CVAT and LabelMe's converter write too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spherize.console import note
from spherize.data.files import child, entries, spelled, split_named
from spherize.data.layouts.pairs import IMAGE_FOLDERS, MaskFolders, first_child, maps_in, split_folders
from spherize.data.readers import Item, Masks, PreprocessConfig, Reader
from spherize.errors import InputError, naming
from spherize.io.classes import Classes, read_classes, read_labelmap
from spherize.io.maps.map import IGNORED, Kind, Map, distinct
from spherize.io.suffixes import MAP_SUFFIXES
from spherize.io.targets import read_file_list

_MASK_FOLDERS = ("segmentationclasspng", "segmentationclass", "segmentationclassaug")
_LABELMAP = "labelmap.txt"


def _colour(index: int) -> int:
    """VOC's palette deals an index's bits to red, green and blue in turn, from each one's highest bit."""
    return sum((index >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))


PALETTE = {_colour(index): index for index in range(256)}


def voc_splits(data: Path) -> dict[str, Path]:
    """The folders that are laid out so, by split."""
    splits = {"train": data} if first_child(data, _MASK_FOLDERS) else split_folders(data)
    return splits if any(first_child(place, _MASK_FOLDERS) for place in splits.values()) else {}


@dataclass(frozen=True)
class VocMasks(Masks):
    """Where the classes have no colours of their own, they have VOC's."""

    def _map(self, path: Path, kind: Kind, like: Path | None = None) -> Map:
        """A palette of the classes' own colours counts by those, since optimisers reorder palettes."""
        mask = super()._map(path, kind, like)
        if not (self.colours and mask.palette):
            return mask
        table = np.reshape((mask.palette + [0] * 768)[:768], (256, 3)) @ [1 << 16, 1 << 8, 1]
        table[IGNORED] = -1
        if set(table[distinct(mask.values)]) <= {*dict(self.colours), _colour(IGNORED), -1}:
            return replace(mask, values=table.astype(np.int32)[mask.values], kind="colour labels")
        return mask

    def indices(self, stored: list[Any], kind: Kind) -> list[int]:
        if kind != "colour labels":
            return super().indices(stored, kind)
        own = {_colour(IGNORED): IGNORED} | dict(self.colours) if self.colours else PALETTE
        colours = own | {-1: IGNORED}
        if not (unknown := [value for value in stored if value not in colours]):
            return super().indices([colours[value] for value in stored], "labels")
        if all(value < 0 or value % 0x010101 == 0 for value in stored) and not self.colours:
            return super().indices(stored, kind)  # a grey mask that was saved as colour
        red, green, blue = unknown[0].to_bytes(3)
        raise InputError(
            f"has the colour {red},{green},{blue}, which no class has; name every class in {_LABELMAP}, "
            f"in lines such as `wall:{red},{green},{blue}::`, or save the mask without smoothing"
        )


class Voc(MaskFolders):
    def pairs_in(self, place: Path, split: str) -> Iterator[tuple[str, Item] | str]:
        """The masks say which images take part, since VOC has masks for only some."""
        images, masks = maps_in(place, *IMAGE_FOLDERS), maps_in(place, *_MASK_FOLDERS)
        if masks and not images:
            raise InputError(
                f"{place}: has Pascal VOC masks, but no images; put them in {place / 'JPEGImages'}, or "
                "export from CVAT again with `Save images`"
            )
        depths, used = maps_in(place, "depth"), 0
        listed = _listed(place, images, masks) if split == "train" else {split: list(masks)}
        for part, names in listed.items():
            if part == "test" and masks.keys().isdisjoint(names):  # as competitions give it
                continue
            for name in names:
                if name in images and name in masks:
                    used += 1
                    yield part, Item(images[name], masks[name], depths.get(name))
                else:
                    side = "mask in SegmentationClass" if name in images else "image in JPEGImages"
                    yield f"{images.get(name) or masks.get(name) or place / name}: has no {side}"
        if 0 < used < len(images):
            note(f"{place}: {used} of its {len(images)} images have a mask and a split, and are used")

    def classes_in(self, places: list[Path]) -> Classes | None:
        readers = (
            ("classes.txt", read_classes),
            (_LABELMAP, read_labelmap),
            ("class_names.txt", read_classes),
        )
        found = (read(path) for name, read in readers for place in places if (path := child(place, name)))
        return next(found, None)

    def target_reader(self, reading: PreprocessConfig, outputs: list[str] | None) -> Reader:
        names, colours = self.classes or (outputs, {})
        return VocMasks(reading, len(names) if names else IGNORED, tuple(colours.items()))


def _listed(place: Path, images: dict[str, Path], masks: dict[str, Path]) -> dict[str, list[str]]:
    """The names in `ImageSets/Segmentation`, by split.

    Without a list for training, it is the other lists, such as CVAT's `default`; without those, every mask.
    """
    folder = (sets := child(place, "imagesets")) and child(sets, "segmentation")
    split_of: dict[str, str] = {}
    others: list[str] = []
    for path in entries(folder, (".txt",))[1] if folder else ():
        names = _names(path, images)
        if not (split := split_named(path.stem)):
            others += names
        elif shared := [name for name in names if split_of.setdefault(name, split) != split]:
            raise InputError(
                f"{path}: names {shared[0]!r}, which is in the {split_of[shared[0]]} split too; "
                "give each image one split"
            )
    if "train" not in split_of.values():
        split_of = dict.fromkeys(others or masks, "train") | split_of
    splits: dict[str, list[str]] = {}
    for name in sorted(split_of):
        splits.setdefault(split_of[name], []).append(name)
    return splits


def _names(path: Path, images: dict[str, Path]) -> list[str]:
    """One a line, with its suffix or without."""
    with naming(path):
        text = read_file_list(path)
    names = [spelled(line.strip().replace("\\", "/")) for line in text.splitlines() if line.strip()]
    return [
        name.rpartition(".")[0] if name not in images and name.lower().endswith(MAP_SUFFIXES) else name
        for name in names
    ]
