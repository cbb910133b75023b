"""The equirectangular grid: pixel (y, x) is centred at φ = (y + ½)π/H, θ = (x + ½)2π/W."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids.grid import Floats, Grid, Rings

MAX_HEIGHT, MAX_WIDTH = 16_384, 32_768


@dataclass(frozen=True, init=False)
class Equirect(Grid):
    """`height` rows of latitude by `width` columns of longitude, twice as many unless given.

    >>> Equirect(256).shape
    (256, 512)
    """

    height: int
    width: int

    def __init__(self, height: int, width: int | None = None) -> None:
        width = 2 * height if width is None else width
        for name, value, limit in (("height", height, MAX_HEIGHT), ("width", width, MAX_WIDTH)):
            if not isinstance(value, Integral) or not 1 <= value <= limit:
                raise InputError(
                    f"an equirect grid's {name} is a whole number from 1 to {limit}, not {value!r}"
                )
            object.__setattr__(self, name, int(value))

    def __str__(self) -> str:
        return f"equirect:{self.height}" + f"x{self.width}" * (self.width != 2 * self.height)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def rings(self) -> Rings:
        rows = self.height
        return Rings(row_colatitudes(rows), np.full(rows, self.width), np.full(rows, 0.5))

    def from_rings(self, values: NDArray[np.generic]) -> NDArray[np.generic]:
        return values.reshape(*values.shape[:-1], *self.shape)

    def solid_angles(self) -> Floats:
        bands = -np.diff(np.cos(np.linspace(0, np.pi, self.height + 1)))
        return np.repeat(bands[:, None] * (2 * np.pi / self.width), self.width, axis=1)


def row_colatitudes(height: int) -> Floats:
    """φ at the middle of each row. No row lies on a pole."""
    return (np.arange(height) + 0.5) * (np.pi / height)
