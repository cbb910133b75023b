"""What the shapes and types of a user's samples say: their grid and their task."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spherize.data.dataset import Task
from spherize.data.readers import RGB, RGBD, Maps, PreprocessConfig, TargetMaps, channel_count, check_range
from spherize.errors import InputError
from spherize.grids import Equirect, Grid, Healpix
from spherize.io.maps.map import IGNORED, Map, as_floats
from spherize.resampling import resample

Array = NDArray[Any]
MAX_CLASSES = 100_000


def as_array(values: Any, what: str) -> Array:
    """A tensor, a `Map` or numbers as a NumPy array, without a copy where none is needed."""
    if isinstance(values, Tensor):
        values = values.float() if values.dtype == torch.bfloat16 else values
        values = values.numpy(force=True)
    try:
        array = np.asanyarray(values.values if isinstance(values, Map) else values)
    except (ValueError, TypeError, RuntimeError):
        array = np.array(None)
    if array.dtype.kind not in "fiub" or array.size == 0:
        found = f"{array.dtype} {array.shape}" if isinstance(values, np.ndarray) else type(values).__name__
        raise InputError(f"a {what} is a tensor or an array of real numbers; got {found}")
    return array


@dataclass(frozen=True)
class Form:
    """What every sample of a split has in common. Its methods take batches as the user gave them."""

    grid: Grid
    task: Task
    map_shape: tuple[int, ...]
    target_shape: tuple[int, ...]

    @classmethod
    def of(cls, map: Array, target: Array, grid: Grid | None, default_grid: Grid | None) -> Self:
        if grid is None:
            grid = default_grid if default_grid and _fits(map.shape, default_grid) else _grid_of(map.shape)
        if not _fits(map.shape, grid):
            raise InputError(
                f"a map on {grid} is (channels, {', '.join(_sizes(grid))}); got "
                f"{map.shape}. `grid=` names the grid that the maps are on"
            )
        return cls(grid, _task_of(target, grid), map.shape, target.shape)

    @property
    def channels(self) -> int:
        return int(np.prod(self.map_shape)) // self.grid.size

    @property
    def is_dense(self) -> bool:
        return self.task in ("segmentation", "map regression")

    def check(self, map: Array, target: Array) -> None:
        if (map.shape, target.shape) != (self.map_shape, self.target_shape):
            raise InputError(
                f"has the shapes {map.shape} and {target.shape}, where the first sample has "
                f"{self.map_shape} and {self.target_shape}"
            )
        if target.dtype.kind == "f" and "regression" not in self.task:
            raise InputError("has a target of floats, where the first sample has one of integers")

    def maps(self, given: Array, reading: PreprocessConfig, is_clean: bool = False) -> Array:
        """Float32 (B, C, *reading.grid.shape). Maps that are `is_clean` need no search for gaps."""
        if self.channels != channel_count(reading):
            raise InputError(
                f"its maps have {self.channels} channel(s), and {reading.channels!r} has "
                f"{channel_count(reading)}"
            )
        values = given if is_clean else as_floats(given, _missing(Maps, reading))
        if reading.channels in (RGB, RGBD) and given.dtype in (np.uint8, np.uint16):
            values = values / np.float32(np.iinfo(given.dtype).max)
        return self._on_grid(values.astype(np.float32, copy=False), reading)

    def targets(
        self, given: Array, reading: PreprocessConfig, count: int | None, is_clean: bool = False
    ) -> Array:
        """As a folder's: classes (B,), float64 (B, K), uint8 masks (B, 1, ...) or float32 (B, K, ...).

        `count` is the number of classes, once that is known.
        """
        if self.task == "map regression":
            values = given if is_clean else as_floats(given, _missing(TargetMaps, reading))
            return self._on_grid(values.astype(np.float32, copy=False), reading)
        if self.task == "regression":
            if not np.isfinite(given).all():
                raise InputError("has a target that is NaN or infinite; leave such samples out")
            return np.array(given, np.float64).reshape(len(given), -1)
        if self.task == "classification":
            _check_labels(given, count or MAX_CLASSES, "to learn numbers, give them as floats")
            return np.array(given, np.int64)
        if is_clean:
            return self._on_grid(given.astype(np.uint8, copy=False), reading)
        ignored = np.ma.getmaskarray(given) | (given == IGNORED) | (given == reading.ignore)
        way_out = f"{IGNORED} marks a pixel without a label, and ignore= names another such value"
        _check_labels(np.where(ignored, 0, given), count or IGNORED, way_out)
        return self._on_grid(np.where(ignored, np.uint8(IGNORED), given.astype(np.uint8)), reading)

    def are_clean_maps(self, given: Array, reading: PreprocessConfig) -> bool:
        return _has_only_nan_gaps(given, _missing(Maps, reading))

    def are_clean_targets(self, given: Array, reading: PreprocessConfig) -> bool:
        if self.task == "segmentation":
            return reading.ignore == IGNORED and not np.ma.is_masked(given)
        return _has_only_nan_gaps(given, _missing(TargetMaps, reading))

    def check_photos(self, given: Array, reading: PreprocessConfig) -> None:
        if reading.channels in (RGB, RGBD):
            for values in self.maps(given, reading):
                check_range(Map(values, reading.grid, "photo"))

    def _on_grid(self, values: Array, reading: PreprocessConfig) -> Array:
        values = np.asarray(values).reshape(len(values), -1, *self.grid.shape)
        if isinstance(self.grid, Healpix) and reading.options.order == "ring":
            values = self.grid.to_nested(values)
        if self.grid == reading.grid:
            return values
        if values.dtype == np.uint8:
            return resample(values, self.grid, reading.grid, fill=IGNORED)
        return resample(values, self.grid, reading.grid, mode=None if reading.averaging else "bilinear")


def _missing(reader: type[Maps | TargetMaps], reading: PreprocessConfig) -> tuple[float, ...]:
    is_colour = reader is Maps and reading.channels in (RGB, RGBD)
    return () if is_colour else reader(reading).options.missing or ()


def _has_only_nan_gaps(values: Array, missing: tuple[float, ...]) -> bool:
    return np.array_equal(np.isnan(as_floats(values, missing)), np.isnan(np.asarray(values)))


def _check_labels(labels: Array, count: int, way_out: str) -> None:
    low, high = int(labels.min()), int(labels.max())
    if low < 0 or high >= count:
        raise InputError(
            f"has the label {low if low < 0 else high}, and the classes run from 0 to {count - 1}; a "
            f"data set's `classes` attribute can name them all; {way_out}"
        )


def _sizes(grid: Grid) -> list[str]:
    return [str(size) for size in grid.shape]


def _fits(shape: tuple[int, ...], grid: Grid) -> bool:
    return grid.shape in (shape, shape[1:])


def _grid_of(shape: tuple[int, ...]) -> Grid:
    """A map is twice as wide as high, or has a HEALPix length. Its axis of channels may be left out."""
    grids: list[Grid | None] = []
    if len(shape) in (2, 3) and shape[-1] == 2 * shape[-2]:
        grids.append(Equirect(shape[-2]))
    if len(shape) in (1, 2):
        grids.append(Healpix.of_length(shape[-1]))
    if len(found := list(filter(None, grids))) == 1:
        return found[0]
    if len(shape) == 3 and shape[1] == 2 * shape[0]:
        raise InputError(f"its maps are {shape}; put their channels first, as (channels, height, width)")
    choices = f"they fit both {found[0]} and {found[1]}" if found else "that does not tell their grid"
    raise InputError(f"its maps are {shape}, and {choices}; name it, as in grid=sz.Equirect(height, width)")


def _task_of(target: Array, grid: Grid) -> Task:
    is_whole = target.dtype.kind != "f"
    if _fits(target.shape, grid) and not is_whole:
        return "map regression"
    if _fits(target.shape, grid) and target.size == grid.size:
        return "segmentation"
    if target.ndim < 2:
        return "classification" if is_whole and target.ndim == 0 else "regression"
    raise InputError(
        f"a target is an integer, a vector, a map of integers {grid.shape} or a map of floats "
        f"(channels, {', '.join(_sizes(grid))}); got {target.dtype} {target.shape}"
    )
