"""A triangle as seen from the origin.

A ray d meets (a, b, c) when d is on the inner side of the planes b×c, c×a and a×b.
"""

import math

import numpy as np

from spherize.grids.grid import Floats, Integers
from spherize.jit import kernel, step
from spherize.meshes.vectors import Vector, cross, dot, normal_of, point, times, triangle

# Symmetric shapes put edges exactly through poles and pixel centres. A ray this close to an edge, in
# radians, meets the faces on both sides of it.
EDGE_TOLERANCE = 1e-8
# Bounds are wider again, so that they never cut off a ray that the edge test would accept.
BOUNDS_MARGIN = 1e-6
# A face whose plane passes this close to the origin is seen edge-on.
EDGE_ON = 1e-6


@step
def cone(
    vertices: Floats, faces: Integers, face: int, seen_at: tuple[Floats, Floats]
) -> tuple[Vector, Vector, Vector, Vector, float, float, float, float]:
    """The three planes; the vector whose product with a ray is 1 / distance; and the ranges of cos φ and of
    longitude, from the vertices' `angles`. A face that is seen edge-on has an empty range of cos φ.
    """
    height, turns = seen_at
    i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
    a, b, c = triangle(vertices, faces, face)
    normal = normal_of((a, b, c))
    volume = dot(a, normal)
    if volume < 0:
        b, c, j, k = c, b, k, j
    p, q, r = cross(b, c), cross(c, a), cross(a, b)
    north = p[2] >= -slack(p) and q[2] >= -slack(q) and r[2] >= -slack(r)
    south = p[2] <= slack(p) and q[2] <= slack(q) and r[2] <= slack(r)
    high = 1.0 if north else max(height[i], height[j], height[k])
    low = -1.0 if south else min(height[i], height[j], height[k])
    low, high = _with_bulge(low, high, p, b, c)
    low, high = _with_bulge(low, high, q, c, a)
    low, high = _with_bulge(low, high, r, a, b)
    if not volume * volume > EDGE_ON**2 * dot(normal, normal):
        low, high = 1.0, -1.0
    west, east = (0.0, 2.0) if north or south else _longitudes(turns[i], turns[j], turns[k])
    return p, q, r, times(normal, 1 / volume), low - BOUNDS_MARGIN, high + BOUNDS_MARGIN, west, east


@kernel
def angles(vertices: Floats) -> tuple[Floats, Floats]:
    """Each vertex's cos φ, and its longitude in turns."""
    height, turns = np.empty(len(vertices)), np.empty(len(vertices))
    for i in range(len(vertices)):
        p = point(vertices, i)
        height[i] = p[2] / math.sqrt(dot(p, p))
        turns[i] = math.atan2(p[1], p[0]) / (2 * math.pi)
    return height, turns


@kernel
def slack(edge: Vector) -> float:
    return EDGE_TOLERANCE * (abs(edge[0]) + abs(edge[1]) + abs(edge[2]))


@kernel
def _with_bulge(low: float, high: float, edge: Vector, a: Vector, b: Vector) -> tuple[float, float]:
    """Widen a range of cos φ where the arc from a to b turns back between its ends."""
    rise_a, rise_b = edge[0] * a[1] - edge[1] * a[0], edge[0] * b[1] - edge[1] * b[0]
    if rise_a * rise_b >= 0:
        return low, high
    peak = math.sqrt((edge[0] ** 2 + edge[1] ** 2) / dot(edge, edge))
    return (low, max(high, peak)) if rise_a > 0 else (min(low, -peak), high)


@kernel
def _longitudes(a: float, b: float, c: float) -> tuple[float, float]:
    """The range, in turns from 0, of a triangle that holds no pole and so spans under half a turn."""
    to_b, to_c = b - a - np.rint(b - a), c - a - np.rint(c - a)
    west, east = a + min(0.0, to_b, to_c) - BOUNDS_MARGIN, a + max(0.0, to_b, to_c) + BOUNDS_MARGIN
    whole = np.floor(west)
    return west - whole, east - whole
