"""Files, one format a module."""

from spherize.io.mesh_file import MESH_SUFFIXES, MeshFile, read_mesh

__all__ = ["MESH_SUFFIXES", "MeshFile", "read_mesh"]
