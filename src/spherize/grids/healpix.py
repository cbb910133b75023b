"""The HEALPix grid (Górski et al., 2005): twelve square faces of n × n pixels of equal area.

Faces 0 to 3 meet at the north pole, 4 to 7 straddle the equator, and 8 to 11 meet at the south pole. In a
face, x grows to the north-east and y to the north-west. A NESTED index is the face, then the bits of y and
x in turn.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers, RingGrid, Rings
from spherize.memory import require
from spherize.plan_cache import cached

if TYPE_CHECKING:
    import torch

Maps = TypeVar("Maps", "torch.Tensor", NDArray[np.generic])

FACES = 12
MAX_LEVEL = 13
UNSEEN = -1.6375e30  # healpy's mark for a pixel without a value
# Finer maps are reordered in squares of this level, since a table of all their pixels is twice their size.
TABLE_LEVEL = 10
# (x, y) steps to the neighbours SW, W, NW, N, NE, E, SE and S.
_STEPS = np.array([(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])


@dataclass(frozen=True)
class Healpix(RingGrid):
    """The HEALPix grid of sky maps: twelve square faces, whose pixels all have the same area.

    A map is one row of pixels in NESTED order, where each run of four makes a pixel of the level above.

        pixels = 12 nside²,    nside = 2^level

    Args:
        level: log₂ of nside, from 0 to 13.

    Examples:
        >>> import spherize as sz
        >>> sz.Healpix(5).nside, sz.Healpix(5).shape
        (32, (12288,))
    """

    level: int

    def __post_init__(self) -> None:
        if not isinstance(self.level, Integral) or not 0 <= self.level <= MAX_LEVEL:
            raise InputError(
                f"a HEALPix level is a whole number from 0 to {MAX_LEVEL}, not {self.level!r}; "
                "it is log2 of nside, so nside 32 is level 5"
            )
        object.__setattr__(self, "level", int(self.level))

    @classmethod
    def of_length(cls, pixels: int) -> Healpix | None:
        """The grid of a map, from its length.

        Args:
            pixels: The number of pixels.

        Returns:
            The grid with that many, or None if there is none.

        Examples:
            >>> import spherize as sz
            >>> sz.Healpix.of_length(192), sz.Healpix.of_length(200)
            (Healpix(level=2), None)
        """
        return next((cls(level) for level in range(MAX_LEVEL + 1) if FACES << 2 * level == pixels), None)

    def __str__(self) -> str:
        return f"healpix:{self.level}"

    @property
    def nside(self) -> int:
        """The number of pixels along a face's side."""
        return 1 << self.level

    @property
    def shape(self) -> tuple[int]:
        """(12 · nside²,)"""
        return (FACES * self.nside**2,)

    def solid_angles(self) -> Floats:
        self.require_memory(8, "the areas")
        return np.full(self.shape, 4 * np.pi / self.size)

    def rings(self) -> Rings:
        n, ring = self.nside, np.arange(1, 4 * self.nside)
        quarter = np.minimum(n, np.minimum(ring, 4 * n - ring))
        from_pole = 2 * np.arcsin(quarter / (n * np.sqrt(6)))
        belt = np.arccos(np.clip((2 * n - ring) / (1.5 * n), -1, 1))
        colatitude = np.select([ring < n, ring > 3 * n], [from_pole, np.pi - from_pole], belt)
        return Rings(colatitude, 4 * quarter, np.where((quarter < n) | ((ring - n) % 2 == 0), 0.5, 0.0))

    def from_rings(self, values: NDArray[np.generic]) -> NDArray[np.generic]:
        return self.to_nested(values)

    def to_nested(self, maps: Maps) -> Maps:
        """Reorder maps from RING, which is healpy's default, to NESTED, which spherize uses.

        Args:
            maps: A tensor or a NumPy array (..., pixels) in RING order.

        Returns:
            A copy of the same shape and type, in NESTED order.

        Examples:
            >>> import torch
            >>> import spherize as sz
            >>> sz.Healpix(1).to_nested(torch.arange(48))[:4].tolist()
            [13, 5, 4, 0]
        """
        self._check(maps)
        if self.level <= TABLE_LEVEL:
            return _taken(maps, _ring_indices(self))
        nested = _empty_like(maps)
        for own, ring in _ring_blocks(self):
            nested[..., own] = maps[..., ring]  # `take` would copy all of a strided array each time
        return nested

    def to_ring(self, maps: Maps) -> Maps:
        """Reorder maps from NESTED, which spherize uses, to RING, which is healpy's default.

        Args:
            maps: A tensor or a NumPy array (..., pixels) in NESTED order, or a `Map`.

        Returns:
            A copy of the same shape and type, in RING order. A `Map` gives an array.

        Examples:
            >>> import torch
            >>> import spherize as sz
            >>> sz.Healpix(1).to_ring(torch.arange(48))[:4].tolist()
            [3, 7, 11, 15]
        """
        if getattr(maps, "grid", None) == self:
            maps = cast(Any, maps).values
        self._check(maps)
        if self.level <= TABLE_LEVEL:
            order = np.empty(self.size, np.int64)
            order[_ring_indices(self)] = np.arange(self.size)
            return _taken(maps, order)
        in_rings = _empty_like(maps)
        for own, ring in _ring_blocks(self):
            in_rings[..., ring] = maps[..., own]
        return in_rings

    def _check(self, maps: Maps) -> None:
        if getattr(maps, "grid", None) == self:
            raise InputError("a Map is in NESTED order already; sz.read_map takes a file's as order='ring'")
        if tuple(maps.shape[-1:]) != self.shape:
            raise InputError(f"a map on {self} is (..., {self.size}), got {tuple(maps.shape)}")
        if self.level > TABLE_LEVEL and (isinstance(maps, np.ndarray) or maps.is_cpu):
            self.require_memory(maps.nbytes / self.size, "another order")

    def neighbours(self) -> torch.Tensor:
        """Each pixel's neighbours, in the order SW, W, NW, N, NE, E, SE and S.

        Returns:
            NESTED indices (pixels, 8). Where only three faces meet, a pixel lacks one, which is −1.

        Examples:
            >>> import spherize as sz
            >>> int((sz.Healpix(2).neighbours() < 0).sum())
            24
        """
        import torch  # here, so that projecting files does not wait for torch to load

        self.require_memory(900, "the neighbours")
        face, x, y = (values[:, None] for values in self.coordinates())
        face, x, y = self.across_edges(face, x + _STEPS[:, 0], y + _STEPS[:, 1])
        return torch.from_numpy(np.where(face < 0, -1, self.nested_index(face, x, y)))

    def coordinates(self) -> tuple[Integers, Integers, Integers]:
        """Each pixel's face, x and y."""
        self.require_memory(48, "the coordinates")  # with the indices that are made of them
        x, y = self.face_coordinates()
        return np.repeat(np.arange(FACES), len(x)), np.tile(x, FACES), np.tile(y, FACES)

    def face_coordinates(self) -> tuple[Integers, Integers]:
        """x and y for the pixels of one face."""
        x = y = np.zeros(1, np.int64)
        for side in 1 << np.arange(self.level):
            x, y = np.concatenate([x, x + side] * 2), np.concatenate([y, y, y + side, y + side])
        return x, y

    def nested_index(self, face: Integers, x: Integers, y: Integers) -> Integers:
        """The pixel at x and y in a face."""
        spread = np.zeros(self.nside, np.int64)
        for bit in range(self.level):
            spread |= (np.arange(self.nside) >> bit & 1) << 2 * bit
        return face * self.nside**2 + 2 * spread[y] + spread[x]

    def across_edges(self, face: Integers, x: Integers, y: Integers) -> tuple[Integers, Integers, Integers]:
        """The true face, x and y of places given past a face's edges.

        The face is −1 past the eight adjacent faces, and at a corner where only three faces meet.
        """
        n, places = self.nside, np.broadcast(face, x, y).size
        require(100 * places, f"joining the faces of {self}", "use a coarser grid")
        (step_x, x), (step_y, y) = np.divmod(x, n), np.divmod(y, n)
        row = face // 4
        new_row, eighths = row - step_x - step_y, _eighths(face) + step_x - step_y
        polar, over = row != 1, (new_row < 0) | (new_row > 2)
        # Around a pole, each face is the one before it given a quarter turn.
        turns = np.where(polar & over, np.where(step_x == step_y, 2, step_x - step_y), 0)
        clockwise = np.where(row == 0, turns, -turns) % 4
        far_x, far_y = n - 1 - x, n - 1 - y
        x, y = np.choose(clockwise, [x, y, far_x, far_y]), np.choose(clockwise, [y, far_x, far_y, x])
        found = np.where(over, 4 * row + (face + turns) % 4, 4 * new_row + eighths % 8 // 2)
        no_corner = np.where(polar, step_x * step_y == -1, step_x * step_y == 1)
        return np.where(no_corner | (np.abs(step_x) > 1) | (np.abs(step_y) > 1), -1, found), x, y


def base_faces(directions: Floats) -> Integers:
    """The face that holds each unit vector (..., 3)."""
    z = directions[..., 2]
    # The nudge puts a direction on a boundary in the same face on every machine.
    quarters = np.arctan2(directions[..., 1], directions[..., 0]) / (np.pi / 2) + 1e-9
    rising, falling = (np.floor(quarters + 0.5 + slope * z).astype(np.int64) for slope in (-0.75, 0.75))
    polar = np.floor(quarters).astype(np.int64) % 4 + 8 * (z < 0)
    return np.where(rising == falling, 4 + rising % 4, polar)


def _eighths(face: Integers | int) -> Integers:
    """The longitude of a face's centre, in eighths of a turn."""
    return np.asarray(2 * (face % 4) + (face // 4 != 1))


@cached
def _ring_indices(grid: Healpix) -> Integers:
    """The RING index of each NESTED pixel."""
    indices = np.empty(grid.size, np.int64)
    for own, ring in _ring_blocks(grid):
        indices[own] = ring
    return indices


def _ring_blocks(grid: Healpix) -> Iterator[tuple[slice, Integers]]:
    """Stretches of NESTED pixels, each a square in a face, with their RING indices."""
    square, count = Healpix(min(grid.level, TABLE_LEVEL)), grid.rings().counts
    (x, y), starts = square.face_coordinates(), np.cumsum(count) - count
    squares = zip(*Healpix(grid.level - square.level).coordinates(), strict=True)
    for number, (face, column, row) in enumerate(squares):
        ring = (face // 4 + 2) * grid.nside - (column + row) * square.nside - 2 - x - y
        east = (column - row) * square.nside + x - y
        place = (_eighths(face) * (count[ring] // 4) + east) // 2 % count[ring]
        yield slice(number * len(x), (number + 1) * len(x)), starts[ring] + place


def _taken(maps: Maps, order: Integers) -> Maps:
    return maps.take(order, axis=-1) if isinstance(maps, np.ndarray) else maps[..., order]


def _empty_like(maps: Any) -> Any:
    return np.empty_like(maps, order="C") if isinstance(maps, np.ndarray) else maps.new_empty(maps.shape)
