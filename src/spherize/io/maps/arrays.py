"""A tensor or an array that a program has computed, as a `Map`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids import Cubemap, Equirect, Grid, Healpix, as_grid
from spherize.io.maps.array_shapes import is_usual, layout_on, spans_sphere
from spherize.io.maps.guess import are_labels
from spherize.io.maps.map import Kind, Map, as_array, as_floats, as_labels, check_kind

# How far past 0 and 1 a photo may run, by its channels. Grey has less, since it may be a field of values.
_OVERSHOOT = {1: 0.01, 3: 0.25}


def as_map(x: Any, grid: Grid | str | None = None, kind: Kind | None = None, is_image: bool = False) -> Map:
    """One map, from a `Map`, a prediction that holds one, a tensor or an array.

    An image does not say where its pixels lie, so with `is_image` any height and width will do.
    """
    check_kind(kind)
    grid = None if grid is None else as_grid(grid)
    if isinstance(map := unwrapped(x), Map):
        if grid not in (None, map.grid):
            raise InputError(f"the map lies on {map.grid}, not on {grid}; sz.resample moves it")
        if map.values.ndim != 1 + len(map.grid.shape):
            raise InputError(f"a map on {map.grid} is (channels, *{map.grid.shape}), got {map.shape}")
    else:
        map = _from_array(x, grid, is_image)
        kind = kind or _kind_of(map.values, is_image)
    if kind == "labels" and map.values.dtype.kind == "f":
        map = replace(map, values=as_labels(map.values))
    return replace(map, kind=kind) if kind else map


def unwrapped(x: Any) -> Any:
    """The map of a dense model's prediction, or of `predict`'s list of one; anything else as it is."""
    prediction = x[0] if isinstance(x, list) and len(x) == 1 else x
    return prediction["map"] if isinstance(prediction, Mapping) and "map" in prediction else x


def looks_like_photo(values: NDArray[Any]) -> bool:
    """Whether (C, ...) is grey or RGB, in 8 or 16 bits or from 0 to 1."""
    if len(values) not in _OVERSHOOT or values.dtype.kind != "f":
        return len(values) in _OVERSHOOT and values.dtype in (np.uint8, np.uint16)
    return not (np.abs(values - 0.5) > 0.5 + _OVERSHOOT[len(values)]).any()


def _from_array(x: Any, grid: Grid | None, is_image: bool) -> Map:
    values = as_array(x)
    if values.dtype.kind not in "fiub" or values.ndim == 0 or values.size == 0:
        raise InputError(f"expected a Map, or a tensor or an array of real numbers, got {type(x).__name__}")
    if grid is None:
        grid = _grid_of(values.shape, is_image)
        if isinstance(grid, Healpix) and isinstance(x, np.ndarray):  # healpy's arrays are in RING order
            raise InputError(
                f"the array {values.shape} may be NESTED or RING; give grid=sz.Healpix({grid.level}) "
                "if it is NESTED, and else reorder it first with that grid's to_nested"
            )
    if values.ndim == len(grid.shape) + 2 and len(values) == 1:  # a batch of one
        values = values[0]
    _, channels, has_channels_last = layout_on(grid, values.shape)
    values = (np.moveaxis(values, -1, 0) if has_channels_last else values).reshape(channels, *grid.shape)
    dtype = values.dtype.name
    if np.ma.isMaskedArray(values):
        values = as_floats(values)
    return Map(values.astype(np.uint8) if values.dtype == bool else values, grid, dtype=dtype)


def _grid_of(shape: tuple[int, ...], is_image: bool) -> Grid:
    """Stricter than the rules for a file, since a computed image may well be a flat view."""
    if len(shape) == 4 and shape[1] == 6 and shape[2] == shape[3]:
        return Cubemap(shape[2])
    sizes = [shape] if len(shape) == 2 else [shape[1:], shape[:2]] if len(shape) == 3 else []
    for height, width in filter(spans_sphere, sizes):
        if height > 4:  # fewer are channels
            return Equirect(height, width, poles=width != 2 * height)
    is_flat = len(shape) == 1 or (len(shape) == 2 and shape[0] < shape[1] and not is_usual(shape))
    if is_flat and (healpix := Healpix.of_length(shape[-1])):
        return healpix
    if len(shape) > 2 and shape[0] == 1 and not (is_image and len(shape) == 3 and shape[1] > 4):
        return _grid_of(shape[1:], is_image)
    if is_image and sizes:
        return Equirect(*sizes[len(shape) == 3 and shape[2] < shape[0]])
    if len(shape) > 3:
        raise InputError(f"the shape {shape} is a batch of maps; give one at a time")
    raise InputError(f"the shape {shape} does not tell the map's grid; give it with grid=")


def _kind_of(values: NDArray[Any], is_image: bool) -> Kind:
    is_whole = values.dtype.kind != "f" and len(values) == 1
    if is_whole and (are_labels(values) or (is_image and values.dtype != np.uint8)):
        return "labels"
    return "photo" if is_image and looks_like_photo(values) else "values"
