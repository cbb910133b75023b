"""Polygons to triangles."""

import numpy as np

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers
from spherize.meshes.vectors import normals_of


def triangulate(vertices: Floats, corners: Integers, sizes: Integers) -> Integers:
    """Triangles (F, 3) that cover the polygons whose `sizes` vertex indices follow in `corners`."""
    if len(corners) and (corners.min() < 0 or corners.max() >= len(vertices)):
        raise InputError(f"a face refers to a vertex outside the {len(vertices)} that the file has")
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    starts = np.cumsum(sizes) - sizes
    triangles = [np.empty((0, 3), np.int64)]
    for size in np.unique(sizes[sizes >= 3]):
        polygons = corners[starts[sizes == size, None] + np.arange(size)]
        fans = polygons[:, [(0, i, i + 1) for i in range(1, size - 1)]]
        with np.errstate(invalid="ignore"):  # Mesh reports infinite vertices
            blades = normals_of(vertices[fans])
            normals = blades.sum(axis=1)
            # A fan covers its polygon exactly unless one of its blades folds back.
            folded = (np.einsum("pbx,px->pb", blades, normals) < 0).any(axis=1)
        triangles.append(fans[~folded].reshape(-1, 3))
        for polygon, normal in zip(polygons[folded], normals[folded], strict=True):
            triangles.append(polygon[_clip_ears(vertices[polygon], normal)])
    return np.concatenate(triangles)


def _clip_ears(outline: Floats, normal: Floats) -> Integers:
    from mapbox_earcut import triangulate_float64

    flat = np.ascontiguousarray(np.delete(outline, np.abs(normal).argmax(), axis=1))
    ears = triangulate_float64(flat, np.array([len(flat)], np.uint32))
    return np.asarray(ears, dtype=np.int64).reshape(-1, 3)
