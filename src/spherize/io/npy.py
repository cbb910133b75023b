"""Maps as NumPy files: (C, H, W) on an equirect grid, and (C, pixels) on HEALPix."""

from io import BytesIO
from pathlib import Path
from tokenize import TokenError

import numpy as np

from spherize.errors import InputError, naming
from spherize.grids import Equirect, Grid, Healpix
from spherize.grids.grid import Singles
from spherize.io.whole import writing


def _nested_mark() -> bytes:
    """A second array in the file, which `np.load` passes over. A bare array cannot say its order."""
    mark = BytesIO()
    np.save(mark, np.array(b"NESTED"))
    return mark.getvalue()


def write_map(path: Path, values: Singles, grid: Grid) -> None:
    with writing(path) as file:
        np.save(file, values)
        if isinstance(grid, Healpix):
            file.write(_nested_mark())


def read_map(path: Path, order: str | None = None) -> tuple[Singles, Grid]:
    """A file's map, with a channel dimension, and its grid. `order` is "nested" or "ring"."""
    with naming(path), path.open("rb") as file:
        try:
            values = np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, TokenError, MemoryError) as error:
            raise InputError(f"is not a whole NumPy array of numbers ({error})") from error
        if values.dtype.kind not in "fiub" or not 1 <= values.ndim <= 3 or values.size == 0:
            raise InputError(f"holds {values.dtype} {values.shape}, not a map (channels, height, width)")
        values, marked = values.astype(np.float32), file.read(1024) == _nested_mark()
        healpix = Healpix.of_length(values.shape[-1]) if values.ndim < 3 else None
        if healpix and (marked or order or values.ndim == 1 or 2 * len(values) != healpix.size):
            if not (marked or order):
                raise InputError(
                    "is a HEALPix map that does not say its order; give --order nested or ring"
                )
            values = np.atleast_2d(values)
            nested = values if marked or order == "nested" else healpix.to_nested(values)
            return np.asarray(nested, np.float32), healpix
        if values.ndim == 1:
            raise InputError(f"has {len(values)} values, which is no HEALPix map's 12·4^level")
        return values.reshape(-1, *values.shape[-2:]), Equirect(*values.shape[-2:])
