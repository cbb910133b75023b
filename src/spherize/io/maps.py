"""A map as a file gives it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spherize.grids import Grid
from spherize.io.coverage import WHOLE, Coverage

IGNORED = 255
SOFTWARE = "spherize"  # in each file that is written, so that it can be told from a user's own
Kind = Literal["photo", "values", "labels", "colour labels"]


class Options(NamedTuple):
    """What a file cannot say of itself."""

    order: str | None = None  # of a bare HEALPix array: "nested" or "ring"
    coverage: str | None = None  # of a partial panorama, in degrees, as "360x120"
    missing: tuple[float, ...] = ()  # the values that stand for none in an image of values
    source: Grid | None = None  # where the shape does not tell it
    needed: Grid | None = None  # a photo may be shrunk toward this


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


def missing_value(kind: Kind) -> float:
    return {"labels": IGNORED, "colour labels": -1}.get(kind, np.nan)


def distinct(labels: NDArray[Any]) -> NDArray[Any]:
    """`np.unique`, quick where equal values come in runs."""
    flat = labels.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[:1]))


def as_floats(values: NDArray[Any], missing: tuple[float, ...] = ()) -> NDArray[Any]:
    """In a type that holds every value, with NaN for the `missing` ones and for infinities."""
    floats = values.astype(np.result_type(values.dtype, np.float32).newbyteorder("="))
    floats[np.isinf(floats)] = np.nan
    for value in missing:
        floats[floats == value] = np.nan
    return floats
