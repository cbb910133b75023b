"""Maps as NumPy files: (C, *grid.shape).

An array cannot say its grid or its order, so a second small one follows it, which `np.load` passes over.
"""

from dataclasses import replace
from pathlib import Path
from threading import Lock
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError, decoding, naming
from spherize.grids import Healpix, parse_grid
from spherize.grids.equirect import MAX_HEIGHT, MAX_WIDTH
from spherize.grids.healpix import MAX_LEVEL
from spherize.io.maps.array_shapes import layout_of
from spherize.io.maps.map import SOFTWARE, Map, Options, as_floats, float_type, require_memory

# NumPy parses a header with `ast`, which Python 3.11 cannot run on two threads at once.
_parsing = Lock()


def write_npy(file: BinaryIO, map: Map) -> None:
    np.save(file, np.ascontiguousarray(map.values))
    if map.values.shape[1:] == map.grid.shape:  # the prediction for a partial photo has only its pixels
        mark = "NESTED" if isinstance(map.grid, Healpix) else f"{SOFTWARE} {map.grid}"
        np.save(file, np.array(mark.encode()))


def open_npy(path: Path) -> tuple[NDArray[Any], str]:
    """The array, of which only the header has been read, and the name of its grid if it has one."""
    whole = decoding("is not a whole NumPy array of numbers", "copy or save it again", TokenError)
    with naming(path), path.open("rb") as file, whole:
        with _parsing:
            values = np.lib.format.open_memmap(path, "r")  # which holds its header to the file's size
        _check_size(values.shape)
        file.seek(values.offset + values.nbytes)
        return values, file.read(1024).partition(b"\n")[2].decode(errors="replace")


def _check_size(shape: tuple[int, ...]) -> None:
    """Refuse what is too large for any grid, wherever its channels are."""
    *_, shorter, longest = sorted((1, 1, *shape))
    may_be_healpix = len(shape) < 3 and (shorter == 1 or any(map(Healpix.of_length, shape)))
    if longest > Healpix(MAX_LEVEL).size if may_be_healpix else longest > MAX_WIDTH or shorter > MAX_HEIGHT:
        raise InputError(
            f"has the shape {shape}, and the limit is {MAX_HEIGHT:,} × {MAX_WIDTH:,} pixels, or HEALPix "
            f"level {MAX_LEVEL}; shrink it"
        )


def read_npy(path: Path, options: Options, photo_size: tuple[int, int] | None = None) -> Map:
    values, mark = open_npy(path)
    with naming(path):
        if mark == "NESTED":
            options = options._replace(order="nested", source=Healpix.of_length(values.shape[-1]))
        elif mark.startswith(SOFTWARE):
            options = options._replace(source=parse_grid(mark.removeprefix(SOFTWARE)))
        map = array_as_map(values, options, photo_size)
        # Values are written as floats, so integers with a mark are labels.
        is_mask = bool(mark) and values.dtype.kind != "f" and len(map.values) == 1
        return replace(map, kind="labels") if is_mask else map


def array_as_map(values: NDArray[Any], options: Options, photo_size: tuple[int, int] | None = None) -> Map:
    if values.dtype.kind not in "fiub" or values.ndim == 0 or values.size == 0:
        raise InputError(f"holds {values.dtype} {values.shape}, not a map (channels, height, width)")
    if options.order not in (None, "nested", "ring"):
        raise InputError(f"the order is 'nested' or 'ring', not {options.order!r}")
    grid, channels, has_channels_last = layout_of(values.shape, options, photo_size)
    if isinstance(grid, Healpix) and options.order is None:
        raise InputError(
            "is a HEALPix map that does not say its order; give --order nested or ring (in Python, order=)"
        )
    is_ring = isinstance(grid, Healpix) and options.order == "ring"
    require_memory(grid, channels, float_type(values.dtype), is_ring)
    values = np.moveaxis(values, -1, 0) if has_channels_last else values
    floats = as_floats(values.reshape(channels, *grid.shape), options.missing or ())
    if isinstance(grid, Healpix) and is_ring:
        for row in floats:
            row[:] = grid.to_nested(row)
    return Map(floats, grid, dtype=values.dtype.name)
