"""Three-vectors as tuples, which Numba keeps in registers where it would allocate an array."""

import numpy as np

from spherize.grids.grid import Floats, Integers
from spherize.jit import kernel

Vector = tuple[float, float, float]


@kernel
def point(points: Floats, index: int) -> Vector:
    return points[index, 0], points[index, 1], points[index, 2]


@kernel
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def times(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def triangle(vertices: Floats, faces: Integers, face: int) -> tuple[Vector, Vector, Vector]:
    return point(vertices, faces[face, 0]), point(vertices, faces[face, 1]), point(vertices, faces[face, 2])


@kernel
def normal_of(corners: tuple[Vector, Vector, Vector]) -> Vector:
    """Its length is twice the triangle's area."""
    a, b, c = corners
    return cross(minus(b, a), minus(c, a))


def normals_of(corners: Floats) -> Floats:
    """The same outside a kernel, for many triangles (..., 3 corners, 3)."""
    a, b, c = np.moveaxis(corners, -2, 0)
    return np.cross(b - a, c - a)
