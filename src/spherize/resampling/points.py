"""Points spread evenly over a grid's pixels.

Each function fills `points` (3, pixels · n²) with directions of any length, for the pixels from `start` on.
"""

import math

import numpy as np

from spherize.grids import Equirect, Grid, Healpix
from spherize.grids.grid import Floats
from spherize.grids.views import Views
from spherize.jit import kernel, step


def points_in(grid: Grid, start: int, stop: int, n: int) -> Floats:
    points = np.empty((3, (stop - start) * n * n))
    within = (np.arange(n) + 0.5) / n
    if isinstance(grid, Equirect):
        lines = np.arange(start // grid.width, (stop - 1) // grid.width + 1), np.arange(grid.width)
        phi, theta = (
            (i[:, None] + grid.phase - 0.5 + within) * d for i, d in zip(lines, grid.spacing, strict=True)
        )
        _on_equirect(np.sin(phi), np.cos(phi), np.cos(theta), np.sin(theta), start % grid.width, points)
    elif isinstance(grid, Healpix):
        _on_healpix(grid.level, within, start, points)
    elif isinstance(grid, Views):
        _on_views(grid.frames(), grid.shape[-2], grid.shape[-1], grid.step, within, start, points)
    return points


@kernel
def _on_equirect(sine: Floats, cosine: Floats, x: Floats, y: Floats, column: int, points: Floats) -> None:
    row, n = 0, x.shape[1]
    for at in range(0, points.shape[1], n * n):
        for i in range(n):
            for j in range(n):
                _put(
                    points,
                    at + i * n + j,
                    sine[row, i] * x[column, j],
                    sine[row, i] * y[column, j],
                    cosine[row, i],
                )
        row, column = (row + 1, 0) if column + 1 == len(x) else (row, column + 1)


@kernel
def _on_views(
    frames: Floats, height: int, width: int, side: float, within: Floats, start: int, points: Floats
) -> None:
    n, (row, column) = len(within), divmod(start, width)
    face, row = divmod(row, height)
    for at in range(0, points.shape[1], n * n):
        for i in range(n):
            for j in range(n):
                u, v = (column + within[j] - width / 2) * side, (row + within[i] - height / 2) * side
                x = u * frames[face, 0, 0] + v * frames[face, 1, 0] + frames[face, 2, 0]
                y = u * frames[face, 0, 1] + v * frames[face, 1, 1] + frames[face, 2, 1]
                z = u * frames[face, 0, 2] + v * frames[face, 1, 2] + frames[face, 2, 2]
                _put(points, at + i * n + j, x, y, z)
        row, column = (row + 1, 0) if column + 1 == width else (row, column + 1)
        face, row = (face + 1, 0) if row == height else (face, row)


@kernel
def _on_healpix(level: int, within: Floats, start: int, points: Floats) -> None:
    n, side = len(within), 1 << level
    for pixel in range(points.shape[1] // (n * n)):
        face, column, row = (start + pixel) >> 2 * level, 0, 0
        for bit in range(level):
            column |= ((start + pixel) >> 2 * bit & 1) << bit
            row |= ((start + pixel) >> 2 * bit + 1 & 1) << bit
        eighths = 2 * (face % 4) + (face // 4 != 1)
        for i in range(n):
            for j in range(n):
                x, y = (column + within[j]) / side, (row + within[i]) / side
                south = face // 4 + 2 - x - y  # from 0 at the north pole to 4 at the south one
                ring = min(south, 4 - south, 1.0)
                z = (2 - south) / 1.5 if ring == 1 else math.copysign(1 - ring * ring / 3, 2 - south)
                theta, sine = (eighths + (x - y) / ring) * (math.pi / 4), math.sqrt((1 - z) * (1 + z))
                _put(points, (pixel * n + i) * n + j, sine * math.cos(theta), sine * math.sin(theta), z)


@step
def _put(points: Floats, at: int, x: float, y: float, z: float) -> None:
    points[0, at], points[1, at], points[2, at] = x, y, z
