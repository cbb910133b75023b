"""Files, one format a module."""

from spherize.io.mesh_file import MeshFile, read_mesh

__all__ = ["MeshFile", "read_mesh"]
