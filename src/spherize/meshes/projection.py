"""The maps that a mesh makes on a grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spherize.errors import InputError
from spherize.grids import Grid, RingGrid
from spherize.grids.grid import Float32Array
from spherize.memory import require
from spherize.meshes.channels import box, depth, rays, shading, size
from spherize.meshes.mesh import Mesh
from spherize.plan_cache import Call


class Channels(NamedTuple):
    names: tuple[str, ...]
    compute: Callable[[Mesh, RingGrid], Float32Array]  # (channels, pixels), ring after ring
    scratch: int  # bytes a pixel besides the result, at their measured peak


CHANNELS = {
    "depth": Channels(("depth",), depth, 14),
    "rays": Channels(("length", "cos", "sin", "hull length", "hull cos", "hull sin"), rays, 114),
    "shading": Channels(("shading",), shading, 110),
    "box": Channels(("depth", "depth in the box", "height", "thickness"), box, 110),
    "size": Channels(("size",), size, 14),
}


@dataclass(frozen=True)
class Projection:
    """A grid and the kinds of channel to draw on it. Calling it gives a mesh's map, in NumPy."""

    grid: RingGrid
    kinds: tuple[str, ...]

    @classmethod
    def of(cls, grid: Grid, channels: str | Sequence[str]) -> Projection:
        if not isinstance(grid, RingGrid) or getattr(grid, "poles", False):
            raise InputError(f"expected a grid such as sz.Equirect(256) or sz.Healpix(5), got {grid!r}")
        names = channels.replace("+", ",").split(",") if isinstance(channels, str) else channels
        kinds = tuple(name.strip().lower() for name in names)
        if not kinds or not CHANNELS.keys() >= set(kinds):
            raise InputError(f"unknown channels {channels!r}: choose from {', '.join(CHANNELS)}")
        projection = cls(grid, kinds)
        pixel_bytes = max(CHANNELS[kind].scratch for kind in kinds) + 4 * len(projection.names)
        require(pixel_bytes * grid.size, f"projecting onto {grid}", "choose a coarser grid")
        return projection

    @property
    def names(self) -> list[str]:
        return [name for kind in self.kinds for name in CHANNELS[kind].names]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.names), *self.grid.shape

    def __call__(self, mesh: Mesh) -> Float32Array:
        with Call():
            made = {kind: CHANNELS[kind].compute(mesh, self.grid) for kind in self.kinds if kind != "box"}
            if "box" in self.kinds:
                made["box"] = box(mesh, self.grid, made.get("depth"))
            parts = [made[kind] for kind in self.kinds]
            rings = parts[0] if len(parts) == 1 else np.concatenate(parts)
            return np.asarray(self.grid.from_rings(rings), np.float32)
