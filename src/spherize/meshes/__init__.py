"""Mesh to sphere."""

from spherize.meshes.interop import as_mesh, is_mesh
from spherize.meshes.mesh import Mesh
from spherize.meshes.projection import Projection

__all__ = ["Mesh", "Projection", "as_mesh", "is_mesh"]
