"""Spherical MNIST: each digit lies on the equator, by stereographic projection, with zero around it."""

import math

import numpy as np
from numpy.typing import NDArray

from spherize.data.samples import Source
from spherize.grids import Grid, RingGrid
from spherize.grids.grid import Float32Array, Floats, Integers
from spherize.jit import kernel
from spherize.meshes.vectors import dot, point
from spherize.plan_cache import cached

# The angle from a digit's centre to the middle of its picture's edges.
HALF_ANGLE = math.radians(74)


class Digits(Source):
    keeps_rotation = True

    def __init__(self, split: str, images: NDArray[np.uint8], grid: RingGrid) -> None:
        self.split, self.images, self.grid = split, images, grid

    def name(self, item: int) -> str:
        return f"{self.split} digit {item}"

    def fingerprint(self, item: int) -> int:
        return 2 * int(item) + (self.split == "test")

    def draw(self, items: Integers, poses: Floats) -> Float32Array:
        return draw_digits(self.images[items], poses, self.grid)


def draw_digits(images: NDArray[np.uint8], poses: Floats, grid: Grid) -> Float32Array:
    """Maps (B, 1, *grid.shape), from 0 to 1. Unposed, a digit is upright and centred on −x."""
    maps = np.zeros((len(images), grid.size), np.float32)
    unposes = np.ascontiguousarray(np.linalg.inv(poses), np.float64)
    _draw(np.pad(images, ((0, 0), (1, 1), (1, 1))), unposes, _directions(grid), maps)
    return maps.reshape(len(images), 1, *grid.shape)


@cached
def _directions(grid: Grid) -> Floats:
    return grid.unit_vectors().reshape(-1, 3)


@kernel
def _draw(framed: NDArray[np.uint8], unposes: Floats, directions: Floats, maps: Float32Array) -> None:
    """Read each image bilinearly. It has a frame of zeros, so that no tap needs a test of its own."""
    height, width = framed.shape[1] - 2, framed.shape[2] - 2
    scale = 0.5 / math.tan(HALF_ANGLE / 2)
    for b in range(len(framed)):
        to_x, to_y, to_z = point(unposes[b], 0), point(unposes[b], 1), point(unposes[b], 2)
        for i in range(len(directions)):
            d = point(directions, i)
            x, y, z = dot(to_x, d), dot(to_y, d), dot(to_z, d)
            gap = math.sqrt(x * x + y * y + z * z) - x  # seen from +x, on the plane that touches −x
            zoom = scale / gap
            row, column = (0.5 - z * zoom) * height + 0.5, (0.5 - y * zoom) * width + 0.5
            if gap > 1e-6 and 0 <= row < height + 1 and 0 <= column < width + 1:
                r, c = int(row), int(column)
                down, right = row - r, column - c
                upper = framed[b, r, c] * (1 - right) + framed[b, r, c + 1] * right
                lower = framed[b, r + 1, c] * (1 - right) + framed[b, r + 1, c + 1] * right
                maps[b, i] = (upper * (1 - down) + lower * down) / 255
