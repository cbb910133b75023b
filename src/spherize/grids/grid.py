"""What every grid offers.

z is up. Colatitude φ runs from 0 at +z to π, and longitude θ from +x toward +y, so a direction is
(cos θ sin φ, sin θ sin φ, cos φ).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.memory import require

if TYPE_CHECKING:
    import torch

Floats = NDArray[np.float64]
Float32Array = NDArray[np.float32]
Integers = NDArray[np.int64]


class Rings(NamedTuple):
    """Pixels as rings of constant latitude, from north to south.

    Pixel i of a ring lies at θ = (i + phase) 2π / count.
    """

    colatitude: Floats
    counts: Integers
    phase: Floats


class Grid(ABC):
    """Where the pixels of a map lie on the sphere. A map on a grid is a tensor (..., *grid.shape).

    This is the base class of `Equirect`, `Healpix`, `Cubemap` and `Perspective`, for annotations and
    `isinstance`. Grids are values: they compare and hash by their arguments, and `str` gives the name that
    recipes and commands use.

    z is up. Colatitude φ runs from 0 at +z to π, and longitude θ from +x toward +y, so a direction is

        d = (cos θ sin φ, sin θ sin φ, cos φ)

    Examples:
        >>> import spherize as sz
        >>> grid = sz.Healpix(2)
        >>> isinstance(grid, sz.Grid), str(grid), grid.shape
        (True, 'healpix:2', (192,))
    """

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The trailing dimensions of a map on this grid."""

    @property
    def size(self) -> int:
        """The number of pixels."""
        return math.prod(self.shape)

    @property
    def spacing(self) -> tuple[float, float]:
        """The usual angle between rows of pixels and between columns, in radians."""
        return (math.sqrt(4 * math.pi / self.size),) * 2

    @abstractmethod
    def unit_vectors(self) -> Floats:
        """Each pixel's centre, as a (*shape, 3) NumPy array."""

    @abstractmethod
    def solid_angles(self) -> Floats:
        """Each pixel's area in steradians, as a NumPy array."""

    def directions(self, dtype: torch.dtype | None = None) -> torch.Tensor:
        """Each pixel's centre, as a unit vector.

        Args:
            dtype: The result's type, which is PyTorch's default unless given.

        Returns:
            A tensor (*shape, 3) of x, y and z.

        Examples:
            >>> import spherize as sz
            >>> sz.Equirect(4).directions().shape
            torch.Size([4, 8, 3])
        """
        return _tensor(self.unit_vectors(), dtype)

    def areas(self, dtype: torch.dtype | None = None) -> torch.Tensor:
        """Each pixel's area in steradians. On a grid that covers the sphere they sum to 4π.

        Args:
            dtype: The result's type, which is PyTorch's default unless given.

        Returns:
            A tensor of the grid's shape.

        Examples:
            >>> import spherize as sz
            >>> round(float(sz.Cubemap(4).areas().sum()), 3)
            12.566
        """
        self.require_memory(16, "the areas")
        return _tensor(self.solid_angles(), dtype)

    def require_memory(self, bytes_a_pixel: float, what: str) -> None:
        """Refuse to compute something for each pixel, if memory cannot hold it."""
        require(
            bytes_a_pixel * self.size, f"computing {what} of the pixels of {self}", "use a coarser grid"
        )


class RingGrid(Grid):
    """A grid whose pixels form rings of constant latitude."""

    @abstractmethod
    def rings(self) -> Rings:
        """The rings that the pixels form."""

    @abstractmethod
    def from_rings(self, values: NDArray[np.generic]) -> NDArray[np.generic]:
        """Arrange (..., size) values, given ring after ring, as a (..., *shape) map."""

    def ring_places(self) -> tuple[Integers, Integers]:
        """Each pixel's ring and its place in that ring, ring after ring."""
        self.require_memory(24, "the rings")
        count = self.rings().counts
        ring = np.repeat(np.arange(len(count)), count)
        return ring, np.arange(self.size) - (np.cumsum(count) - count)[ring]

    def ring_vectors(self) -> Floats:
        """Each pixel's centre, ring after ring: (size, 3)."""
        self.require_memory(80, "the directions")
        rings, (ring, place) = self.rings(), self.ring_places()
        theta = (place + rings.phase[ring]) * (2 * np.pi / rings.counts[ring])
        sine, cosine = np.sin(rings.colatitude)[ring], np.cos(rings.colatitude)[ring]
        return np.stack([np.cos(theta) * sine, np.sin(theta) * sine, cosine], axis=1)

    def unit_vectors(self) -> Floats:
        return np.ascontiguousarray(np.moveaxis(self.from_rings(self.ring_vectors().T), 0, -1), np.float64)


def checked_size(name: str, size: int, limit: int) -> int:
    if not isinstance(size, Integral) or not 1 <= size <= limit:
        raise InputError(f"{name} is a whole number from 1 to {limit}, not {size!r}")
    return int(size)


def _tensor(values: Floats, dtype: torch.dtype | None) -> torch.Tensor:
    import torch  # here, so that projecting files does not wait for torch to load

    return torch.tensor(values, dtype=dtype or torch.get_default_dtype())
