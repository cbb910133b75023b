"""Images as maps: photos, masks and depth."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError, naming
from spherize.grids import Cubemap, Equirect, Grid
from spherize.io.maps.coverage import WHOLE, Coverage, same_aspect
from spherize.io.maps.gpano import coverage_of
from spherize.io.maps.guess import kind_of_picture
from spherize.io.maps.image_file import ImageFile
from spherize.io.maps.images import open_image
from spherize.io.maps.map import IGNORED, MISSING_DEPTH, Kind, Map, Options, as_floats, as_labels, placed
from spherize.memory import require


def read_image(path: Path, kind: Kind | None, options: Options, like: Path | None) -> Map:
    size, coverage = frame_of(like or path, options)
    kind = kind or _kind_of(path)
    with open_image(path) as image:
        if like and not same_aspect(size, (image.height, image.width)):
            raise InputError(
                f"is {image.width} × {image.height}, which is not the shape of its image {like.name}, "
                f"{size[1]} × {size[0]}"
            )
        if kind == "photo":
            stored = image.colours(_width_needed(options, coverage) or image.width)
            values = _photo(stored)
        elif image.format == "JPEG":
            raise InputError(
                "is a JPEG, whose compression has changed its values; save the original as PNG"
            )
        elif image.has_other_colours:
            raise InputError("is in CMYK, Lab or the like, as only photos are; save it as grey or RGB")
        elif kind == "values":
            stored = image.stored()
            values = _values(stored, image, options.missing)
        else:
            stored = image.stored()
            values, kind = _labels(stored, image)
        palette = image.palette
    with naming(path):
        if options.source:
            values = _on_source(values, options.source)
        grid = options.source or Equirect(*values.shape[1:])
        return placed(Map(values, grid, kind, stored.dtype.name, palette), size, coverage)


def frame_of(photo: Path, options: Options) -> tuple[tuple[int, int], Coverage]:
    """A photo's height and width, and where it lies on the sphere."""
    with open_image(photo) as image:
        return (image.height, image.width), WHOLE if options.source else coverage_of(
            image, options.coverage
        )


def read_pixels(photo: Path, grid: Equirect) -> NDArray[Any]:
    """A photo as it lies in its file, neither placed nor levelled, resized to (C, *grid.shape)."""
    with open_image(photo) as image:
        values = _photo(image.colours(2 * grid.width))
    return Map(values, Equirect(*values.shape[1:]), "photo").on(grid).values


def _kind_of(path: Path) -> Kind:
    with open_image(path) as image:
        if not image.is_picture:
            return "values"
        if image.format == "JPEG" or image.has_other_colours:
            return "photo"
        return kind_of_picture(np.ma.getdata(image.stored()), image.palette is not None)


def _width_needed(options: Options, coverage: Coverage) -> int | None:
    """Twice the grid's, which leaves the averaging to `resample`."""
    if options.needed is None or options.source:
        return None
    return math.ceil(4 * math.pi * coverage.width / min(options.needed.spacing))


def _photo(stored: NDArray[Any]) -> NDArray[Any]:
    """From 0 to 1, and missing where it is fully transparent."""
    require(4 * stored.size, "reading it", "shrink it")
    has_alpha = stored.shape[2] in (2, 4)
    values = stored[..., : stored.shape[2] - has_alpha].astype(np.float32)
    if stored.dtype.kind == "f":
        values = as_floats(values)
    else:
        values /= np.iinfo(stored.dtype).max
    if has_alpha:
        values[stored[..., -1] == 0] = np.nan
    return values.transpose(2, 0, 1)


def _values(stored: NDArray[Any], image: ImageFile, missing: tuple[float, ...] | None) -> NDArray[Any]:
    is_grey = image.is_picture and _is_grey(stored)
    if image.palette or (not is_grey and image.bits <= 8 and image.format != "TIFF"):
        raise InputError(
            "is in colour, so it shows values but does not hold them; save them as 16-bit grey"
        )
    bands = stored[..., :1] if is_grey else stored
    if missing is None:
        missing = MISSING_DEPTH if _is_depth(bands) else ()
    values = as_floats(bands, missing)
    if is_grey and stored.shape[2] in (2, 4):
        values[np.ma.getdata(stored)[..., -1] == 0] = np.nan
    return values.transpose(2, 0, 1)


def _is_depth(bands: NDArray[Any]) -> bool:
    """Whether it is saved as depth is, and has no mark of its own for what is missing."""
    if bands.shape[2] > 1 or np.ma.isMaskedArray(bands):
        return False
    return bands.dtype == np.uint16 or (bands.dtype.kind == "f" and not (bands < 0).any())


def _is_grey(stored: NDArray[Any]) -> bool:
    """Editors save grey as three equal colours."""
    return stored.shape[2] < 3 or (
        stored.dtype.kind == "u" and all((stored[..., 0] == stored[..., band]).all() for band in (1, 2))
    )


def _labels(stored: NDArray[Any], image: ImageFile) -> tuple[NDArray[Any], Kind]:
    if not image.is_picture or stored.shape[2] > 4:
        raise InputError(
            f"has {stored.shape[2]} bands or pages, and a mask is one; save each class's index"
        )
    if stored.shape[2] < 3:
        labels = stored[None, ..., 0]
        if labels.dtype in (np.uint8, np.uint16):
            return np.ma.filled(labels, IGNORED), "labels"
        return as_labels(as_floats(labels)), "labels"
    if stored.dtype != np.uint8:
        raise InputError(f"is a mask of {image.bits}-bit colours; save it with 8 bits a channel")
    pixels = np.ma.getdata(stored)
    colours = pixels[..., 0].astype(np.int32)
    for band in (1, 2):
        colours <<= 8
        colours |= pixels[..., band]
    if pixels.shape[2] == 4:
        colours[pixels[..., 3] == 0] = -1
    if np.ma.is_masked(stored):
        colours[np.ma.getmaskarray(stored)[..., :3].all(axis=2)] = -1
    return colours[None], "colour labels"


def _on_source(values: NDArray[Any], grid: Grid) -> NDArray[Any]:
    """A cube's faces lie side by side."""
    size = (grid.side, 6 * grid.side) if isinstance(grid, Cubemap) else grid.shape
    if values.shape[1:] != size:
        raise InputError(f"is {values.shape[2]} × {values.shape[1]}, which is no image of {grid}")
    return np.stack(np.split(values, 6, axis=2), axis=1) if isinstance(grid, Cubemap) else values
