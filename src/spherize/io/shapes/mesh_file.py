"""A mesh file of any format."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from spherize.errors import InputError, naming
from spherize.grids.grid import Floats, Integers
from spherize.io.limits import HEADER_BYTES, check_mesh_header
from spherize.io.shapes.obj import parse_obj
from spherize.io.shapes.off import parse_off
from spherize.io.shapes.ply import parse_ply
from spherize.io.shapes.stl import parse_stl
from spherize.io.suffixes import GLTF_SUFFIXES, MESH_SUFFIXES
from spherize.meshes import Mesh, as_mesh
from spherize.meshes.mesh import check_up, with_z_up

_PARSERS: dict[str, Callable[[bytes], tuple[Floats, Integers]]] = {
    ".off": parse_off,
    ".obj": parse_obj,
    ".stl": parse_stl,
    ".ply": parse_ply,
}


@dataclass(frozen=True)
class MeshFile:
    """A file's bytes, read once, so that what is hashed is what is parsed."""

    path: Path
    data: bytes
    buffers: dict[str, bytes]
    up: str

    @classmethod
    def read(cls, path: Path, up: str | None = None) -> "MeshFile":
        check_up(up)
        suffix = path.suffix.lower()
        with naming(path), path.open("rb") as file:
            if suffix not in MESH_SUFFIXES:
                raise InputError(f"is not a mesh file; those end in {', '.join(MESH_SUFFIXES)}")
            if os.fstat(file.fileno()).st_size > HEADER_BYTES:  # a small one's parser is as quick to refuse
                check_mesh_header(file, suffix)
            if not (data := file.read()):
                raise InputError("is empty")
            if suffix in GLTF_SUFFIXES:
                from spherize.io.shapes.gltf import external_buffers

                return cls(path, data, external_buffers(data, path), up or "y")
        return cls(path, data, {}, up or "z")

    def digest(self) -> str:
        """A name for everything that decides the mesh."""
        digest = hashlib.sha256(f"{self.path.suffix.lower()} {self.up} ".encode())
        for part in (self.data, *self.buffers.values()):
            digest.update(part)
        return digest.hexdigest()

    def mesh(self) -> Mesh:
        with naming(self.path):
            vertices, faces = self._parse()
        return with_z_up(Mesh(vertices, faces, str(self.path)), self.up)

    def _parse(self) -> tuple[Floats, Integers]:
        if parse := _PARSERS.get(suffix := self.path.suffix.lower()):
            return parse(self.data)
        # Late, so that commands on other formats do not wait for glTF's schema to be built.
        from spherize.io.shapes.gltf import parse_gltf
        from spherize.io.shapes.step import parse_step

        return parse_gltf(self.data, self.buffers) if suffix in GLTF_SUFFIXES else parse_step(self.data)


def read_mesh(path: str | PathLike[str], up: str | None = None) -> Mesh:
    r"""Read a mesh file as triangles, with z up.

    Polygons are cut into triangles, and the parts of a scene are joined where they lie. Materials and
    textures are not read. A file that cannot be read raises an `InputError` that says why.

    Args:
        path: An OFF, OBJ, STL, PLY, glTF, GLB or STEP file of up to 50 million faces. STEP needs the `step`
            extra, and is read in millimetres.
        up: The file's upward axis, "x", "y" or "z". By default it is y for glTF, by that format's
            specification, and z otherwise.

    Returns:
        A `Mesh` with vertices (V, 3) and faces (F, 3).

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> import spherize as sz
        >>> with TemporaryDirectory() as folder:
        ...     with open(f"{folder}/square.obj", "w") as file:
        ...         print("v 0 0 0", "v 1 0 0", "v 1 1 0", "v 0 1 0", "f 1 2 3 4", sep="\n", file=file)
        ...     sz.read_mesh(file.name).faces.tolist()
        [[0, 1, 2], [0, 2, 3]]
    """
    return MeshFile.read(Path(path), up).mesh()


def mesh_from(item: Any, up: str | None = None) -> Mesh:
    """A file's mesh, or one that is in memory, with z up."""
    return read_mesh(item, up) if isinstance(item, str | PathLike) else with_z_up(as_mesh(item), up)
