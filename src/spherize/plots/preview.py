"""A mesh as a person would look at it."""

import numpy as np

from spherize.grids import Perspective
from spherize.grids.grid import Floats, Integers
from spherize.meshes.mesh import Mesh, normalise
from spherize.meshes.rasteriser import cast
from spherize.meshes.rays import Rays, scattered_rays
from spherize.meshes.vectors import normals_of
from spherize.plan_cache import cached

DISTANCE = 5.0
LIGHT = np.array([0.3, 0.6, 0.74])  # right, down and forward


def preview(mesh: Mesh, side: int = 192) -> Floats:
    """Greys from 0 to 1 on a white ground, from a corner and a little above: (side, side)."""
    vertices, faces = normalise(mesh)
    axes = Perspective(side, side, yaw=-60, pitch=-25).frames()[0] * [[-1], [1], [1]]  # from outside
    seen = np.einsum("vj,ij->vi", vertices, axes, order="C")
    seen[:, 2] += DISTANCE
    rays, order = _sight(side)
    normals = normals_of(seen[faces])
    lit = np.abs(np.einsum("fi,i->f", normals, LIGHT))  # not BLAS, whose threads would fight the callers'
    greys = 0.15 + 0.7 * lit / np.linalg.norm(normals, axis=1).clip(1e-300)
    picture = np.empty(side * side)
    picture[order] = np.append(greys, 1)[cast(seen, faces, rays).near_face]
    return picture.reshape(side, side)


@cached
def _sight(side: int) -> tuple[Rays, Integers]:
    down, right = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j].reshape(2, -1) / (DISTANCE - 0.1)
    return scattered_rays(right, down)
