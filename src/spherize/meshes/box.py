"""A mesh in its box, seen from the six sides. There a flat face has one value."""

import numpy as np

from spherize.grids import RingGrid
from spherize.grids.grid import Float32Array, Floats, Integers
from spherize.meshes.rasteriser import cast
from spherize.meshes.rays import Rays, scattered_rays
from spherize.plan_cache import cached

# The mesh ends just inside the cube, so that a pixel on an edge misses it from either side.
HALF_SIDE = 0.98


def side_views(centred: Floats, faces: Integers, grid: RingGrid) -> Float32Array:
    """Along parallel rays from the pixels' points on a cube: the first hit's height, and the thickness."""
    inside = centred * (HALF_SIDE / np.abs(centred).max())
    views = np.zeros((2, grid.size), np.float32)
    for axes, pixels, is_front, rays in _sides(grid):
        # A projective map keeps triangles flat, and makes parallel rays meet at the origin.
        across, up, along = (inside[:, axis] for axis in axes)
        hits = cast(np.stack([across, up, np.ones_like(up)], axis=1) / (along[:, None] + 2), faces, rays)
        hit = hits.far_face >= 0
        highest, lowest = 1 / hits.near[hit] - 2, 1 / hits.far[hit] - 2
        views[:, pixels[hit]] = 1.5 + np.where(is_front[hit], highest, -lowest), highest - lowest
    return views


@cached
def _sides(grid: RingGrid) -> list[tuple[Integers, Integers, Floats, Rays]]:
    """Opposite sides share a cast: its axes, its pixels, which of those are in front, and their rays."""
    directions, sides = grid.ring_vectors(), []
    on_cube = directions / np.abs(directions).max(axis=1, keepdims=True)
    for axis in range(3):
        axes, pixels = np.roll([1, 2, 0], -axis), np.flatnonzero(np.abs(directions).argmax(axis=1) == axis)
        if len(pixels):
            rays, order = scattered_rays(on_cube[pixels, axes[0]], on_cube[pixels, axes[1]])
            sides.append((axes, pixels[order], on_cube[pixels[order], axis] > 0, rays))
    return sides
