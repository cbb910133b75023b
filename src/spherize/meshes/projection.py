"""The maps that a mesh makes on a grid."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError, InputWarning
from spherize.grids import Grid
from spherize.grids.grid import Floats
from spherize.meshes.mesh import Mesh, normalise
from spherize.meshes.rasteriser import farthest_distances
from spherize.meshes.rays import grid_rays

if TYPE_CHECKING:
    import torch

Map = NDArray[np.float32]


def depth(mesh: Mesh, grid: Grid) -> Floats:
    """SWHDC, section IV-A: the farthest hit of the ray from the centre, and 0 for a miss."""
    distances = farthest_distances(*normalise(mesh), grid_rays(grid))
    if not distances.any():
        message = f"{mesh.name}: no ray from its centre meets it; it is flat, or too thin for {grid}"
        warnings.warn(message, InputWarning, stacklevel=2)
    return distances[None]


class Channels(NamedTuple):
    width: int
    compute: Callable[[Mesh, Grid], Floats]  # (width, pixels), ring after ring


CHANNELS = {"depth": Channels(1, depth)}


@dataclass(frozen=True)
class Projection:
    """A grid and the kinds of channel to draw on it. Calling it gives a mesh's map, in NumPy."""

    grid: Grid
    kinds: tuple[str, ...]

    @classmethod
    def of(cls, grid: Grid, channels: str | Sequence[str]) -> Projection:
        if not isinstance(grid, Grid):
            raise InputError(f"expected a grid such as sz.Equirect(256), got {grid!r}")
        names = channels.replace("+", ",").split(",") if isinstance(channels, str) else channels
        kinds = tuple(name.strip().lower() for name in names)
        if not kinds or not CHANNELS.keys() >= set(kinds):
            raise InputError(f"unknown channels {channels!r}: choose from {', '.join(CHANNELS)}")
        return cls(grid, kinds)

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(CHANNELS[kind].width for kind in self.kinds), *self.grid.shape

    def __call__(self, mesh: Mesh) -> Map:
        parts = [CHANNELS[kind].compute(mesh, self.grid) for kind in self.kinds]
        return np.asarray(self.grid.from_rings(np.concatenate(parts, dtype=np.float32)), np.float32)


def project(mesh: Mesh, grid: Grid, channels: str | Sequence[str] = "depth") -> torch.Tensor:
    """The float32 map (C, *grid.shape) of `mesh`, whatever its place, size and winding.

    >>> from spherize import Equirect
    >>> corners = [[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]
    >>> tetrahedron = Mesh(corners, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]])
    >>> x = project(tetrahedron, Equirect(64), "depth")
    >>> x.shape, round(float(x.min()), 3)
    (torch.Size([1, 64, 128]), 0.333)
    """
    import torch  # here, so that projecting files does not wait for torch to load

    if not isinstance(mesh, Mesh):
        raise InputError(f"expected a Mesh, got {type(mesh).__name__}; sz.read_mesh reads one")
    return torch.from_numpy(Projection.of(grid, channels)(mesh))
