"""The farthest hits on an equirect grid, whose columns are meridians.

Down a meridian, a ray is a multiple of (cos θ, sin θ, t) with t = cot φ. So each plane of a cone bounds
t from one side, and the rows that a triangle covers follow without a test of each ray in its box.
"""

import math

import numpy as np

from spherize.grids import Equirect
from spherize.grids.grid import Float32Array, Floats, Integers
from spherize.jit import bare_kernel, step
from spherize.meshes.cones import angles, cone, slack
from spherize.meshes.vectors import Vector
from spherize.plan_cache import cached
from spherize.simd import (
    DOUBLES,
    add_product,
    doubles,
    extremes,
    load,
    maximum,
    minimum,
    store,
    where_less,
)

BINS_PER_ROW = 16
# Past any row's t, and small enough to compute with.
FAR = 1e30
# Times this, a miss by any amount is infinite in float32, so a maximum with it discards the miss.
PENALTY = 1e100


def farthest_distances(vertices: Floats, faces: Integers, grid: Equirect) -> Float32Array:
    """The distance along each pixel's ray to its farthest hit, and 0 for a miss."""
    tables = _tables(grid)
    least = np.full((len(tables[0]) // DOUBLES, grid.height, DOUBLES), np.inf, np.float32)
    _rasterise(vertices, faces, angles(vertices), tables, grid.width, least)
    runs = np.reciprocal(least, out=least).view(f"V{least[0, 0].nbytes}")[..., 0]  # each moves as one item
    return np.ascontiguousarray(runs.T).view(np.float32)[:, : grid.width].ravel()


@cached
def _tables(grid: Equirect) -> tuple[Floats, Floats, Floats, Floats, Integers]:
    """cos θ and sin θ, in whole strips; t, which ends on −∞, and sin φ; and each bin's first row."""
    theta = (np.arange(-(-grid.width // DOUBLES) * DOUBLES) + 0.5) * grid.spacing[1]
    phi = grid.rings().colatitude
    t = 1 / np.tan(phi)
    row_at = np.searchsorted(-t / (1 + np.abs(t)), np.linspace(-1, 1, BINS_PER_ROW * grid.height + 1))
    return np.cos(theta), np.sin(theta), np.append(t, -np.inf), np.sin(phi), row_at


@bare_kernel
def _rasterise(
    vertices: Floats,
    faces: Integers,
    seen_at: tuple[Floats, Floats],
    tables: tuple[Floats, Floats, Floats, Floats, Integers],
    width: int,
    least: Float32Array,
) -> None:
    """Keep each ray's least inverse distance, in `least` (strips of columns, rows, columns)."""
    cosines, sines, slopes, radii, row_at = tables
    zero, strips = doubles(0.0), len(cosines) // DOUBLES
    for face in range(len(faces)):
        p, q, r, plane, low, high, west, east = cone(vertices, faces, face, seen_at)
        first, last = math.ceil(west * width - 0.5), math.floor(east * width - 0.5)
        if low > high or first > last:
            continue
        last = last if last < width else last - width + len(cosines)  # across the seam
        edges, box = (_bound(p), _bound(q), _bound(r)), (doubles(_slope(low)), doubles(_slope(high)))
        for strip in range(first // DOUBLES, min(last // DOUBLES + 1, first // DOUBLES + strips)):
            column = (strip - strips * (strip >= strips)) * DOUBLES
            x, y, (bottom, top) = load(zero, cosines, column), load(zero, sines, column), box
            for by_x, by_y, below, above in edges:
                limit = add_product(add_product(zero, x, by_x), y, by_y)
                lower, upper = (
                    add_product(doubles(below), limit, 1.0),
                    add_product(doubles(above), limit, 1.0),
                )
                bottom, top = maximum(bottom, lower), minimum(top, upper)
            start = extremes(where_less(top, bottom, -FAR, top))[1]
            stop = extremes(where_less(top, bottom, FAR, bottom))[0]
            level = add_product(add_product(zero, x, plane[0]), y, plane[1])
            row = np.uint64(row_at[np.uint64((1 - start / (1 + abs(start))) / 2 * (len(row_at) - 1))])
            while slopes[row] >= stop:
                t, at = slopes[row], np.int64(row) * DOUBLES + column * len(radii)
                inverse = add_product(doubles(plane[2] * t * radii[row]), level, radii[row])
                under = add_product(doubles(-t * PENALTY), bottom, PENALTY)
                over = add_product(doubles(t * PENALTY), top, -PENALTY)
                behind = add_product(doubles(FAR * FAR), inverse, -PENALTY)
                inverse = maximum(maximum(inverse, behind), maximum(under, over))
                store(minimum(inverse, load(zero, least, at)), least, at)
                row += np.uint64(1)


@step
def _bound(edge: Vector) -> tuple[float, float, float, float]:
    """The bound on t is these times cos θ and sin θ, plus the third if from below, or else the fourth."""
    margin = slack(edge)
    scale = -1 / math.copysign(max(abs(edge[2]), margin * 1e-12), edge[2])
    below, above = (margin * scale, FAR) if scale < 0 else (-FAR, margin * scale)
    return edge[0] * scale, edge[1] * scale, below, above


@step
def _slope(cosine: float) -> float:
    return cosine / math.sqrt(max(1 - cosine * cosine, 1 / FAR))
