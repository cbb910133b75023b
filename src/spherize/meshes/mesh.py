"""A triangle mesh, and its place in the unit ball."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from spherize.errors import InputError, InputWarning
from spherize.grids.grid import Floats, Integers
from spherize.jit import kernel
from spherize.meshes.vectors import cross, dot, minus, point

MAX_FACES = 50_000_000
# A face whose edges meet at a smaller angle than this is a line, up to rounding.
MIN_SINE = 1e-10


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Mesh:
    """Float64 `vertices` (V, 3), and int64 `faces` (F, 3) that index them. z is up.

    Faces with a NaN or infinite vertex are dropped with a warning. Messages call the mesh `name`.
    """

    vertices: Floats
    faces: Integers
    name: str

    def __init__(self, vertices: ArrayLike, faces: ArrayLike, name: str = "mesh") -> None:
        points, corners = np.ascontiguousarray(vertices, dtype=np.float64), np.asarray(faces)
        if corners.size == 0:
            raise InputError(f"{name}: has no faces; a point cloud needs a surface first")
        if points.shape[1:] != (3,) or corners.shape[1:] != (3,) or corners.dtype.kind not in "iu":
            raise InputError(
                f"{name}: expected vertices (V, 3) and integer faces (F, 3), "
                f"got {points.shape} and {corners.dtype} {corners.shape}"
            )
        if len(corners) > MAX_FACES:
            raise InputError(f"{name}: has more than {MAX_FACES:,} faces; simplify it")
        if corners.min() < 0 or corners.max() >= len(points):
            raise InputError(f"{name}: a face refers to a vertex outside the {len(points)} it has")
        if not np.isfinite(points).all():
            usable = np.asarray(np.isfinite(points).all(axis=1))
            kept = usable[corners].all(axis=1)
            if not kept.any():
                raise InputError(f"{name}: every face has a NaN or infinite vertex")
            if dropped := len(kept) - kept.sum():
                message = f"{name}: dropped {dropped} of {len(kept)} faces for NaN or infinite vertices"
                warnings.warn(message, InputWarning, stacklevel=2)
            points, corners = points[usable], (np.cumsum(usable) - 1)[corners[kept]]
        object.__setattr__(self, "vertices", points)
        object.__setattr__(self, "faces", np.ascontiguousarray(corners, dtype=np.int64))
        object.__setattr__(self, "name", name)

    def __repr__(self) -> str:
        return f"Mesh({self.name!r}, {len(self.vertices)} vertices, {len(self.faces)} faces)"

    def transformed(self, matrix: ArrayLike) -> "Mesh":
        """The mesh with each vertex v at `matrix @ v`."""
        # einsum, since a threaded BLAS call would fight the threads that project other meshes
        return Mesh(np.einsum("vj,ij->vi", self.vertices, np.asarray(matrix)), self.faces, self.name)


def normalise(mesh: Mesh, radius: float = 1.0) -> tuple[Floats, Integers]:
    """Vertices centred on the surface's centroid, the farthest at `radius`, and the faces with area."""
    vertices, faces = _normalise(mesh.vertices, mesh.faces, radius)
    if len(faces) == 0:
        raise InputError(f"{mesh.name}: has no surface, since every face has zero area")
    return vertices, faces


@kernel
def _normalise(vertices: Floats, faces: Integers, radius: float) -> tuple[Floats, Integers]:
    kept = np.empty_like(faces)
    used = np.zeros(len(vertices), np.bool_)
    count, area, x, y, z = 0, 0.0, 0.0, 0.0, 0.0
    anchor = (0.0, 0.0, 0.0)
    for face in range(len(faces)):
        i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
        if min(i, j, k) < 0 or max(i, j, k) >= len(vertices):  # the arrays can be edited in place
            raise IndexError("a face refers to a vertex that the mesh does not have")
        a = point(vertices, i)
        ab, ac = minus(point(vertices, j), a), minus(point(vertices, k), a)
        normal = cross(ab, ac)
        square = dot(normal, normal)
        if not square > MIN_SINE**2 * dot(ab, ab) * dot(ac, ac):
            continue
        if count == 0:
            anchor = a  # summing offsets from a point on the surface keeps a far-off mesh exact
        weight, offset = np.sqrt(square), minus(a, anchor)
        area += weight
        x += weight * (3 * offset[0] + ab[0] + ac[0])
        y += weight * (3 * offset[1] + ab[1] + ac[1])
        z += weight * (3 * offset[2] + ab[2] + ac[2])
        used[i] = used[j] = used[k] = True
        kept[count, 0], kept[count, 1], kept[count, 2] = i, j, k
        count += 1

    centroid = (x / (3 * area), y / (3 * area), z / (3 * area))
    centred = np.zeros(vertices.size)
    farthest = 0.0
    for i in range(len(vertices)):
        if used[i]:
            p = minus(minus(point(vertices, i), anchor), centroid)
            centred[3 * i], centred[3 * i + 1], centred[3 * i + 2] = p
            farthest = max(farthest, dot(p, p))
    scale = radius / np.sqrt(farthest)
    for i in range(len(centred)):
        centred[i] *= scale
    return centred.reshape(-1, 3), kept[:count]
