"""The binary tables of a FITS file, in one pass and in blocks.

Astropy parses the headers. Its own reader would inflate a gzipped table before it shows the header, hold
several copies of the table, and scale a column before its TNULL can be compared.
"""

import gzip
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError, decoding, naming

_RECORD = 2880  # bytes; headers and data are padded to whole ones
_BLOCK = 2**24
_MAX_INFLATED = 2**28  # of data that is only passed over


class Column(NamedTuple):
    key: str  # in a block of rows
    name: str
    unit: str | None
    dtype: np.dtype[Any]  # of its scaled values
    repeat: int
    scale: float
    zero: float
    null: int | None
    is_logical: bool

    def values(self, block: NDArray[Any]) -> NDArray[Any]:
        """Scaled, and masked where the stored number is TNULL."""
        values = stored = block[self.key].ravel()
        if self.is_logical:
            return np.ma.array(stored == ord("T"), mask=stored == 0)
        if (self.scale, self.zero) != (1, 0):
            # Unsigned integers are stored with an offset, which floats would round.
            is_whole = self.dtype.kind != "f"
            values = stored.astype(self.dtype)
            values = values + self.dtype.type(self.zero) if is_whole else values * self.scale + self.zero
        return values if self.null is None else np.ma.array(values, mask=stored == self.null)


class Table:
    """Its rows can be read until the next table is asked for."""

    def __init__(self, header: Any, file: BinaryIO) -> None:
        from astropy.io import fits

        self.header, self.file = header, file
        formats = [header[f"TFORM{number}"].strip() for number in range(1, header["TFIELDS"] + 1)]
        columns = [fits.Column(str(place), form) for place, form in enumerate(formats)]
        self.row = fits.ColDefs(columns).dtype.newbyteorder(">")
        self.columns = [  # those of numbers
            _column(header, place, self.row[place], column.format.format == "L")
            for place, column in enumerate(columns)
            if column.format.format in "LBIJKED" and self.row[place].itemsize
        ]

    def blocks(self) -> Iterator[NDArray[Any]]:
        if self.row.itemsize != self.header["NAXIS1"]:
            raise ValueError("its columns do not add up to NAXIS1")
        rows, step = self.header["NAXIS2"], max(_BLOCK // self.row.itemsize, 1)
        for start in range(0, rows, step):
            size = min(step, rows - start) * self.row.itemsize
            if len(data := self.file.read(size)) < size:
                raise EOFError("it ends within a table")
            yield np.frombuffer(data, self.row)


def _column(header: Any, place: int, stored: np.dtype[Any], is_logical: bool) -> Column:
    name, unit, scale, zero, null = (
        header.get(f"{key}{place + 1}") for key in ("TTYPE", "TUNIT", "TSCAL", "TZERO", "TNULL")
    )
    scale, zero, dtype = 1 if scale is None else scale, zero or 0, stored.base.newbyteorder("=")
    null = null if isinstance(null, int) and dtype.kind in "iu" else None
    if is_logical:
        dtype = np.dtype(bool)
    elif (dtype.kind, scale, zero) == ("i", 1, 2 ** (8 * dtype.itemsize - 1)):
        dtype = np.dtype(f"u{dtype.itemsize}")
    elif (scale, zero) != (1, 0):
        dtype = np.dtype(np.float64)
    name = str(name or f"FIELD{place + 1}")
    return Column(
        str(place), name, unit or None, dtype, math.prod(stored.shape), scale, zero, null, is_logical
    )


@contextmanager
def open_tables(path: Path) -> Iterator[Iterator[Table]]:
    """Whatever is wrong with the file is an `InputError` that names it."""
    from astropy.io.fits import VerifyError

    whole = decoding("is not a whole FITS file", "copy it again", VerifyError)
    with naming(path), path.open("rb") as file, whole:
        if file.peek(2).startswith(b"\x1f\x8b"):
            yield _tables(cast(BinaryIO, gzip.GzipFile(fileobj=file)), None)
        else:
            yield _tables(file, os.fstat(file.fileno()).st_size)


def _tables(file: Any, file_size: int | None) -> Iterator[Table]:
    from astropy.io.fits import Header

    if not file.peek(6).startswith(b"SIMPLE"):
        raise InputError("is no FITS file, since it does not begin with SIMPLE; save it as one")
    while file.peek(1).startswith((b"S", b"X")):  # SIMPLE or XTENSION, and not spare bytes at the end
        header = Header.fromfile(file)
        sizes = [header[f"NAXIS{axis + 1}"] for axis in range(header["NAXIS"])]
        count = header.get("GCOUNT", 1) * (header.get("PCOUNT", 0) + math.prod(sizes)) if sizes else 0
        if min([count, *sizes]) < 0:
            raise ValueError("it declares a negative size")
        end = file.tell() + abs(header["BITPIX"]) // 8 * count
        if header.get("XTENSION") == "BINTABLE" and not header.get("ZIMAGE"):
            yield Table(header, file)
        if file_size is None and end - file.tell() > _MAX_INFLATED:
            raise InputError(
                f"has {end - file.tell():,} bytes that are no HEALPix map, and are slow to inflate; "
                "unpack it with gunzip"
            )
        if file_size is not None and end > file_size:
            raise EOFError("it ends before its data does")
        file.seek(end + -end % _RECORD)
