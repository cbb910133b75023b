"""HEALPix maps as FITS tables, with a column for each field."""

import warnings
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError, naming
from spherize.grids import Healpix
from spherize.grids.healpix import MAX_LEVEL
from spherize.io.maps import SOFTWARE, Map, as_floats

UNSEEN = -1.6375e30
_DAMAGE: tuple[type[Exception], ...] = (
    OSError,
    EOFError,
    ValueError,
    TypeError,
    LookupError,
    MemoryError,
    zlib.error,
)
_DAMAGE += (AttributeError, AssertionError, ArithmeticError)  # astropy raises these on a broken header
_KEPT_CARDS = ("COORDSYS", "POLCCONV")


def read_fits(path: Path) -> Map:
    from astropy.io import fits

    with naming(path), path.open("rb") as file:
        try:
            with fits.open(file, memmap=False, ignore_missing_simple=False) as parts:
                table = next((part for part in parts if isinstance(part, fits.BinTableHDU)), None)
                if table is None:
                    raise InputError(
                        "holds no table, so it is no HEALPix map; an image needs reprojecting first"
                    )
                return _read_table(table)
        except InputError:
            raise
        except (*_DAMAGE, fits.VerifyError) as error:
            cause = str(error).partition("\n")[0].partition(", this file")[0]
            raise InputError(f"is not a whole FITS file ({cause}); copy it again") from error


def _read_table(table: Any) -> Map:
    header = table.header
    ordering = str(header.get("ORDERING", "")).strip().upper()
    if ordering == "NUNIQ":
        raise InputError("is a multi-order (NUNIQ) map; flatten it to one nside first")
    if ordering not in ("RING", "NESTED", "NEST"):
        raise InputError(
            "has no ORDERING of RING or NESTED in its header, so its pixels have no places; add it"
        )
    columns = list(table.columns)
    is_partial = header.get("INDXSCHM") == "EXPLICIT" or header.get("OBJECT") == "PARTIAL"
    count = header["NAXIS2"] * columns[0].format.repeat
    grid = _grid(header.get("NSIDE", (count / 12) ** 0.5))
    if count > grid.size or (count < grid.size and not is_partial):
        raise InputError(f"has {count:,} pixels, and its NSIDE of {grid.nside} means {grid.size:,}")

    pixels = _pixels(table.data.field(0).ravel(), grid) if is_partial else slice(None)
    fields = [i for i in range(is_partial, len(columns)) if table.data.field(i).dtype.kind in "fiub"]
    if not fields:
        raise InputError("has no column of numbers")
    dtype = np.result_type(*(table.data.field(i).dtype for i in fields))
    values = np.full((len(fields), grid.size), np.nan, np.result_type(dtype, np.float32))
    for row, index in zip(values, fields, strict=True):
        marks = (columns[index].null, header.get("BAD_DATA"))
        field = as_floats(
            table.data.field(index).ravel(), tuple(m for m in marks if isinstance(m, int | float))
        )
        field[np.abs(field / UNSEEN - 1) < 1e-5] = np.nan  # it may have been through float32
        row[pixels] = field
        if ordering == "RING":
            row[:] = grid.to_nested(row)
    return Map(
        values,
        grid,
        dtype=dtype.name,
        columns=[(columns[i].name, columns[i].unit) for i in fields],
        cards={key: str(header[key]) for key in _KEPT_CARDS if key in header} | {"ORDERING": ordering},
    )


def _grid(nside: Any) -> Healpix:
    if nside > 2**MAX_LEVEL:
        raise InputError(f"has nside {nside:g}, and the limit is {2**MAX_LEVEL}; degrade it")
    if nside < 1 or nside != int(nside) or int(nside).bit_count() != 1:
        raise InputError(f"has nside {nside:g}, which is no power of two; resample it to one")
    return Healpix(int(nside).bit_length() - 1)


def _pixels(indices: NDArray[Any], grid: Healpix) -> NDArray[Any]:
    if indices.dtype.kind not in "iu" or indices.min(initial=0) < 0 or indices.max(initial=0) >= grid.size:
        raise InputError(f"is a partial sky whose first column is not pixel numbers below {grid.size:,}")
    return indices


def write_fits(file: BinaryIO, map: Map) -> None:
    """In the order of the file that it came from, or else NESTED."""
    from astropy.io import fits

    if not isinstance(map.grid, Healpix):
        raise InputError(f"FITS holds HEALPix maps, not {map.grid}; write .npy or .tiff")
    is_ring = map.cards.get("ORDERING") == "RING"
    values = map.grid.to_ring(map.values) if is_ring else map.values
    values = (
        np.where(np.isnan(values), UNSEEN, values) if values.dtype.kind == "f" else values.astype(np.int32)
    )
    code = {"float32": "E", "float64": "D", "int32": "J"}[values.dtype.name]
    names = map.columns or [(f"FIELD{number + 1}", None) for number in range(len(values))]
    with warnings.catch_warnings(
        action="ignore", category=fits.verify.VerifyWarning
    ):  # of names with spaces
        table = fits.BinTableHDU.from_columns(
            [
                fits.Column(name, code, unit, array=row)
                for (name, unit), row in zip(names, values, strict=True)
            ]
        )
    table.header.update(map.cards, PIXTYPE="HEALPIX", ORDERING="RING" if is_ring else "NESTED")
    table.header.update(NSIDE=map.grid.nside, INDXSCHM="IMPLICIT", OBJECT="FULLSKY", CREATOR=SOFTWARE)
    table.header.update(FIRSTPIX=0, LASTPIX=map.grid.size - 1)
    table.writeto(file)
