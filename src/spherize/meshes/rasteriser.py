"""Where rays that share one origin meet a mesh.

With one origin no tree is needed: each triangle's cone bounds the bands and longitudes that it can cover.
The loop over the rays there needs no division, and vectorises.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spherize.grids.grid import Float32Array, Floats, Integers
from spherize.jit import bare_kernel, kernel
from spherize.meshes.cones import EDGE_ON, EDGE_TOLERANCE, angles, cone, slack
from spherize.meshes.rays import Rays
from spherize.meshes.vectors import cross, dot, normal_of, triangle

LANES = 8

Faces = NDArray[np.int32]


class Hits(NamedTuple):
    """For each ray, the distances to its nearest and farthest hits (0 for a miss) and their faces."""

    near: Float32Array
    near_face: Faces
    far: Float32Array
    far_face: Faces


def farthest_distances(vertices: Floats, faces: Integers, rays: Rays) -> Float32Array:
    """The distance along each ray to its farthest hit, and 0 for a miss."""
    least = np.full(rays.start[-1], np.inf, np.float32)
    _rasterise(vertices, faces, angles(vertices), rays, rays.cells, least, None)
    return np.reciprocal(least, out=least)


def cast(vertices: Floats, faces: Integers, rays: Rays) -> Hits:
    """Both ends of each ray's hits, in lengths of the ray. A miss has the face −1."""
    least, greatest = np.full(rays.start[-1], np.inf, np.float32), np.zeros(rays.start[-1], np.float32)
    far_face, near_face = np.full((2, rays.start[-1]), -1, np.int32)
    _rasterise(vertices, faces, angles(vertices), rays, rays.cells, least, (far_face, greatest, near_face))
    return Hits(
        np.reciprocal(greatest, out=greatest, where=near_face >= 0),
        near_face,
        np.reciprocal(least),
        far_face,
    )


@kernel
def face_at_origin(vertices: Floats, faces: Integers) -> int:
    """A face that holds the origin, or −1. Every ray meets it there, though `cast` sees it edge-on."""
    for face in range(len(faces)):
        a, b, c = triangle(vertices, faces, face)
        normal = normal_of((a, b, c))
        square = dot(normal, normal)
        if square > 0 and dot(a, normal) ** 2 <= EDGE_ON**2 * square:
            inside = min(dot(cross(b, c), normal), dot(cross(c, a), normal), dot(cross(a, b), normal))
            if inside >= -EDGE_TOLERANCE * square:
                return face
    return -1


@bare_kernel
def _rasterise(
    vertices: Floats,
    faces: Integers,
    seen_at: tuple[Floats, Floats],
    rays: Rays,
    cells: Integers | None,
    least: Float32Array,
    more: tuple[Faces, Float32Array, Faces] | None,
) -> None:
    """Keep each ray's least inverse distance; with `more`, also its face, the greatest and its face.

    Numba compiles a version for each mix of `None` arguments, without the code that those switch off.
    """
    top, bottom, band_at, count, phase, start, table, scale, z, u, v, _ = rays
    for face in range(len(faces)):
        p, q, r, plane, low, high, west, east = cone(vertices, faces, face, seen_at)
        if low > high:
            continue
        slack_p, slack_q, slack_r = slack(p), slack(q), slack(r)
        for band in range(band_at[int(max(0.0, 1 - high) / 2 * (len(band_at) - 1))], len(top)):
            if top[band] < low:
                break
            if bottom[band] > high:
                continue
            n = count[band]
            spread = 0.0 if cells is None else 0.5
            first = math.ceil(west * n - phase[band] - spread)
            length = min(n, math.floor(east * n - phase[band] + spread) + 1 - first)
            first += n * (first < 0) - n * (first >= n)
            s, h = scale[band], z[band]
            pu, pv, p0 = p[0] * s, p[1] * s, -p[2] * h - slack_p
            qu, qv, q0 = q[0] * s, q[1] * s, -q[2] * h - slack_q
            ru, rv, r0 = r[0] * s, r[1] * s, -r[2] * h - slack_r
            wu, wv, w0 = plane[0] * s, plane[1] * s, plane[2] * h
            while length > 0:  # twice where the triangle crosses the seam
                run = min(length, n - first)
                begin, end = first, first + run
                if cells is not None:
                    begin, end = cells[band * n + begin] - start[band], cells[band * n + end] - start[band]
                begin, end = _whole_vectors(begin, end, start[band + 1] - start[band])
                # Unsigned indices spare Numba the test for negative ones, which stops vectorisation.
                source, target = np.uint64(table[band] + begin), np.uint64(start[band] + begin)
                for step in range(np.uint64(end - begin)):
                    x, y, ray = u[source + step], v[source + step], target + step
                    inverse = np.float32(wu * x + wv * y + w0)
                    hit = (pu * x + pv * y >= p0) & (qu * x + qv * y >= q0) & (ru * x + rv * y >= r0)
                    hit &= inverse > 0
                    farther = hit & (inverse < least[ray])
                    least[ray] = inverse if farther else least[ray]
                    if more is not None:
                        far_face, greatest, near_face = more
                        nearer = hit & (inverse > greatest[ray])
                        greatest[ray] = inverse if nearer else greatest[ray]
                        far_face[ray] = face if farther else far_face[ray]
                        near_face[ray] = face if nearer else near_face[ray]
                first, length = 0, length - run


@kernel
def _whole_vectors(begin: int, end: int, rays: int) -> tuple[int, int]:
    """Widen a run within its band's `rays`: testing a few more is cheaper than a scalar remainder."""
    length = end - begin
    if length > 2:
        length = min(rays, (length + LANES - 1) & -LANES)
    begin = min(begin, rays - length)
    return begin, begin + length
