"""Other libraries' meshes as a `Mesh`. Whoever holds one has loaded its library, so none is imported."""

import sys
from typing import Any

import numpy as np

from spherize.errors import InputError
from spherize.meshes.mesh import Mesh


def is_mesh(x: object) -> bool:
    """Whether `as_mesh` takes it."""
    trimesh = sys.modules.get("trimesh")
    return isinstance(x, (Mesh, trimesh.Trimesh, trimesh.Scene) if trimesh else Mesh)


def as_mesh(x: Any) -> Mesh:
    """A `Mesh` as it is, or the triangles of a `trimesh.Trimesh` or a `trimesh.Scene`, where they lie."""
    if isinstance(x, Mesh):
        return x
    if not is_mesh(x):
        raise InputError(
            f"expected an sz.Mesh, a trimesh.Trimesh or a trimesh.Scene, got {type(x).__name__}; "
            "sz.Mesh(vertices, faces) makes one"
        )
    name = str(x.metadata.get("file_name") or "mesh")
    if isinstance(x, sys.modules["trimesh"].Trimesh):
        return Mesh(x.vertices, x.faces, name)
    vertices, faces, count = [np.empty((0, 3))], [np.empty((0, 3), np.int64)], 0
    for node in x.graph.nodes_geometry:
        pose, key = x.graph[node]
        if is_mesh(part := x.geometry[key]) and len(part.faces):  # and not lines or points
            vertices.append(np.einsum("vj,ij->vi", part.vertices, pose[:3, :3]) + pose[:3, 3])
            faces.append(part.faces + count)
            count += len(part.vertices)
    return Mesh(np.concatenate(vertices), np.concatenate(faces), name)
