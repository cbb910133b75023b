"""Stanford 2D-3D-S (Armeni, Sax, Zamir and Savarese) in its own layout, with its three folds."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spherize.data.dataset import Files
from spherize.data.files import child, entries
from spherize.data.readers import Item, Masks, PreprocessConfig, Reader
from spherize.data.samples import Cached
from spherize.errors import InputError, naming
from spherize.io.maps.map import IGNORED, Kind

CLASSES = "beam board bookcase ceiling chair clutter column door floor sofa table wall window".split()  # noqa: SIM905
TEST_AREAS = {1: ("5a", "5b", "5"), 2: ("2", "4"), 3: ("1", "3", "6")}
_NO_DATA = 0x0D0D0D
_TABLE = "semantic_labels.json"


def areas(folder: Path) -> dict[str, Path]:
    named = [(re.fullmatch(r"area_(\w+)", inner.name.lower()), inner) for inner in entries(folder, ())[0]]
    return {name[1]: inner / "pano" for name, inner in named if name and (inner / "pano").is_dir()}


@dataclass(frozen=True)
class InstanceMasks(Masks):
    """A colour is a place in a table of instances."""

    classes: bytes = b""

    def indices(self, stored: list[Any], kind: Kind) -> list[int]:
        if unknown := [value for value in stored if value >= len(self.classes) and value != _NO_DATA]:
            raise InputError(f"has the colour #{unknown[0]:06x}, which is past the end of {_TABLE}")
        return [self.classes[value] if 0 <= value < len(self.classes) else IGNORED for value in stored]


class Stanford(Files):
    task = "segmentation"
    recipes = {"photos": "stm-2d3ds"}

    def __init__(self, folder: Path, fold: int) -> None:
        self.fold = fold
        items: dict[str, list[Item]] = {}
        problems = []
        for area, place in areas(folder).items():
            images, masks, depths = (_by_camera(place / kind) for kind in ("rgb", "semantic", "depth"))
            for name, image in images.items():
                if name in masks:
                    split = "test" if area in TEST_AREAS[fold] else "train"
                    items.setdefault(split, []).append(Item(image, masks[name], depths.get(name)))
                else:
                    problems.append(f"{image}: has no labels in {place / 'semantic'}")
        if "test" not in items:
            raise InputError(
                f"{folder}: has none of the areas {', '.join(TEST_AREAS[fold])} that fold {fold} tests on"
            )
        super().__init__(folder, items, problems)

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | {"fold": self.fold, "depth_scale": 1 / 512, "missing": [65535]}

    def class_names(self) -> list[str]:
        return CLASSES

    def target_reader(self, reading: PreprocessConfig, outputs: list[str] | None) -> Reader:
        path = child(self.folder, _TABLE) or self.folder / "assets" / _TABLE
        with naming(path):
            if not path.is_file():
                raise InputError("is missing; it comes with the data set's repository, 2D-3D-Semantics")
            try:
                names = [entry.partition("_")[0] for entry in json.loads(path.read_bytes())]
            except (ValueError, AttributeError, TypeError) as error:
                raise InputError("is not the data set's list of labels; copy it again") from error
        return InstanceMasks(
            reading, classes=bytes(CLASSES.index(n) if n in CLASSES else IGNORED for n in names)
        )

    def targets(
        self, splits: dict[str, list[Item]], maps: Cached | None, outputs: list[str] | None
    ) -> tuple[Cached, list[str]]:
        assert maps is not None
        if outputs not in (None, CLASSES):
            raise InputError(f"{self.folder}: has other classes than the model's")
        return maps, CLASSES


def _by_camera(folder: Path) -> dict[str, Path]:
    """The data set's files have single underscores, and its description double ones."""
    files = entries(folder, (".png",))[1] if folder.is_dir() else []
    return {re.sub("_+", "_", path.stem).removesuffix(folder.name): path for path in files}
