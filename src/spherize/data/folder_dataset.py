"""A folder as a PyTorch data set."""

import operator
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from spherize.data.layouts.folder import open_folder
from spherize.data.readers import DIGIT, RGB, RGBD, PreprocessConfig, channel_count
from spherize.errors import InputError
from spherize.grids import Grid, network_grid
from spherize.io.maps.coverage import parse_coverage
from spherize.io.maps.map import IGNORED, MISSING_DEPTH, Options
from spherize.meshes.alignment import ALIGNMENTS

# As in each kind's default recipe. Fields have a grid of their own.
_GRIDS = {RGB: "equirect:128", RGBD: "equirect:128", DIGIT: "healpix:4"}
_MESH_KEYS = {"grid": "equirect:64", "channels": "depth"}
_CHOICES = {
    "fold": (None, 1, 2, 3),
    "up": (None, "x", "y", "z"),
    "align": tuple(ALIGNMENTS),
    "order": (None, "nested", "ring"),
}


class FolderDataset(Dataset[tuple[Tensor, Tensor]]):
    """One split of a folder in any layout that `spherize train` reads, as pairs of a map and its target.

    Every file is read once, onto `grid`, and then comes from the cache on disk. The data set can be given
    to a `DataLoader`, with workers or without, and to `spherize.train`.

    A map is float32 (C, *grid.shape). Photos run from 0 to 1, and a missing pixel is NaN. The target has
    the type that PyTorch's losses take:

    | task | target |
    | --- | --- |
    | classification | int64 (), an index into `classes` |
    | segmentation | int64 (*grid.shape), with 255 where there is no label |
    | regression | float32 (K,) |
    | map regression | float32 (K, *grid.shape), with NaN where there is no value |

    Args:
        folder: The folder, or a zip file of it.
        split: "train", "val" or "test". A folder without splits is all "train".
        grid: The grid of the maps, or its text, such as "healpix:5". By default it is `Equirect(128)` for
            photos, `Equirect(64)` for meshes, `Healpix(4)` for digits, and for fields their own, up to
            `Equirect(128)` or `Healpix(6)`.
        transform: A function from a map and its target to a new pair, such as those of
            `spherize.transforms`. It runs at each access.
        channels: What a map holds, as in a recipe. By default it is "depth" for meshes, and otherwise what
            the files have: "rgb", or "rgbd" where photos have depth maps, or all the fields.
        classes: The names of the classes in the order of their indices, such as a model's. By default they
            are the same for every split of the folder.
        skip_bad: Whether to leave out files that cannot be read, in place of refusing them.
        fold: Which of the three folds of Stanford 2D-3D-S decides the splits.
        up: The axis of the meshes that points up: "x", "y" or "z".
        align: "heading" or "axes", to turn each mesh to a standard pose.
        order: "nested" or "ring", for HEALPix files that do not say their order.
        coverage: The degrees that partial panoramas cover, such as "360x120".
        missing: The values that stand for no value in fields and depth maps.
        depth_scale: The factor that depth maps are multiplied by.
        ignore: A label of the masks that counts as no label, besides 255.

    Attributes:
        grid: The grid of the maps.
        classes: The names of the classes, or of the K targets.
        task: "classification", "segmentation", "regression" or "map regression".

    Raises:
        InputError: If the folder has no such split, or files that cannot be read.

    Examples:
        >>> import tempfile
        >>> import spherize as sz
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for name in ("calm", "stormy"):
        ...         Path(folder, name).mkdir()
        ...         np.save(Path(folder, name, "day.npy"), np.full((2, 8, 16), len(name), np.float32))
        ...     weather = sz.data.FolderDataset(folder)
        ...     map, target = weather[1]
        >>> str(weather.grid), map.shape, weather.classes[target]
        ('equirect:8', torch.Size([2, 8, 16]), 'stormy')
    """

    def __init__(
        self,
        folder: str | PathLike[str],
        split: str = "train",
        grid: Grid | str | None = None,
        *,
        transform: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None = None,
        channels: str | None = None,
        classes: Sequence[str] | None = None,
        skip_bad: bool = False,
        fold: int | None = None,
        up: str | None = None,
        align: str | None = None,
        order: str | None = None,
        coverage: str | None = None,
        missing: Sequence[float] | None = None,
        depth_scale: float | None = None,
        ignore: int | None = None,
    ) -> None:
        given: dict[str, Any] = {
            "grid": grid and str(grid),
            "channels": channels,
            "fold": fold,
            "up": up,
            "align": align,
            "order": order,
            "coverage": coverage,
            "missing": None if missing is None else np.ravel(missing).astype(float).tolist(),
            "depth_scale": depth_scale,
            "ignore": ignore,
        }
        for key, choices in _CHOICES.items():
            if given[key] not in choices:
                raise InputError(f"{key} is one of {', '.join(map(repr, choices))}; got {given[key]!r}")
        self.folder, self.split, self.transform, self.skip_bad = Path(folder), split, transform, skip_bad
        self.layout = layout = open_folder(self.folder.absolute(), fold)
        if split not in layout.split_names:
            raise InputError(f"{folder}: has no split {split!r}, only {', '.join(layout.split_names)}")
        self.keys = {key: value for key, value in given.items() if value is not None}
        keys = layout.defaults() | self.keys
        keys = _MESH_KEYS | {"grid": _GRIDS.get(keys.get("channels", ""), _MESH_KEYS["grid"])} | keys
        reading = _reading(keys)
        names = list(classes) if classes else layout.class_names()
        # Masks that nobody named tell their classes only all together.
        splits = layout.split_names if layout.task == "segmentation" and not names else [split]
        prepared = layout.prepare(splits, reading, names, skip_bad)
        self.samples, self.classes = prepared.splits[split], prepared.outputs
        self.grid, self.task, self.channel_count = reading.grid, layout.task, channel_count(reading)
        self.keys |= {"grid": str(self.grid), "channels": reading.channels}

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        batch = self.samples.batch(np.array([operator.index(index)]), np.eye(3)[None])
        map, target = (torch.from_numpy(side)[0] for side in batch)
        if self.task == "segmentation":
            target = target[0]
        target = target.float() if "regression" in self.task else target.long()
        return self.transform(map, target) if self.transform else (map, target)

    def __repr__(self) -> str:
        return f"FolderDataset({str(self.folder)!r}, {self.split!r}, {str(self.grid)!r})"


def _reading(keys: dict[str, Any]) -> PreprocessConfig:
    """As a recipe with these keys reads, so that the two share the cache."""
    if "coverage" in keys:
        parse_coverage(keys["coverage"])
    missing = tuple(map(float, keys.get("missing", MISSING_DEPTH)))
    return PreprocessConfig(
        network_grid(keys["grid"]),
        keys["channels"],
        keys.get("up"),
        Options(keys.get("order"), keys.get("coverage"), missing),
        float(keys.get("depth_scale", 1)),
        keys.get("ignore", IGNORED),
        align=keys.get("align"),
    )
