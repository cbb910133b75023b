"""One pose for a shape, however its file holds it."""

from collections.abc import Callable

import numpy as np

from spherize.grids.grid import Floats, Integers
from spherize.jit import kernel
from spherize.meshes.mesh import Mesh, normalise
from spherize.meshes.vectors import dot, normal_of, point, triangle


def on_principal_axes(mesh: Mesh) -> Mesh:
    """Turned, and perhaps mirrored, onto its surface's principal axes.

    It is longest along x and shortest along z, and its longer tail on each axis is the positive one. The
    moments are integrals over the faces, so a surface's triangulation does not matter.
    """
    vertices, faces = normalise(mesh)
    axes = np.linalg.eigh(_moments(vertices, faces)[0])[1].T[::-1]
    skews = _moments(np.einsum("vj,ij->vi", vertices, axes, order="C"), faces)[1]
    return mesh.transformed(axes * np.where(skews < 0, -1, 1)[:, None])


def on_walls(mesh: Mesh) -> Mesh:
    mesh = Mesh(mesh.vertices, mesh.faces, mesh.name)  # checked again: its arrays can be edited in place
    return Mesh(turned_back(mesh.vertices, heading(mesh.vertices, mesh.faces)), mesh.faces, mesh.name)


ALIGNMENTS: dict[str | None, Callable[[Mesh], Mesh]] = {
    None: lambda mesh: mesh,
    "heading": on_walls,
    "axes": on_principal_axes,
}


@kernel
def heading(vertices: Floats, faces: Integers) -> float:
    """The angle about z, within 45°, from x and y to where the upright faces most nearly look."""
    total = 0j
    for face in range(len(faces)):
        normal = normal_of(triangle(vertices, faces, face))
        square = complex(normal[0], normal[1]) ** 2 / max(dot(normal, normal), 1e-300)
        total += square * square * np.sqrt(dot(normal, normal))  # four times its heading, by its area
    return float(np.angle(total) / 4)


@kernel
def turned_back(vertices: Floats, angle: float) -> Floats:
    """By that angle about z."""
    turned, cosine, sine = vertices.copy(), np.cos(angle), np.sin(angle)
    for i in range(len(vertices)):
        x, y, _ = point(vertices, i)
        turned[i, 0], turned[i, 1] = cosine * x + sine * y, cosine * y - sine * x
    return turned


@kernel
def _moments(vertices: Floats, faces: Integers) -> tuple[Floats, Floats]:
    """The second moments, and the third along each axis, each up to a positive factor."""
    second, third = np.zeros((3, 3)), np.zeros(3)
    for face in range(len(faces)):
        a, b, c = triangle(vertices, faces, face)
        normal = normal_of((a, b, c))
        area = np.sqrt(dot(normal, normal))
        total = a[0] + b[0] + c[0], a[1] + b[1] + c[1], a[2] + b[2] + c[2]
        for i in range(3):
            third[i] += area * (total[i] * (a[i] ** 2 + b[i] ** 2 + c[i] ** 2) + a[i] * b[i] * c[i])
            for j in range(3):
                second[i, j] += area * (a[i] * a[j] + b[i] * b[j] + c[i] * c[j] + total[i] * total[j])
    return second, third
