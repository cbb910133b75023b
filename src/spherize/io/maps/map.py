"""A map as a file gives it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spherize.errors import InputError
from spherize.grids import Equirect, Grid
from spherize.grids.healpix import UNSEEN
from spherize.io.maps.coverage import WHOLE, Coverage, same_aspect
from spherize.memory import require

IGNORED = 255
MISSING_DEPTH = (0.0, 65535.0)
SOFTWARE = "spherize"  # in each file that is written, so that it can be told from a user's own
Kind = Literal["photo", "values", "labels", "colour labels"]


class Options(NamedTuple):
    """What a file cannot say of itself."""

    order: str | None = None  # of a bare HEALPix array: "nested" or "ring"
    coverage: str | None = None  # of a partial panorama, in degrees, as "360x120"
    missing: tuple[float, ...] | None = None  # what stands for no value; by default, only depth has any
    source: Grid | None = None  # where the shape does not tell it
    needed: Grid | None = None  # a photo may be shrunk toward this
    channels: int | None = None  # how many are expected, which settles an array that fits two grids


@dataclass(frozen=True)
class Map:
    """`values` is (C, *grid.shape).

    A photo runs from 0 to 1, and other values are the file's own; NaN is missing in both. Labels are
    integers: indices, with 255 for none, or colours as 0xRRGGBB, with −1 for none.
    """

    values: NDArray[Any]
    grid: Grid
    kind: Kind = "values"
    # What writing it again needs to know of its file.
    dtype: str = "float32"
    palette: list[int] | None = None
    columns: list[tuple[str, str | None]] = field(default_factory=list)  # FITS names and units
    cards: dict[str, str] = field(default_factory=dict)
    image_size: tuple[int, int] | None = None
    coverage: Coverage = WHOLE

    def on(self, grid: Grid, rotation: ArrayLike | None = None, mode: Any = None) -> "Map":
        """The same map on another grid."""
        if grid == self.grid and rotation is None:
            return self
        from spherize.resampling import resample  # here, since it loads torch

        values = resample(self.values, self.grid, grid, rotation, mode, missing_value(self.kind))
        return replace(self, values=values, grid=grid, image_size=None, coverage=WHOLE)

    def placed(self, size: tuple[int, int], coverage: Coverage) -> "Map":
        """Level on the sphere, from the frame of a photo of that height and width."""
        map = self
        if coverage != WHOLE and isinstance(self.grid, Equirect) and same_aspect(self.grid.shape, size):
            whole = coverage.canvas(*self.grid.shape)[0]
            require(whole.size * len(self.values) * self.values.itemsize, "its whole sphere", "shrink it")
            values, grid = coverage.placed(self.values, missing_value(self.kind))
            map = replace(self, values=values, grid=self.grid if values is self.values else grid)
        return replace(map.on(map.grid, coverage.levelling), image_size=size, coverage=coverage)


def missing_value(kind: Kind) -> float:
    return {"labels": IGNORED, "colour labels": -1}.get(kind, np.nan)


def distinct(labels: NDArray[Any]) -> NDArray[Any]:
    """`np.unique`, quick where equal values come in runs."""
    flat = labels.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[:1]))


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The smallest that holds every value, and that PyTorch has."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def as_floats(values: NDArray[Any], missing: tuple[float, ...] = ()) -> NDArray[Any]:
    """A copy with NaN for the `missing` values, for masked ones, for infinities and for healpy's UNSEEN."""
    floats = np.array(values, float_type(values.dtype))
    if np.ma.is_masked(values):
        floats[np.ma.getmaskarray(values)] = np.nan
    if values.dtype.kind == "f":
        floats[np.isinf(floats)] = np.nan
        is_unseen = floats < UNSEEN * (1 - 1e-5)  # it may have been through float32
        if is_unseen.any():
            is_unseen &= floats > UNSEEN * (1 + 1e-5)
            floats[is_unseen] = np.nan
    for value in missing:
        floats[floats == value] = np.nan
    return floats


def as_labels(floats: NDArray[Any]) -> NDArray[Any]:
    require(3 * floats.nbytes, "reading it as a mask", "make it smaller")
    labels = np.where(np.isnan(floats), IGNORED, floats)
    if len(labels) != 1 or (labels != labels.round()).any() or np.abs(labels).max() >= 2**31:
        raise InputError("is no mask: that is one channel of whole numbers")
    return labels.astype(np.int32)


def require_memory(grid: Grid, channels: int, dtype: np.dtype[Any], is_ring: bool) -> None:
    """Refuse a map too large to read. It takes its floats, flags for them, and one channel to reorder."""
    size = grid.size * (channels * (dtype.itemsize + 2) + is_ring * dtype.itemsize)
    require(
        size, f"reading {channels:,} field(s) on {grid}", "degrade it, or use a machine with more memory"
    )
