"""A map file of any format."""

import gzip
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from spherize.errors import InputError, naming
from spherize.grids import Grid
from spherize.io.fits import read_fits, write_fits
from spherize.io.maps import IGNORED, Kind, Map, Options
from spherize.io.npy import read_npy, write_npy
from spherize.io.suffixes import FITS_SUFFIXES, IMAGE_SUFFIXES, MAP_SUFFIXES, suffix_of
from spherize.io.whole import writing

MISSING_DEPTH = (0.0, 65535.0)


def read_map(
    path: str | PathLike[str],
    grid: Grid | None = None,
    *,
    kind: Kind | None = None,
    source: Grid | None = None,
    order: str | None = None,
    coverage: str | None = None,
    missing: Sequence[float] = MISSING_DEPTH,
) -> Map:
    """Read a panorama, a mask, a depth map, a HEALPix FITS file or a NumPy file, onto `grid` if given.

    `kind` is "photo", "labels" or "values"; without it, the file decides. `source` is the file's grid where
    that is a cube or a view, `order` that of a bare HEALPix array, and `coverage` the degrees of a partial
    panorama without metadata, as "360x120". `missing` stands for no value in a file of integers.
    """
    found = read_as(Path(path), kind, Options(order, coverage, tuple(missing), source, grid))
    return found.on(grid) if grid else found


def read_as(path: Path, kind: Kind | None, options: Options, like: Path | None = None) -> Map:
    """The map on its own grid. A mask or a depth map covers what the photo that it is `like` does."""
    suffix = suffix_of(path)
    if suffix in IMAGE_SUFFIXES:
        from spherize.io.panoramas import read_image

        return read_image(path, kind, options, like if like and suffix_of(like) in IMAGE_SUFFIXES else None)
    if suffix not in MAP_SUFFIXES:
        raise InputError(f"{path}: is not a map file; those end in {', '.join(MAP_SUFFIXES)}")
    options = options if kind == "values" else options._replace(missing=())
    found = read_npy(path, options) if suffix == ".npy" else read_fits(path)
    with naming(path):
        return as_kind(found, kind)


def as_kind(map: Map, kind: Kind | None) -> Map:
    """An array of numbers as a photo or as labels. Without a `kind`, one channel of integers is labels."""
    values, is_whole = map.values, np.dtype(map.dtype).kind != "f"
    if kind == "photo":
        return replace(map, values=values / {"uint8": 255, "uint16": 65535}.get(map.dtype, 1), kind=kind)
    if kind != "labels" and not (kind is None and is_whole and len(values) == 1):
        return map
    labels = np.nan_to_num(values, nan=IGNORED)
    if len(values) != 1 or (labels != labels.round()).any() or np.abs(labels).max() >= 2**31:
        raise InputError("is no mask: that is one channel of whole numbers")
    return replace(map, values=labels.astype(np.int32), kind="labels")


def write_map(path: str | PathLike[str], map: Map) -> None:
    """Write a map in the format that the name asks for, if that keeps its values."""
    path, suffix = Path(path), suffix_of(Path(path))
    if suffix not in MAP_SUFFIXES:
        raise InputError(f"{path}: a map's name ends in one of {', '.join(MAP_SUFFIXES)}")
    with writing(path) as file:
        if suffix == ".npy":
            write_npy(file, map)
        elif suffix.endswith(".gz"):
            with gzip.GzipFile("", "wb", fileobj=file) as packed:
                write_fits(cast(BinaryIO, packed), map)
        elif suffix in FITS_SUFFIXES:
            write_fits(file, map)
        else:
            from spherize.io.panoramas import write_image

            write_image(file, suffix, map)
