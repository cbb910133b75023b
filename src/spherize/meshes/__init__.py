"""Mesh to sphere."""

from spherize.meshes.mesh import Mesh
from spherize.meshes.projection import Projection, project

__all__ = ["Mesh", "Projection", "project"]
