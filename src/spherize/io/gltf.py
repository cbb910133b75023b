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
from spherize.io.text import without_bom

_TRIANGLE_FAN = 6
_MALFORMED = (
    AssertionError,
    AttributeError,
    LookupError,
    NameError,
    NotImplementedError,
    TypeError,
    ValueError,
)


def parse_gltf(data: bytes, buffers: dict[str, bytes]) -> tuple[Floats, Integers]:
    from trimesh import Trimesh, load_scene

    try:
        _refuse_unsupported(_header(data))
        kind = "glb" if _is_binary(data) else "gltf"
        scene = load_scene(BytesIO(without_bom(data)), kind, resolver=buffers, skip_materials=True)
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


def external_buffers(data: bytes, folder: Path) -> dict[str, bytes]:
    """The files that hold the geometry, by the names that the header gives them."""
    buffers = {}
    try:
        for uri in (buffer.get("uri", "data:") for buffer in _header(data).get("buffers", [])):
            if uri.startswith("data:"):
                continue
            name = Path(unquote(uri))
            if ":" in uri or name.is_absolute() or ".." in name.parts:
                raise InputError(f"refers to {uri!r}, outside its folder; export it as one .glb file")
            with naming(f"its buffer {name}"):
                buffers[uri] = (folder / name).read_bytes()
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
