"""Where a panorama's pixels lie on the sphere, and how its camera was tilted."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids import Equirect, Perspective
from spherize.grids.grid import Floats

_DEGREES = re.compile(r"(\d+\.?\d*)°?[x×](\d+\.?\d*)°?")


class Coverage(NamedTuple):
    """A rectangle in shares of the whole equirect map's width and height, and a pose in degrees.

    The rows of a cylindrical image are evenly spaced in the tangent of the latitude.
    """

    left: float = 0
    top: float = 0
    width: float = 1
    height: float = 1
    is_cylindrical: bool = False
    pitch: float = 0
    roll: float = 0

    @property
    def levelling(self) -> Floats | None:
        """The rotation that puts the zenith on +z: GPano's Rx(pitch) Ry(roll), with x right and y ahead."""
        if not (self.pitch or self.roll):
            return None
        level, pitched = (Perspective(1, 1, pitch=pitch).frames()[0] for pitch in (0, self.pitch))
        cos, sin = math.cos(math.radians(self.roll)), math.sin(math.radians(self.roll))
        return pitched.T @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ level

    def canvas(self, height: int, width: int) -> tuple[Equirect, slice, Any]:
        """The whole map of an image of that size, and the rows and columns that the image fills."""
        across = max(round(width / self.width), width)
        if self.is_cylindrical:
            grid = Equirect(max(across // 2, 1), across)
            first, last = (round(edge * grid.height) for edge in (self.top, self.top + self.height))
            height = max(last - first, 1)
        else:
            grid = Equirect(max(round(height / self.height), height), across)
        top = min(max(round(self.top * grid.height), 0), grid.height - height)
        columns = (round(self.left * grid.width) + np.arange(width)) % grid.width
        return grid, slice(top, top + height), columns

    def placed(self, values: NDArray[Any], fill: float) -> tuple[NDArray[Any], Equirect]:
        """An image (C, H, W) where it belongs in its camera's frame, amid `fill`."""
        if self[:4] == WHOLE[:4]:
            return values, Equirect(*values.shape[1:])
        grid, rows, columns = self.canvas(*values.shape[1:])
        if self.is_cylindrical:
            top, bottom = self._ends()
            heights = 1 / np.tan(grid.rings().colatitude[rows])
            values = _rows_at(values, (heights - top) / (bottom - top) * values.shape[1])
        whole = np.full((len(values), *grid.shape), fill, values.dtype)
        whole[:, rows, columns] = values
        return whole, grid

    def cut(self, whole: NDArray[Any], height: int, width: int) -> NDArray[Any]:
        """The image of that size in a map on its canvas: the inverse of `placed`."""
        grid, rows, columns = self.canvas(height, width)
        if not self.is_cylindrical:
            return whole[:, rows][:, :, columns]
        top, bottom = self._ends()
        heights = top + (np.arange(height) + 0.5) / height * (bottom - top)
        return _rows_at(whole[:, :, columns], np.arctan2(1, heights) / np.pi * grid.height)

    def _ends(self) -> Floats:
        """The heights of a cylinder's top and bottom, in radii."""
        return np.tan(np.pi * (0.5 - np.array([self.top, self.top + self.height])))


WHOLE = Coverage()


def _rows_at(values: NDArray[Any], places: Floats) -> NDArray[Any]:
    """Rows at `places`, where row i runs from i to i + 1. Labels and missing values are not blended."""
    places = (places - 0.5).clip(0, values.shape[1] - 1)
    nearest = values[:, np.rint(places).astype(int)]
    if values.dtype.kind != "f":
        return nearest
    above, below = (values[:, rounded(places).astype(int)] for rounded in (np.floor, np.ceil))
    blended = above + (below - above) * (places % 1).astype(values.dtype)[:, None]
    return np.where(np.isnan(blended), nearest, blended)


def parse_coverage(text: str) -> Coverage:
    """From degrees across and down, around the middle of the map.

    >>> parse_coverage("180x90")[:4]
    (0.25, 0.25, 0.5, 0.5)
    """
    degrees = _DEGREES.fullmatch(text.lower().replace(" ", ""))
    width, height = (float(degrees[1]) / 360, float(degrees[2]) / 180) if degrees else (0, 0)
    if not (0 < width <= 1 and 0 < height <= 1):
        raise InputError(f"a coverage is degrees across and down, up to 360x180; got {text!r}")
    return Coverage((1 - width) / 2, (1 - height) / 2, width, height)


def same_aspect(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether one (height, width) can be the other resized, give or take rounding."""
    (height, width), (big_height, big_width) = sorted((first, second))
    return abs(height * big_width - width * big_height) <= max(big_height, big_width)
