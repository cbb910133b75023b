"""A triangle mesh, and its place in the unit ball."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from spherize.errors import InputError, InputWarning
from spherize.grids.grid import Floats, Integers
from spherize.jit import kernel
from spherize.meshes.vectors import dot, minus, normal_of, point, triangle

MAX_FACES = 50_000_000
# A face whose edges meet at a smaller angle than this is a line, up to rounding.
MIN_SINE = 1e-10
# Quarter turns that bring each axis to +z.
_TO_Z_UP = {"x": [[0, 0, -1], [0, 1, 0], [1, 0, 0]], "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]]}


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Mesh:
    """A surface of triangles, with z up.

    Faces with a NaN or infinite vertex are dropped, with an `InputWarning`.

    Args:
        vertices: The points (V, 3), which are kept as a float64 NumPy array.
        faces: The indices of each triangle's corners (F, 3), which are kept as int64.
        name: What messages call the mesh.

    Examples:
        >>> import spherize as sz
        >>> sz.Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]], "triangle")
        Mesh('triangle', 3 vertices, 1 faces)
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
        """The mesh with each vertex v at `matrix @ v`.

        Args:
            matrix: A 3×3 rotation, or any other linear map.

        Returns:
            A new mesh with the same faces.

        Examples:
            >>> import spherize as sz
            >>> triangle = sz.Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]])
            >>> triangle.transformed([[0, -1, 0], [1, 0, 0], [0, 0, 1]]).vertices[1].tolist()
            [0.0, 1.0, 0.0]
        """
        # einsum, since a threaded BLAS call would fight the threads that project other meshes
        return Mesh(np.einsum("vj,ij->vi", self.vertices, np.asarray(matrix)), self.faces, self.name)


def check_up(up: str | None) -> None:
    if up not in (None, "x", "y", "z"):
        raise InputError(f"the up axis is x, y or z, not {up!r}")


def with_z_up(mesh: Mesh, up: str | None) -> Mesh:
    check_up(up)
    return mesh.transformed(_TO_Z_UP[up]) if up in _TO_Z_UP else mesh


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
        a, b, c = triangle(vertices, faces, face)
        ab, ac, normal = minus(b, a), minus(c, a), normal_of((a, b, c))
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
