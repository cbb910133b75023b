"""glTF 2, as JSON or GLB. trimesh decodes it; this refuses what trimesh would silently get wrong."""

import json
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from spherize.errors import InputError, naming
from spherize.grids.grid import Floats, Integers
from spherize.io.declared import check_declared
from spherize.io.text import without_bom

_TRIANGLE_FAN = 6
_MALFORMED = (
    AssertionError,
    AttributeError,
    LookupError,
    NameError,
    ArithmeticError,
    RuntimeError,
    TypeError,
    ValueError,
)


def parse_gltf(data: bytes, buffers: dict[str, bytes]) -> tuple[Floats, Integers]:
    from trimesh import Trimesh, load_scene

    try:
        _refuse_unsupported(_header(data))
        kind = "glb" if _is_binary(data) else "gltf"
        scene = load_scene(BytesIO(without_bom(data)), kind, resolver=buffers, skip_materials=True)
        placed = (scene.geometry[scene.graph[node][1]] for node in scene.graph.nodes_geometry)
        check_declared(sum(len(part.faces) for part in placed if isinstance(part, Trimesh)))
        vertices, faces, count = [np.empty((0, 3))], [np.empty((0, 3), np.int64)], 0
        for node in scene.graph.nodes_geometry:
            matrix, name = scene.graph[node]
            part = scene.geometry[name]
            if isinstance(part, Trimesh) and len(part.faces):
                if part.faces.max() >= len(part.vertices):
                    raise InputError(f"a face of {name!r} refers to a vertex that it does not have")
                vertices.append(part.vertices @ matrix[:3, :3].T + matrix[:3, 3])
                faces.append(part.faces + count)
                count += len(part.vertices)
    except _MALFORMED as error:
        raise _refusal(error) from error
    return np.concatenate(vertices), np.concatenate(faces)


def external_buffers(data: bytes, path: Path) -> dict[str, bytes]:
    """The files that hold the geometry, by the names that the header gives them."""
    buffers = {}
    try:
        for uri in (buffer.get("uri", "data:") for buffer in _header(data).get("buffers", [])):
            if uri.startswith("data:"):
                continue
            name = Path(unquote(uri))
            # A file that is itself a link into a store of large files has its buffers there too.
            homes, target = (path.parent.resolve(), path.resolve().parent), (path.parent / name).resolve()
            if ":" in uri or ".." in name.parts or not any(map(target.is_relative_to, homes)):
                raise InputError(f"refers to {uri!r}, outside its folder; export it as one .glb file")
            with naming(f"its buffer {name}"):
                buffers[uri] = target.read_bytes()
    except _MALFORMED as error:
        raise _refusal(error) from error
    return buffers


def _is_binary(data: bytes) -> bool:
    return data.startswith(b"glTF")


def _header(data: bytes) -> Any:
    return json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")] if _is_binary(data) else data)


def _refusal(error: Exception) -> InputError:
    if isinstance(error, InputError):
        return InputError(str(error))
    return InputError(f"is not whole, valid glTF 2 ({type(error).__name__}: {error}); export it again")


def _refuse_unsupported(header: Any) -> None:
    check_declared(max((accessor["count"] for accessor in header.get("accessors", [])), default=0) // 3)
    if any("meshopt" in name for name in header.get("extensionsRequired", [])):
        raise InputError("is compressed with meshopt; export it without compression")
    for primitive in (part for mesh in header.get("meshes", []) for part in mesh["primitives"]):
        if "KHR_draco_mesh_compression" in primitive.get("extensions", {}) and not find_spec("DracoPy"):
            raise InputError("is compressed with Draco; run `pip install DracoPy` to read it")
        if primitive.get("mode") == _TRIANGLE_FAN:
            raise InputError("has triangle fans; export it as plain triangles")
        positions = header["accessors"][primitive["attributes"]["POSITION"]]
        if "sparse" in positions or positions.get("normalized"):
            raise InputError("has sparse or normalised positions; export it without those options")
