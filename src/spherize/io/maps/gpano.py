"""A photo's coverage, from its GPano metadata (Photo Sphere XMP), its shape, or what the user states."""

import math
import re

import numpy as np

from spherize.errors import InputError
from spherize.io.maps.coverage import WHOLE, Coverage, parse_coverage, same_aspect
from spherize.io.maps.image_file import ImageFile

# XMP spells a property as an attribute or as an element.
_PROPERTY = re.compile(
    rb""":((?:FullPano|CroppedArea|Pose(?:Pitch|Roll)|Projection)\w+)\s*(?:=\s*["']|>)\s*([^"'<\s]{1,40})"""
)
_STEREO = {1.0: ("top-bottom", 0), 4.0: ("side-by-side", 1)}  # by aspect, with the axis that is shared
_STATE_IT = "state the degrees that it spans, as in --coverage 360x120"


def coverage_of(image: ImageFile, stated: str | None) -> Coverage:
    tags = {name.decode(): value.decode(errors="replace") for name, value in _PROPERTY.findall(image.xmp)}
    projection = tags.get("ProjectionType", "equirectangular").lower()
    if projection not in ("equirectangular", "cylindrical"):
        raise InputError(
            f"has the projection {projection!r} in its GPano metadata; export it as equirectangular"
        )
    is_cylindrical = projection == "cylindrical"
    area = _tagged_area(tags, (image.height, image.width), is_cylindrical)
    if isinstance(area, str):
        area = _untagged_area(image, stated, area, is_cylindrical)
    if is_cylindrical and area.height == 1:
        raise InputError(f"is cylindrical, so it cannot reach the poles; {_STATE_IT}")
    pitch, roll = (_number(tags, f"Pose{angle}Degrees", 0) for angle in ("Pitch", "Roll"))
    return area._replace(is_cylindrical=is_cylindrical, pitch=pitch, roll=roll)


def _number(tags: dict[str, str], name: str, default: float) -> float:
    try:
        if abs(number := float(tags.get(name, default))) < 1e9 or name not in tags:
            return number
    except ValueError:
        pass
    raise InputError(f"has {tags[name]!r} as its GPano {name}; correct that number")


def _tagged_area(tags: dict[str, str], size: tuple[int, int], is_cylindrical: bool) -> Coverage | str:
    """The area, or what is wrong with the tags. Only their ratios hold once a photo is resized."""
    across, down, full, left = (
        _number(tags, f"{name}Pixels", 0)
        for name in ("CroppedAreaImageWidth", "CroppedAreaImageHeight", "FullPanoWidth", "CroppedAreaLeft")
    )
    full_height = math.inf if is_cylindrical else _number(tags, "FullPanoHeightPixels", full // 2)
    if not (0 < across <= full and 0 < down <= full_height):
        return "its GPano metadata does not say where this cylinder lies" if is_cylindrical else ""
    if not same_aspect(size, (round(down), round(across))):
        return f"its GPano metadata says {across:.0f} × {down:.0f}"
    top = _number(tags, "CroppedAreaTopPixels", 0 if down == full_height else math.nan)
    if is_cylindrical and not math.isnan(top):  # its rows count down from the horizon
        upper, lower = (0.5 + math.atan(row * 2 * math.pi / full) / math.pi for row in (top, top + down))
        return Coverage(left / full, upper, across / full, lower - upper)
    if not -1 <= top <= full_height - down + 1:
        return "its GPano metadata has no CroppedAreaTopPixels that puts it on the sphere"
    return Coverage(left / full, top / full_height, across / full, down / full_height)


def _untagged_area(image: ImageFile, stated: str | None, fault: str, is_cylindrical: bool) -> Coverage:
    height, width = image.height, image.width
    area = parse_coverage(stated) if stated else None
    layout, axis = _STEREO.get(width / height, ("", 0))
    one_eye = f"crop it to its {'left' if axis else 'top'} half, which is one eye's"
    if layout and area in (None, WHOLE) and not is_cylindrical and _has_twin_halves(image, axis):
        raise InputError(f"is {width} × {height} with two like halves, so it is {layout} stereo; {one_eye}")
    if area:
        return area
    if not fault and abs(width - 2 * height) <= 1:
        return WHOLE
    cause = f"but {fault}" if fault else "which is not 2:1 and has no GPano metadata"
    if layout and not is_cylindrical:
        raise InputError(
            f"is {width} × {height}, {cause}; if it is {layout} stereo, {one_eye}, and if not, {_STATE_IT}"
        )
    raise InputError(f"is {width} × {height}, {cause}; {_STATE_IT}")


def _has_twin_halves(image: ImageFile, axis: int) -> bool:
    """Whether the halves differ far less than neighbouring parts of the picture do."""
    if min(image.height, image.width) < 16:
        return False
    pixels = image.colours(64) if image.format == "JPEG" else np.ma.getdata(image.stored())
    step = max(pixels.shape[1] // 512, 1)
    grey = np.nan_to_num(pixels[::step, ::step, 0].astype(np.float64))
    half = grey.shape[axis] // 2
    first, second = (grey.take(range(start, start + half), axis) for start in (0, half))
    shifted = np.roll(second, half // 2, axis)
    return bool(np.abs(first - second).mean() < 0.5 * np.abs(first - shifted).mean())
