"""Maps as images, in a type that keeps their values."""

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from spherize.errors import InputError
from spherize.grids import Healpix
from spherize.io.maps.map import MISSING_DEPTH, SOFTWARE, Map
from spherize.memory import require

_FORMATS = {
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".png": "PNG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
}
_ROUNDING = 0.01  # the share by which a map of integers may change when it is rounded to them again


def write_image(file: BinaryIO, suffix: str, map: Map) -> None:
    if isinstance(map.grid, Healpix):
        raise InputError("an image cannot hold a HEALPix map; write .fits or .npy, or draw it with `show`")
    require(5 * map.values.nbytes, "writing it as an image", "write .npy, or use a coarser grid")
    values = np.concatenate(list(map.values.swapaxes(0, 1)), axis=2) if map.values.ndim == 4 else map.values
    name, values = _FORMATS[suffix], values.transpose(1, 2, 0)
    if name == "JPEG" and map.kind != "photo":
        raise InputError(f"JPEG would change these values; write .png, .tiff or .npy{_if_photo(map)}")
    pixels = {"photo": _photo, "values": _values}.get(map.kind, _labels)(values, map, name)
    has_alpha = map.kind != "values" and pixels.shape[2] > values.shape[2]
    is_8_bit = pixels.dtype == np.uint8 and (pixels.shape[2] in (1, 3) or has_alpha)
    if is_8_bit:
        _write_8_bits(file, name, pixels, map.palette if map.kind == "labels" else None)
    elif name == "TIFF":
        from spherize.io.maps.tiff import write_tiff

        write_tiff(file, pixels, has_alpha, np.nan if pixels.dtype.kind == "f" else None)
    elif name == "PNG" and pixels.dtype == np.uint16 and (pixels.shape[2] in (1, 3) or has_alpha):
        from imagecodecs import png_encode

        file.write(png_encode(np.ascontiguousarray(pixels)))
    else:
        way_out = f"write .tiff or .npy{_if_photo(map)}"
        raise InputError(f"{name} cannot keep these {values.shape[2]} channel(s); {way_out}")


def _if_photo(map: Map) -> str:
    if map.kind != "values" or len(map.values) != 3:
        return ""
    low, high = (extreme.reduce(map.values, axis=None) for extreme in (np.fmin, np.fmax))
    if low < 0 or high > 1:
        return f". They run from {low:.4g} to {high:.4g}, and a photo runs from 0 to 1"
    return ". If they are a photo, say so with --kind photo (in Python, kind=)"


def _write_8_bits(file: BinaryIO, name: str, pixels: NDArray[Any], palette: list[int] | None) -> None:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if palette and name != "WEBP":  # which has none, and would keep the colours and lose the indices
        image.putpalette((palette + [0] * 768)[:768])
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", SOFTWARE)
    options: dict[str, dict[str, Any]] = {
        "JPEG": {"quality": 95, "comment": SOFTWARE},
        "PNG": {"pnginfo": mark},
        "TIFF": {"software": SOFTWARE},
        "WEBP": {"lossless": True, "exact": True},
    }
    image.save(file, name, **options[name])


def _photo(values: NDArray[Any], map: Map, name: str) -> NDArray[Any]:
    """With alpha where pixels are missing, or as floats where the format or the range calls for them."""
    if values.shape[2] not in (1, 3):
        return values
    if map.dtype == "uint8" or name in ("JPEG", "WEBP"):
        dtype: np.dtype[Any] = np.dtype(np.uint8)
    elif map.dtype == "uint16" or (name == "PNG" and not (np.abs(values - 0.5) > 0.501).any()):
        dtype = np.dtype(np.uint16)
    else:
        return values
    absent = np.isnan(values).any(axis=2, keepdims=True)
    bands = [np.nan_to_num(values).clip(0, 1), *([~absent] if absent.any() and name != "JPEG" else [])]
    return np.rint(np.iinfo(dtype).max * np.concatenate(bands, axis=2)).astype(dtype)


def _labels(values: NDArray[Any], map: Map, name: str) -> NDArray[Any]:
    if map.kind == "colour labels":
        bands = [values >> 16, values >> 8, values, *([255 * (values >= 0)] if values.min() < 0 else [])]
        return np.concatenate(bands, axis=2).astype(np.uint8)
    smallest = np.uint16 if map.dtype == "uint16" and name != "WEBP" else np.uint8
    fits = values.min() >= 0 and values.max() <= 65535
    return values.astype(
        np.result_type(smallest, np.min_scalar_type(int(values.max()))) if fits else np.int32
    )


def _values(values: NDArray[Any], map: Map, name: str) -> NDArray[Any]:
    """In their file's integers if they can be read back from those, and else as floats."""
    floats = values.astype(np.result_type(values.dtype, np.float32), copy=False)
    if map.dtype not in ("uint8", "uint16"):
        return floats
    absent, known = np.isnan(floats), np.nan_to_num(floats)
    whole = np.rint(known).clip(0, np.iinfo(map.dtype).max)
    is_depth = map.dtype == "uint16" and values.shape[2] == 1
    is_marked_right = ((np.isin(whole, MISSING_DEPTH) if is_depth else False) == absent).all()
    is_near = np.abs(whole - known).sum() <= _ROUNDING * np.abs(known).sum()
    return whole.astype(map.dtype) if is_marked_right and is_near else floats
