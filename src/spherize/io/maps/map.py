"""A map together with its grid, and what its file said of it."""

import sys
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spherize.errors import InputError
from spherize.grids import Equirect, Grid, as_grid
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


@dataclass(frozen=True, repr=False)
class Map:
    """Values on the sphere, together with their grid and what they mean.

    `np.asarray(map)` and `torch.as_tensor(map)` give the values. A photo runs from 0 to 1, and other values
    are the file's own; NaN is missing in both. Labels are integers: indices, with 255 for none, or colours
    as 0xRRGGBB, with −1 for none. The arguments after `kind` are what writing the map again needs to know
    of its file, and `read_map` fills them in.

    Args:
        values: An array or a tensor (C, *grid.shape), or one channel `grid.shape`. It is kept as a NumPy
            array. A photo of `uint8` or `uint16` is scaled to run from 0 to 1.
        grid: Where the pixels lie.
        kind: "photo", "values", "labels" or "colour labels".
        dtype: The type of the numbers in the file.
        palette: Red, green and blue for each label in turn, if the file had them.
        columns: The name and the unit of each field of a FITS file.
        cards: The FITS cards that are kept, such as `COORDSYS` and `ORDERING`.
        image_size: The height and width of the photo that it came from.
        coverage: The part of the sphere that the photo covers, and its camera's tilt.

    Examples:
        >>> import torch
        >>> import spherize as sz
        >>> photo = sz.Map(torch.rand(3, 16, 32), sz.Equirect(16), "photo")
        >>> photo
        Map(photo, 3 channel(s) on equirect:16)
        >>> torch.as_tensor(photo).shape
        torch.Size([3, 16, 32])
    """

    values: NDArray[Any]
    grid: Grid
    kind: Kind = "values"
    dtype: str = "float32"
    palette: list[int] | None = None
    columns: list[tuple[str, str | None]] = field(default_factory=list)  # FITS names and units
    cards: dict[str, str] = field(default_factory=dict)
    image_size: tuple[int, int] | None = None
    coverage: Coverage = WHOLE

    def __post_init__(self) -> None:
        check_kind(self.kind)
        values, grid = as_array(self.values), as_grid(self.grid)
        if values.shape == grid.shape:
            values = values[None]
        elif values.shape[2:] == grid.shape and len(values) == 1:  # a batch of one
            values = values[0]
        if self.kind == "photo" and values.dtype in (np.uint8, np.uint16):
            object.__setattr__(self, "dtype", values.dtype.name)
            values = as_floats(values) / np.float32(np.iinfo(values.dtype).max)
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "grid", grid)

    def __repr__(self) -> str:
        return f"Map({self.kind}, {len(self.values)} channel(s) on {self.grid})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        """How PyTorch takes the values. It has no negative strides, as an image that was flipped has."""
        is_shareable = self.values.flags.writeable and min(self.values.strides) >= 0
        return (self.values if is_shareable else self.values.copy()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.values.__dlpack_device__()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the values: (C, *grid.shape)."""
        return self.values.shape

    def on(
        self,
        grid: Grid | str,
        rotation: ArrayLike | None = None,
        mode: Any = None,
        fill: float | None = None,
    ) -> "Map":
        """The same map on another grid, as `sz.resample(map, grid)` gives it.

        Args:
            grid: The new grid.
            rotation: A 3×3 matrix R that turns the content: out(d) = map(Rᵀd).
            mode: "linear", "bilinear" or "nearest". By default labels are copied, and the rest is linear.
            fill: The value of what a view does not cover. By default it is missing.

        Returns:
            A map of the same kind, whose values are (C, *grid.shape).

        Examples:
            >>> import numpy as np
            >>> import spherize as sz
            >>> sz.Map(np.ones((16, 32), np.float32), sz.Equirect(16)).on(sz.Healpix(3)).shape
            (1, 768)
        """
        if (grid := as_grid(grid)) == self.grid and rotation is None:
            return self
        from spherize.resampling import resample  # here, since it loads torch

        fill = missing_value(self.kind) if fill is None else fill
        values = resample(self.values, self.grid, grid, rotation, mode, fill)
        return replace(self, values=values, grid=grid, image_size=None, coverage=WHOLE)


def placed(map: Map, size: tuple[int, int], coverage: Coverage) -> Map:
    """Level on the sphere, from the frame of a photo of that height and width."""
    if coverage != WHOLE and isinstance(map.grid, Equirect) and same_aspect(map.grid.shape, size):
        whole = coverage.canvas(*map.grid.shape)[0]
        require(whole.size * len(map.values) * map.values.itemsize, "its whole sphere", "shrink it")
        values, grid = coverage.placed(map.values, missing_value(map.kind))
        map = replace(map, values=values, grid=map.grid if values is map.values else grid)
    return replace(map.on(map.grid, coverage.levelling), image_size=size, coverage=coverage)


def check_kind(kind: str | None) -> None:
    if kind is not None and kind not in get_args(Kind):
        raise InputError(f"a map's kind is 'photo', 'labels' or 'values', not {kind!r}")


def as_array(x: Any) -> NDArray[Any]:
    """Also of a tensor on any device, with or without a gradient."""
    if isinstance(x, np.ndarray):  # first, since another thread may be half way through importing torch
        return x
    if (torch := sys.modules.get("torch")) and isinstance(x, torch.Tensor):
        return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)
    return np.asarray(x)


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
