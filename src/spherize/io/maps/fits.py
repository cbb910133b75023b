"""HEALPix maps as FITS tables, with a column for each field."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids import Healpix
from spherize.grids.healpix import MAX_LEVEL, UNSEEN
from spherize.io.maps.fits_tables import Table, open_tables
from spherize.io.maps.map import IGNORED, SOFTWARE, Map, as_floats, float_type, require_memory
from spherize.memory import require

_KEPT_CARDS = ("COORDSYS", "POLCCONV")
_APART = "save each in a file of its own"


def read_fits(path: Path, missing: tuple[float, ...] = ()) -> Map:
    """The fields of every table that is a map, one after another."""
    with open_tables(path) as tables:
        first, *others = maps = [_read_table(table, missing) for table in _maps_among(tables)]
        if len(sizes := {map.grid.size for map in maps}) > 1:
            nsides = " and ".join(f"{(size / 12) ** 0.5:g}" for size in sorted(sizes))
            raise InputError(f"has maps of nside {nsides}; {_APART}")
        if (
            len(frames := {map.cards["COORDSYS"][:1].upper() for map in maps if "COORDSYS" in map.cards})
            > 1
        ):
            raise InputError(f"has maps in the coordinates {' and '.join(sorted(frames))}; {_APART}")
        if not others:
            return first
        require(sum(map.values.nbytes for map in maps), "joining its tables", _APART)
        return replace(
            first,
            values=np.concatenate([map.values for map in maps]),
            kind="values",
            dtype=np.result_type(*(map.dtype for map in maps)).name,
            columns=[column for map in maps for column in map.columns],
            cards={key: text for map in maps[::-1] for key, text in map.cards.items()},
        )


def is_ring(path: Path) -> bool:
    """Whether the file's first map is in RING order, from its header."""
    with open_tables(path) as tables:
        return _ordering(next(_maps_among(tables)).header) == "RING"


def check_fits(path: Path) -> None:
    """From the header of the first map, since the others must be of its size."""
    with open_tables(path) as tables:
        table = next(_maps_among(tables))
        _ordering(table.header)
        if table.columns:
            _grid(table)


def _maps_among(tables: Iterator[Table]) -> Iterator[Table]:
    """Other tables hold such things as a beam or the bands of energy."""
    size, has_tables = None, False
    for table in tables:
        has_tables, header = True, table.header
        counts = {header["NAXIS2"] * column.repeat for column in table.columns}
        if "ORDERING" in header or (header.get("PIXTYPE") == "HEALPIX" and size is None) or size in counts:
            size = size or max(counts, default=1)
            yield table
    if not has_tables:
        raise InputError("holds no table, so it is no HEALPix map; an image needs reprojecting first")
    if size is None:
        _ordering({})


def _ordering(header: Any) -> str:
    ordering = str(header.get("ORDERING", "")).strip().upper()
    if ordering == "NUNIQ":
        raise InputError("is a multi-order (NUNIQ) map; flatten it to one nside first")
    if ordering not in ("RING", "NESTED", "NEST"):
        raise InputError(
            "has no ORDERING of RING or NESTED in a table's header, so its pixels have no places; add it"
        )
    return ordering


