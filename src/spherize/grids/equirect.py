"""The equirectangular grid: pixel (y, x) is centred at φ = (y + ½)π/H, θ = (x + ½)2π/W."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids.grid import Floats, RingGrid, Rings, checked_size

MAX_HEIGHT, MAX_WIDTH = 16_384, 32_768


@dataclass(frozen=True, init=False)
class Equirect(RingGrid):
    """The equirectangular grid of 360° photos and weather fields: rows of latitude, columns of longitude.

    The first row is at the north pole. With H rows and W columns, pixel (y, x) is centred at

        φ = (y + ½) π / H,    θ = (x + ½) 2π / W

    Args:
        height: The number of rows, up to 16,384.
        width: The number of columns, up to 32,768. By default the pixels are square at the equator.
        poles: Whether the first and last rows lie on the poles, and the first column on longitude 0, as in
            climate data. Then φ = y π / (H − 1) and θ = x 2π / W. Networks do not run on such a grid.

    Examples:
        >>> import spherize as sz
        >>> sz.Equirect(256).shape, sz.Equirect(721, poles=True).shape
        ((256, 512), (721, 1440))
    """

    height: int
    width: int
    poles: bool

    def __init__(self, height: int, width: int | None = None, *, poles: bool = False) -> None:
        height = checked_size("an equirect grid's height", height, MAX_HEIGHT)
        if poles and height < 2:
            raise InputError("a grid with a row on each pole has two rows or more")
        width = 2 * (height - poles) if width is None else width
        object.__setattr__(self, "height", height)
        object.__setattr__(self, "width", checked_size("an equirect grid's width", width, MAX_WIDTH))
        object.__setattr__(self, "poles", bool(poles))

    def __str__(self) -> str:
        is_usual = self.width == 2 * (self.height - self.poles)
        return f"equirect:{self.height}" + f"x{self.width}" * (not is_usual) + ",poles" * self.poles

    @property
    def shape(self) -> tuple[int, int]:
        """(height, width)"""
        return self.height, self.width

    @property
    def spacing(self) -> tuple[float, float]:
        return np.pi / (self.height - self.poles), 2 * np.pi / self.width

    @property
    def phase(self) -> float:
        """How far the first pixel's centre lies from φ = 0 and from θ = 0, in pixels."""
        return 0.0 if self.poles else 0.5

    def edges(self) -> tuple[Floats, Floats]:
        """φ between the rows and θ between the columns."""
        phi, theta = (
            (np.arange(n + 1) + self.phase - 0.5) * step
            for n, step in zip(self.shape, self.spacing, strict=True)
        )
        return phi.clip(0, np.pi), theta

    def rings(self) -> Rings:
        rows = self.height
        colatitudes = (np.arange(rows) + self.phase) * self.spacing[0]
        return Rings(colatitudes, np.full(rows, self.width), np.full(rows, self.phase))

    def from_rings(self, values: NDArray[np.generic]) -> NDArray[np.generic]:
        return values.reshape(*values.shape[:-1], *self.shape)

    def solid_angles(self) -> Floats:
        self.require_memory(8, "the areas")
        bands = -np.diff(np.cos(self.edges()[0]))
        return np.repeat(bands[:, None] * self.spacing[1], self.width, axis=1)


def row_colatitudes(height: int) -> Floats:
    """φ at the middle of each row. No row lies on a pole."""
    return (np.arange(height) + 0.5) * (np.pi / height)
