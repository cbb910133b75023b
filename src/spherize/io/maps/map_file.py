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
from spherize.io.atomic_write import atomic_write
from spherize.io.maps.fits import read_fits, write_fits
from spherize.io.maps.guess import are_labels
from spherize.io.maps.map import MISSING_DEPTH, Kind, Map, Options, as_floats, as_labels, missing_value
from spherize.io.maps.npy import read_npy, write_npy
from spherize.io.suffixes import FITS_SUFFIXES, IMAGE_SUFFIXES, MAP_SUFFIXES, suffix_of


def read_map(
    path: str | PathLike[str],
    grid: Grid | None = None,
    *,
    kind: Kind | None = None,
    source: Grid | None = None,
    order: str | None = None,
    coverage: str | None = None,
    missing: Sequence[float] | None = None,
) -> Map:
    """Read a panorama, a mask, a depth map, a HEALPix FITS file or a NumPy file, onto `grid` if given.

    `kind` is "photo", "labels" or "values"; without it, the file decides. `source` is the file's grid where
    its shape does not tell it, `order` that of a bare HEALPix array, and `coverage` the degrees of a
    partial panorama without metadata, as "360x120". `missing` has the values that stand for none: by
    default 0 and 65535 in a depth image, and none in any other file.
    """
    options = Options(order, coverage, None if missing is None else tuple(missing), source, grid)
    found = read_as(Path(path), kind, options)
    with naming(path):
        return found.on(grid) if grid else found


def read_as(path: Path, kind: Kind | None, options: Options, like: Path | None = None) -> Map:
    """The map on its own grid. A mask or a depth map lies and turns as the photo that it is `like` does."""
    suffix, photo = suffix_of(path), like if like and suffix_of(like) in IMAGE_SUFFIXES else None
    if suffix not in MAP_SUFFIXES:
        raise InputError(f"{path}: is not a map file; those end in {', '.join(MAP_SUFFIXES)}")
    if suffix in IMAGE_SUFFIXES:
        from spherize.io.maps.panoramas import read_image

        return read_image(path, kind, options, photo)
    frame = None
    if photo:
        from spherize.io.maps.panoramas import frame_of

        frame = frame_of(photo, options)
    if kind not in (None, "values"):
        options = options._replace(missing=(), channels=1 if kind == "labels" else options.channels)
    if suffix == ".npy":
        found = read_npy(path, options, frame[0] if frame else None)
    else:
        found = read_fits(path, options.missing or ())
    is_depth = photo and (kind, found.dtype, len(found.values)) == ("values", "uint16", 1)
    if is_depth and options.missing is None:  # as it would be in a PNG
        found = replace(found, values=as_floats(found.values, MISSING_DEPTH))
    with naming(path):
        found = as_kind(found, kind)
        return found.placed(*frame) if frame else found


def as_kind(map: Map, kind: Kind | None) -> Map:
    """A map as a photo, labels or values. Without a `kind`, a few integers in patches are labels."""
    values = map.values
    if values.dtype.kind != "f":
        values = as_floats(values, (missing_value(map.kind),))
    if kind is None:
        is_whole = np.dtype(map.dtype).kind != "f" and len(values) == 1
        is_mask = map.kind == "labels" or (is_whole and (map.dtype == "bool" or are_labels(values)))
        kind = "labels" if is_mask else "values"
    if kind == "photo" and map.kind != "photo":
        values = values / {"uint8": 255, "uint16": 65535}.get(map.dtype, 1)
    return replace(map, values=as_labels(values) if kind == "labels" else values, kind=kind)


def write_map(path: str | PathLike[str], map: Map) -> None:
    """Write a map in the format that the name asks for, if that keeps its values."""
    path, suffix = Path(path), suffix_of(Path(path))
    if suffix not in MAP_SUFFIXES:
        raise InputError(f"{path}: a map's name ends in one of {', '.join(MAP_SUFFIXES)}")
    with atomic_write(path) as file:
        if suffix == ".npy":
            write_npy(file, map)
        elif suffix.endswith(".gz"):
            with gzip.GzipFile("", "wb", fileobj=file) as packed:
                write_fits(cast(BinaryIO, packed), map)
        elif suffix in FITS_SUFFIXES:
            write_fits(file, map)
        else:
            from spherize.io.maps.image_writer import write_image

            write_image(file, suffix, map)
