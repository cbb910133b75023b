"""`resample` for whatever holds a map."""

from typing import Any, overload

from numpy.typing import ArrayLike
from torch import Tensor

from spherize import resampling
from spherize.errors import InputError
from spherize.grids import Grid, as_grid
from spherize.io.maps.arrays import unwrapped
from spherize.io.maps.map import Map
from spherize.resampling.resample import Maps, Mode


@overload
def resample(
    maps: Maps,
    source: Grid | str,
    target: Grid | str,
    rotation: ArrayLike | Tensor | None = None,
    mode: Mode | None = None,
    fill: float | None = None,
) -> Maps: ...


@overload
def resample(
    maps: Map | dict[str, Any],
    source: Grid | str | None = None,
    target: Grid | str | None = None,
    rotation: ArrayLike | Tensor | None = None,
    mode: Mode | None = None,
    fill: float | None = None,
) -> Map: ...


def resample(
    maps: Any,
    source: Grid | str | None = None,
    target: Grid | str | None = None,
    rotation: ArrayLike | Tensor | None = None,
    mode: Mode | None = None,
    fill: float | None = None,
) -> Any:
    """Put maps on another grid, and turn them if asked.

    For each direction d of the target and a rotation R, the result is

        out(d) = maps(Rᵀ d)

    NaN, infinities and healpy's UNSEEN are missing, and are left out of every blend. The result is
    differentiable with respect to a tensor's values.

    Args:
        maps: A tensor or a NumPy array (..., *source.shape), or a `Map`, or a prediction that holds one.
        source: The grid that the maps lie on. A `Map` knows its own, so `resample(map, grid)` is enough.
        target: The grid of the result. A `Map` that is given none stays on its own.
        rotation: A 3×3 matrix R that turns the content.
        mode: "linear" interpolates, and averages over each pixel where it shrinks the map. "bilinear" never
            averages, and "nearest" copies values. By default floating-point maps are linear, and integers
            are taken for labels and copied.
        fill: The value of what a `Perspective` source does not cover. By default it is NaN, or 0 for
            integers, or the ignored label for a `Map` of labels.

    Returns:
        The maps as (..., *target.shape), of the same type and on the same device. A `Map` gives a `Map`.

    Examples:
        >>> import torch
        >>> import spherize as sz
        >>> photo = torch.ones(3, 16, 32)
        >>> sz.resample(photo, sz.Equirect(16), sz.Healpix(3)).shape
        torch.Size([3, 768])
        >>> sz.resample(sz.Map(photo, sz.Equirect(16), "photo"), sz.Cubemap(8))
        Map(photo, 3 channel(s) on cubemap:8)
    """
    if type(maps) is not Tensor and isinstance(map := unwrapped(maps), Map):
        if source is not None and target is not None and as_grid(source) != map.grid:
            raise InputError(f"the map lies on {map.grid}, not on {source}; give the target grid alone")
        grids = (grid for grid in (target, source, map.grid) if grid is not None)
        return map.on(next(grids), rotation, mode, fill)
    if source is None or target is None:
        raise InputError(
            f"a {type(maps).__name__} is no Map, so it needs the grid that it lies on and the new one: "
            "resample(values, source, target). sz.read_map gives a file's Map"
        )
    return resampling.resample(maps, as_grid(source), as_grid(target), rotation, mode, fill)