def _read_table(table: Table, missing: tuple[float, ...]) -> Map:
    header, ordering = table.header, _ordering(table.header)
    is_partial = header.get("INDXSCHM") == "EXPLICIT" or header.get("OBJECT") == "PARTIAL"
    if not (fields := table.columns[is_partial:]):
        raise InputError("has no column of numbers")
    first = table.columns[0]
    count, grid = header["NAXIS2"] * first.repeat, _grid(table)
    if count > grid.size or (count < grid.size and not is_partial):
        raise InputError(f"has {count:,} pixels, and its NSIDE of {grid.nside} means {grid.size:,}")
    if odd := [field.name for field in fields if field.repeat != first.repeat]:
        raise InputError(
            f"has another number of values in {odd[0]} than in {first.name}; save a field a column"
        )

    dtype = np.result_type(*(field.dtype for field in fields))
    require_memory(grid, len(fields), float_type(dtype), ordering == "RING")
    values = np.full((len(fields), grid.size), np.nan, float_type(dtype))
    marks = (*missing, *(mark for mark in [header.get("BAD_DATA")] if isinstance(mark, int | float)))
    stop = 0
    for block in table.blocks():
        start, stop = stop, stop + len(block) * first.repeat
        pixels = _pixels(first.values(block), grid) if is_partial else slice(start, stop)
        for row, field in zip(values, fields, strict=True):
            row[pixels] = as_floats(field.values(block), marks)
    for row in values if ordering == "RING" else ():
        row[:] = grid.to_nested(row)
    return Map(
        values,
        grid,
        "labels" if header.get("CONTENT") == f"{SOFTWARE} labels" else "values",
        dtype.name,
        columns=[(field.name, field.unit) for field in fields],
        cards={key: str(header[key]) for key in _KEPT_CARDS if key in header} | {"ORDERING": ordering},
    )


def _grid(table: Table) -> Healpix:
    count = table.header["NAXIS2"] * table.columns[0].repeat
    nside = table.header.get("NSIDE", (count / 12) ** 0.5)
    if nside > 2**MAX_LEVEL:
        raise InputError(f"has nside {nside:g}, and the limit is {2**MAX_LEVEL}; degrade it")
    if nside < 1 or nside != int(nside) or int(nside).bit_count() != 1:
        raise InputError(f"has nside {nside:g}, which is no power of two; resample it to one")
    return Healpix(int(nside).bit_length() - 1)


def _pixels(indices: NDArray[Any], grid: Healpix) -> NDArray[Any]:
    indices = np.ma.getdata(indices)
    if indices.dtype.kind not in "iu" or indices.min(initial=0) < 0 or indices.max(initial=0) >= grid.size:
        raise InputError(f"is a partial sky whose first column is not pixel numbers below {grid.size:,}")
    return indices


def write_fits(file: BinaryIO, map: Map) -> None:
    """In the order of the file that it came from, or else NESTED. What is missing is UNSEEN."""
    from astropy.io import fits

    if not isinstance(map.grid, Healpix):
        raise InputError(f"FITS holds HEALPix maps, not {map.grid}; write .npy or .tiff")
    in_rings = map.cards.get("ORDERING") == "RING"
    require((3 + in_rings) * map.values.nbytes, "writing it", "write .npy, or a lower level")
    values = _marked(map.grid.to_ring(map.values) if in_rings else map.values, map.kind == "labels")
    code = {"float32": "E", "float64": "D", "int32": "J", "int64": "K"}[values.dtype.name]
    columns = map.columns or [("FIELD", None)] * len(values)
    names = [name for name, _ in columns]
    if not map.columns or len(set(names)) < len(names):
        names = [f"{name}{number}" for number, name in enumerate(names, 1)]
    with warnings.catch_warnings(
        action="ignore", category=fits.verify.VerifyWarning
    ):  # of names with spaces
        table = fits.BinTableHDU.from_columns(
            [
                fits.Column(name, code, unit, array=row)
                for name, (_, unit), row in zip(names, columns, values, strict=True)
            ]
        )
    table.header.update(map.cards, PIXTYPE="HEALPIX", ORDERING="RING" if in_rings else "NESTED")
    table.header.update(NSIDE=map.grid.nside, INDXSCHM="IMPLICIT", OBJECT="FULLSKY", CREATOR=SOFTWARE)
    table.header.update(FIRSTPIX=0, LASTPIX=map.grid.size - 1, CONTENT=f"{SOFTWARE} {map.kind}")
    table.writeto(file)


def _marked(values: NDArray[Any], are_labels: bool) -> NDArray[Any]:
    """healpy passes over TNULL, so labels with gaps are written as floats too."""
    if values.dtype.kind != "f" and not (are_labels and (values == IGNORED).any()):
        return values.astype(np.int32 if np.can_cast(values.dtype, np.int32) else np.int64)
    floats = values.astype(float_type(values.dtype))
    floats[floats == IGNORED if are_labels else np.isnan(floats)] = UNSEEN
    return floats
