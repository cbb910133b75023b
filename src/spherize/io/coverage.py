"""The part of the sphere that an equirect image shows: all of it, or what its GPano metadata says."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids import Equirect

# XMP spells a property as an attribute or as an element.
_PROPERTY = re.compile(rb""":((?:FullPano|CroppedArea)\w+)Pixels\s*(?:=\s*["']|>)\s*(-?\d{1,9})""")
_DEGREES = re.compile(r"(\d+\.?\d*)°?[x×](\d+\.?\d*)°?")


class Coverage(NamedTuple):
    """In shares of the whole equirect map's width and height."""

    left: float = 0
    top: float = 0
    width: float = 1
    height: float = 1

    def canvas(self, height: int, width: int) -> tuple[Equirect, slice, Any]:
        """The whole map of an image of that size, and the rows and columns that the image fills."""
        grid = Equirect(max(round(height / self.height), height), max(round(width / self.width), width))
        top = min(max(round(self.top * grid.height), 0), grid.height - height)
        columns = (round(self.left * grid.width) + np.arange(width)) % grid.width
        return grid, slice(top, top + height), columns

    def placed(self, values: NDArray[Any], fill: float) -> tuple[NDArray[Any], Equirect]:
        """An image (C, H, W) where it belongs, amid `fill`."""
        if self == WHOLE:
            return values, Equirect(*values.shape[1:])
        grid, rows, columns = self.canvas(*values.shape[1:])
        whole = np.full((len(values), *grid.shape), fill, values.dtype)
        whole[:, rows, columns] = values
        return whole, grid


WHOLE = Coverage()


def parse_coverage(text: str) -> Coverage:
    """From degrees across and down, around the middle of the map.

    >>> parse_coverage("180x90")
    Coverage(left=0.25, top=0.25, width=0.5, height=0.5)
    """
    degrees = _DEGREES.fullmatch(text.lower().replace(" ", ""))
    width, height = (float(degrees[1]) / 360, float(degrees[2]) / 180) if degrees else (0, 0)
    if not (0 < width <= 1 and 0 < height <= 1):
        raise InputError(f"a coverage is degrees across and down, up to 360x180; got {text!r}")
    return Coverage((1 - width) / 2, (1 - height) / 2, width, height)


def coverage_of(height: int, width: int, xmp: bytes, stated: str | None) -> Coverage:
    """GPano's numbers count pixels of the image as it was made, so only their ratios are used."""
    tags = {name.decode(): int(value) for name, value in _PROPERTY.findall(xmp)}
    across, down, full = (
        tags.get(k, 0) for k in ("CroppedAreaImageWidth", "CroppedAreaImageHeight", "FullPanoWidth")
    )
    full_height = tags.get("FullPanoHeight", full // 2)
    has_tags = 0 < across <= full and 0 < down <= full_height
    if has_tags and same_aspect((height, width), (down, across)):
        left, top = tags.get("CroppedAreaLeft", 0), tags.get("CroppedAreaTop", 0)
        return Coverage(left / full, top / full_height, across / full, down / full_height)
    if stated:
        return parse_coverage(stated)
    if not has_tags and abs(width - 2 * height) <= 1:
        return WHOLE
    cause = (
        f"its GPano metadata says {across} × {down}" if has_tags else "is not 2:1 and has no GPano metadata"
    )
    raise InputError(
        f"is {width} × {height}, {'but' if has_tags else 'which'} {cause}; "
        "state the degrees that it spans, as in --coverage 360x120"
    )


def same_aspect(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether one (height, width) can be the other resized, give or take rounding."""
    (height, width), (big_height, big_width) = sorted((first, second))
    return abs(height * big_width - width * big_height) <= max(big_height, big_width)
