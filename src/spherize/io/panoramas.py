"""Images as maps: photos, masks and depth."""

import math
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from spherize.errors import InputError
from spherize.grids import Cubemap, Grid, Healpix
from spherize.io.coverage import WHOLE, Coverage, coverage_of, same_aspect
from spherize.io.images import ImageFile, open_image
from spherize.io.maps import SOFTWARE, Kind, Map, Options, as_floats, distinct, missing_value

_FEW_LABELS = 64


def read_image(path: Path, kind: Kind | None, options: Options, like: Path | None) -> Map:
    kind = kind or _kind_of(path)
    with open_image(like or path) as photo:
        size = photo.height, photo.width
        coverage = WHOLE if options.source else coverage_of(*size, photo.xmp, options.coverage)
    with open_image(path) as image:
        if like and not same_aspect(size, (image.height, image.width)):
            raise InputError(
                f"is {image.width} × {image.height}, which is not the shape of its image {like.name}, "
                f"{size[1]} × {size[0]}"
            )
        if kind == "photo":
            stored = image.colours(_width_needed(options, coverage) or image.width)
            values = _photo(stored)
        elif image.image.format == "JPEG":
            raise InputError(
                "is a JPEG, whose compression has changed its values; save the original as PNG"
            )
        elif kind == "values":
            stored = image.stored()
            values = as_floats(_one_band(stored, image), options.missing)
        else:
            stored = image.stored()
            values, kind = _labels(stored)
        if options.source:
            values, grid = _on_source(values, options.source), options.source
        else:
            values, grid = coverage.placed(values, missing_value(kind))
        return Map(values, grid, kind, stored.dtype.name, image.palette, image_size=size, coverage=coverage)


def _kind_of(path: Path) -> Kind:
    """A mask has a palette, or few values that are small or lie in patches. Depth is deep and grey."""
    with open_image(path) as image:
        if image.image.format == "JPEG":
            return "photo"
        if image.image.mode in ("P", "1"):
            return "labels"
        if image.image.mode[0] in "IF":
            return "values"
        stored = image.stored()
    if stored.dtype != np.uint8:
        return "photo"
    labels, _ = _labels(stored[:: max(len(stored) // 256, 1)])
    found = distinct(labels)
    are_indices = 0 < found[found != 255].max(initial=0) < _FEW_LABELS
    in_patches = len(found) <= _FEW_LABELS and np.mean(labels[..., 1:] == labels[..., :-1]) > 0.8
    return "labels" if are_indices or in_patches else "photo"


def _width_needed(options: Options, coverage: Coverage) -> int | None:
    """Twice the grid's, which leaves the averaging to `resample`."""
    if options.needed is None or options.source:
        return None
    return math.ceil(4 * math.pi * coverage.width / min(options.needed.spacing))


def _photo(stored: NDArray[Any]) -> NDArray[Any]:
    """From 0 to 1, and missing where it is fully transparent."""
    has_alpha = stored.shape[2] in (2, 4)
    values = stored[..., : stored.shape[2] - has_alpha].astype(np.float32)
    if stored.dtype.kind != "f":
        values /= 255 if stored.dtype == np.uint8 else 65535
    if has_alpha:
        values[stored[..., -1] == 0] = np.nan
    return values.transpose(2, 0, 1)


def _one_band(stored: NDArray[Any], image: ImageFile) -> NDArray[Any]:
    if image.palette or not _is_grey(stored):
        raise InputError(
            "is in colour, so it shows values but does not hold them; save them as 16-bit grey"
        )
    return stored[None, ..., 0]


def _is_grey(stored: NDArray[Any]) -> bool:
    return stored.shape[2] < 3 or all((stored[..., 0] == stored[..., band]).all() for band in (1, 2))


def _labels(stored: NDArray[Any]) -> tuple[NDArray[Any], Kind]:
    if stored.shape[2] < 3:
        return stored[None, ..., 0], "labels"
    if stored.dtype != np.uint8:
        raise InputError("is a mask of 16-bit colours; save it with 8 bits a channel")
    colours = stored[..., 0].astype(np.int32)
    for band in (1, 2):
        colours <<= 8
        colours |= stored[..., band]
    if stored.shape[2] == 4:
        colours[stored[..., 3] == 0] = -1
    return colours[None], "colour labels"


def _on_source(values: NDArray[Any], grid: Grid) -> NDArray[Any]:
    """A cube's faces lie side by side."""
    size = (grid.side, 6 * grid.side) if isinstance(grid, Cubemap) else grid.shape
    if values.shape[1:] != size:
        raise InputError(f"is {values.shape[2]} × {values.shape[1]}, which is no image of {grid}")
    return np.stack(np.split(values, 6, axis=2), axis=1) if isinstance(grid, Cubemap) else values


def write_image(file: BinaryIO, suffix: str, map: Map) -> None:
    if isinstance(map.grid, Healpix):
        raise InputError("an image cannot hold a HEALPix map; write .fits or .npy, or draw it with `show`")
    values = np.concatenate(list(map.values.swapaxes(0, 1)), axis=2) if map.values.ndim == 4 else map.values
    name = Image.registered_extensions()[suffix]
    if name == "JPEG" and map.kind != "photo":
        raise InputError("JPEG would change these values; write .png, .tiff or .npy")
    stored = _stored(values.transpose(1, 2, 0), map, name)
    image = Image.fromarray(stored[..., 0] if stored.shape[2] == 1 else stored)
    if map.kind == "labels" and map.palette and stored.dtype == np.uint8:
        image.putpalette((map.palette + [0] * 768)[:768])
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", SOFTWARE)
    options: dict[str, dict[str, Any]] = {
        "JPEG": {"quality": 95, "comment": SOFTWARE},
        "PNG": {"pnginfo": mark},
        "TIFF": {"software": SOFTWARE},
        "WEBP": {"lossless": True, "exact": True},
    }
    image.save(file, name, **options[name])


def _stored(values: NDArray[Any], map: Map, name: str) -> NDArray[Any]:
    """Pixels (H, W, bands) in a type that the format of that name keeps."""
    if map.kind == "colour labels":
        bands = [values >> 16, values >> 8, values, *([255 * (values >= 0)] if values.min() < 0 else [])]
        return np.concatenate(bands, axis=2).astype(np.uint8)
    absent = np.isnan(values).any(axis=2, keepdims=True)
    if map.kind == "photo" and (map.dtype == "uint8" or name in ("JPEG", "WEBP")):
        bands = [np.nan_to_num(values).clip(0, 1), *([~absent] if absent.any() and name != "JPEG" else [])]
        return np.rint(255 * np.concatenate(bands, axis=2)).astype(np.uint8)
    if values.shape[2] == 1 and map.kind != "photo":
        if map.dtype == "uint8" or (map.dtype == "uint16" and name != "WEBP"):
            return np.rint(np.nan_to_num(values)).astype(map.dtype)
        if name == "TIFF":
            return values.astype(np.float32)
    way_out = ".tiff or .npy" if values.shape[2] == 1 else ".npy, or .jpg for a photo"
    raise InputError(f"{name} cannot keep {values.shape[2]} channel(s) of {map.dtype}; write {way_out}")
