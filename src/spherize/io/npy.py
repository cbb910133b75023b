"""Maps as NumPy files: (C, *grid.shape).

An array cannot say its grid or its order, so a second small one follows it, which `np.load` passes over.
"""

import math
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError, naming
from spherize.grids import Equirect, Grid, Healpix, parse_grid
from spherize.io.maps import SOFTWARE, Map, Options, as_floats

_DAMAGE = (ValueError, TokenError, SyntaxError, TypeError, OverflowError, EOFError)


def write_npy(file: BinaryIO, map: Map) -> None:
    np.save(file, np.ascontiguousarray(map.values))
    np.save(
        file, np.array(b"NESTED" if isinstance(map.grid, Healpix) else f"{SOFTWARE} {map.grid}".encode())
    )


def read_npy(path: Path, options: Options) -> Map:
    with naming(path), path.open("rb") as file:
        try:
            values = np.lib.format.open_memmap(path, "r")  # which holds its header to the file's size
            file.seek(values.offset + values.nbytes)
            mark = file.read(1024).partition(b"\n")[2].decode(errors="replace")
        except _DAMAGE as error:
            raise InputError(f"is not a whole NumPy array of numbers ({error})") from error
        if mark == "NESTED":
            options = options._replace(order="nested", source=Healpix.of_length(values.shape[-1]))
        elif mark.startswith(SOFTWARE):
            options = options._replace(source=parse_grid(mark.removeprefix(SOFTWARE)))
        return array_as_map(values, options)


def array_as_map(values: NDArray[Any], options: Options) -> Map:
    if values.dtype.kind not in "fiub" or values.ndim == 0 or values.size == 0:
        raise InputError(f"holds {values.dtype} {values.shape}, not a map (channels, height, width)")
    if (
        options.source is None
        and values.ndim == 3
        and not _spans_sphere(values.shape[1:])
        and _spans_sphere(values.shape[:2])
    ):
        values = np.moveaxis(values, 2, 0)
    grid = options.source or _grid_of(values.shape, options.order)
    if values.shape[-len(grid.shape) :] != grid.shape or values.ndim > len(grid.shape) + 1:
        raise InputError(
            f"has the shape {values.shape}, which is no map (channels, *{grid.shape}) on {grid}"
        )
    floats = as_floats(
        np.asarray(values).reshape(-1, *grid.shape), options.missing if values.dtype.kind in "iu" else ()
    )
    if isinstance(grid, Healpix) and options.order != "nested":
        if options.order is None:
            raise InputError("is a HEALPix map that does not say its order; give --order nested or ring")
        floats = grid.to_nested(floats)
    return Map(floats, grid, dtype=values.dtype.name)


def _spans_sphere(shape: tuple[int, ...]) -> bool:
    return shape[1] in (2 * shape[0], 2 * shape[0] - 2)


def _grid_of(shape: tuple[int, ...], order: str | None) -> Grid:
    healpix = Healpix.of_length(shape[-1]) if len(shape) < 3 else None
    if healpix and (order or len(shape) == 1 or not _spans_sphere(shape)):
        return healpix
    if len(shape) == 1:
        raise InputError(f"has {math.prod(shape)} values, which is no HEALPix map's 12·4^level")
    height, width = shape[-2:]
    return Equirect(height, width, poles=width == 2 * height - 2)
