"""A map file of any format."""

import gzip
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from spherize.errors import InputError, naming
from spherize.grids import Grid, as_grid
from spherize.io.atomic_write import atomic_write
from spherize.io.maps.arrays import as_map, unwrapped
from spherize.io.maps.fits import read_fits, write_fits
from spherize.io.maps.guess import are_labels
from spherize.io.maps.map import (
    MISSING_DEPTH,
    Kind,
    Map,
    Options,
    as_floats,
    as_labels,
    check_kind,
    missing_value,
    placed,
)
from spherize.io.maps.npy import read_npy, write_npy
from spherize.io.suffixes import FITS_SUFFIXES, IMAGE_SUFFIXES, MAP_SUFFIXES, suffix_of


def read_map(
    path: str | PathLike[str],
    grid: Grid | str | None = None,
    *,
    kind: Kind | None = None,
    source: Grid | str | None = None,
    order: str | None = None,
    coverage: str | None = None,
    missing: Sequence[float] | None = None,
) -> Map:
    """Read a panorama, a mask, a depth map, a HEALPix FITS file or a NumPy file.

    A photo is put upright by its EXIF, and placed and levelled by its GPano metadata. A HEALPix map is put
    in NESTED order.

    Args:
        path: A JPEG, PNG, TIFF or WebP image, a FITS file that may be gzipped, or a .npy file.
        grid: A grid to resample the map to. By default it stays on the file's own.
        kind: "photo", "labels" or "values". By default the file decides, and one that may be either of
            two is refused.
        source: The file's grid, where its shape does not tell it.
        order: "nested" or "ring", for a HEALPix array that does not say.
        coverage: The degrees across and down of a partial panorama without metadata, such as "360x120".
        missing: The values that stand for none. By default they are 0 and 65535 in a depth image, and
            there are none in any other file.

    Returns:
        A `Map` whose values are (C, *grid.shape).

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> import numpy as np
        >>> import spherize as sz
        >>> with TemporaryDirectory() as folder:
        ...     np.save(f"{folder}/sky.npy", np.zeros(768))
        ...     sz.read_map(f"{folder}/sky.npy", order="ring")
        Map(values, 1 channel(s) on healpix:3)
    """
    grid, source = (None if given is None else as_grid(given) for given in (grid, source))
    options = Options(order, coverage, None if missing is None else tuple(missing), source, grid)
    found = read_as(Path(path), kind, options)
    with naming(path):
        return found.on(grid) if grid else found


def read_as(path: Path, kind: Kind | None, options: Options, like: Path | None = None) -> Map:
    """The map on its own grid. A mask or a depth map lies and turns as the photo that it is `like` does."""
    check_kind(kind)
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
        return placed(found, *frame) if frame else found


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


def write_map(
    path: str | PathLike[str], map: Any, grid: Grid | str | None = None, *, kind: Kind | None = None
) -> None:
    """Write a map in the format that the name asks for, if that format keeps its values.

    A tensor or an array of one or three channels from 0 to 1 is a photo when it is written as PNG, JPEG or
    WebP, and is rounded to 8 bits. TIFF, FITS and .npy keep its numbers. A mask is written exactly, or not
    at all. The file is written whole, and replaces one of the same name.

    Args:
        path: An image (.png, .jpg, .tiff or .webp), a HEALPix file (.fits or .fits.gz), or a .npy file.
        map: A `Map`, a prediction that holds one, or a tensor or an array (C, *grid.shape). The channels
            may be last or absent, and a batch of one will do.
        grid: The grid of a tensor or an array. An image needs none, and nor does a shape that tells it:
            (C, H, 2H), a cube's (C, 6, S, S), or a tensor of HEALPix pixels, which is taken for NESTED.
        kind: "photo", "labels" or "values", in place of the map's own or what it looks like. A photo's
            values are clipped to what the format holds.

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> import torch
        >>> import spherize as sz
        >>> with TemporaryDirectory() as folder:
        ...     sz.write_map(f"{folder}/photo.jpg", torch.rand(3, 16, 32))
        ...     sz.read_map(f"{folder}/photo.jpg")
        Map(photo, 3 channel(s) on equirect:16)
    """
    path, suffix = Path(path), suffix_of(Path(path))
    if suffix not in MAP_SUFFIXES:
        raise InputError(f"{path}: a map's name ends in one of {', '.join(MAP_SUFFIXES)}")
    with naming(path):
        map = _to_write(map, grid, kind, suffix)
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


def _to_write(x: Any, grid: Grid | str | None, kind: Kind | None, suffix: str) -> Map:
    """A computed photo gets the 8 bits that viewers expect, but TIFF keeps its floats."""
    map = as_map(x, grid, kind, suffix in IMAGE_SUFFIXES)
    if isinstance(unwrapped(x), Map) or map.kind != "photo" or np.dtype(map.dtype).kind != "f":
        return map
    if suffix in (".tif", ".tiff"):
        return replace(map, kind=kind or "values")
    return replace(map, dtype="uint8")
