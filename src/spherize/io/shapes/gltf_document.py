"""The parts of a glTF 2 document that decide its geometry, and the arrays that its accessors describe."""

import json
from base64 import b64decode
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers

DRACO = "KHR_draco_mesh_compression"
TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = 4, 5, 6
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5124: "<i4", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}

Index = Annotated[int, msgspec.Meta(ge=0)]


class Object(msgspec.Struct, rename="camel", kw_only=True):
    extensions: dict[str, Any] = {}


class Buffer(Object):
    uri: str | None = None


class BufferView(Object):
    buffer: Index
    byte_length: Index
    byte_offset: Index = 0
    byte_stride: Index = 0


class Located(Object, kw_only=True):
    buffer_view: Index | None = None
    byte_offset: Index = 0
    component_type: int = 0


class Sparse(Object):
    count: Index
    indices: Located
    values: Located


class Accessor(Located):
    count: Index
    type: str
    normalized: bool = False
    sparse: Sparse | None = None


class Primitive(Object):
    attributes: dict[str, Index] = {}
    indices: Index | None = None
    mode: Annotated[int, msgspec.Meta(ge=0, le=TRIANGLE_FAN)] = TRIANGLES
    targets: list[dict[str, Index]] = []


class Mesh(Object):
    primitives: list[Primitive] = []
    weights: tuple[float, ...] = ()


class Node(Object):
    children: list[Index] = []
    mesh: Index | None = None
    skin: Index | None = None
    weights: tuple[float, ...] = ()
    matrix: Annotated[list[float], msgspec.Meta(min_length=16, max_length=16)] | None = None
    translation: tuple[float, float, float] = (0, 0, 0)
    rotation: tuple[float, float, float, float] = (0, 0, 0, 1)
    scale: tuple[float, float, float] = (1, 1, 1)


class Skin(Object):
    joints: list[Index]
    inverse_bind_matrices: Index | None = None


class Scene(Object):
    nodes: list[Index] = []


class Document(Object):
    accessors: list[Accessor] = []
    buffers: list[Buffer] = []
    buffer_views: list[BufferView] = []
    meshes: list[Mesh] = []
    nodes: list[Node] = []
    skins: list[Skin] = []
    scenes: list[Scene] = []
    scene: Index = 0
    extensions_used: list[str] = []
    extensions_required: list[str] = []


def read_document(data: bytes) -> tuple[Document, memoryview]:
    """The JSON of a .gltf or .glb file, and the binary chunk that follows it in a .glb."""
    binary = memoryview(b"")
    if data.startswith(b"glTF"):
        end = 20 + int.from_bytes(data[12:16], "little")
        data, binary = data[20:end], memoryview(data)[end + 8 :]
    # Some writers put null for what they leave out.
    header = json.loads(data, object_hook=lambda fields: {k: v for k, v in fields.items() if v is not None})
    if not (version := str(header.get("asset", {}).get("version", "2.0"))).startswith("2"):
        raise InputError(f"is glTF {version}; export it as glTF 2")
    return msgspec.convert(header, Document, strict=False), binary


@dataclass(frozen=True)
class Array:
    """An accessor's rows (N, width), left in their buffer so that only those that are used cost."""

    dense: NDArray[Any]
    normalized: bool = False
    sparse: tuple[NDArray[Any], NDArray[Any]] | None = None  # sorted row numbers, and their rows

    def __len__(self) -> int:
        return len(self.dense)

    def take(self, rows: Integers | None = None) -> Floats:
        rows = np.arange(len(self)) if rows is None else rows
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(self):
            raise ValueError(f"an index lies outside an accessor of {len(self)} items")
        values = self.dense[rows].astype(np.float64)
        if self.sparse is not None:
            replaced, replacements = self.sparse
            at = np.searchsorted(replaced, rows).clip(max=len(replaced) - 1)
            hit = replaced[at] == rows
            values[hit] = replacements[at[hit]]
        if self.normalized and self.dense.dtype.kind in "iu":
            return np.maximum(values / np.iinfo(self.dense.dtype).max, -1)
        return values


class Arrays:
    """The accessors of a document whose .glb chunk is `binary`, and whose other files are `external`."""

    def __init__(self, document: Document, binary: memoryview, external: dict[str, bytes]) -> None:
        self._document, self._binary, self._external = document, binary, external
        self._buffers: dict[int, memoryview] = {}
        self._arrays: dict[int, Array] = {}

    def get(self, index: int, kind: str) -> Array:
        """Accessor `index`, which has to be of the type `kind`, such as "VEC3"."""
        accessor = self._document.accessors[index]
        if accessor.type != kind:
            raise ValueError(f"accessor {index} is {accessor.type} where {kind} belongs")
        if index not in self._arrays:
            self._arrays[index] = self._read(accessor)
        return self._arrays[index]

    def of_primitive(self, primitive: Primitive) -> tuple[dict[str, Array], Array | None, int]:
        """The attributes that place its vertices, its indices if it has any, and their mode."""
        attributes = {
            name: self.get(index, "VEC3" if name == "POSITION" else "VEC4")
            for name, index in primitive.attributes.items()
            if name == "POSITION" or name.startswith(("JOINTS_", "WEIGHTS_"))
        }
        if DRACO in primitive.extensions and not self._has_uncompressed_copy(primitive):
            return *self._decompress(primitive.extensions[DRACO], attributes), TRIANGLES
        corners = None if primitive.indices is None else self.get(primitive.indices, "SCALAR")
        return attributes, corners, primitive.mode

    def _has_uncompressed_copy(self, primitive: Primitive) -> bool:
        document = self._document
        optional = DRACO in document.extensions_used and DRACO not in document.extensions_required
        return optional and document.accessors[primitive.attributes["POSITION"]].buffer_view is not None

    def _decompress(self, extension: Any, attributes: dict[str, Array]) -> tuple[dict[str, Array], Array]:
        if not find_spec("DracoPy"):
            raise InputError("is compressed with Draco; run `pip install DracoPy` to read it")
        import DracoPy  # type: ignore[import-not-found, unused-ignore]

        try:
            decoded = DracoPy.decode(bytes(self._view(extension["bufferView"])))
        except DracoPy.FileTypeException as error:
            raise ValueError(f"its Draco data cannot be decoded: {error}") from error
        by_id = {attribute["unique_id"]: attribute["data"] for attribute in decoded.attributes}
        for name in attributes.keys() & extension["attributes"].keys():
            attributes[name] = replace(attributes[name], dense=by_id[extension["attributes"][name]])
        return attributes, Array(np.reshape(decoded.faces, (-1, 1)))

    def _read(self, accessor: Accessor) -> Array:
        width, component = _WIDTHS[accessor.type], accessor.component_type
        dense = self._rows(accessor, component, accessor.count, width)
        if not (sparse := accessor.sparse) or not sparse.count:
            return Array(dense, accessor.normalized)
        if sparse.indices.buffer_view is None or sparse.values.buffer_view is None:
            raise ValueError("a sparse accessor has no data")
        rows = self._rows(sparse.indices, sparse.indices.component_type, sparse.count, 1)[:, 0]
        if rows.max() >= accessor.count:
            raise ValueError(f"a sparse index lies outside an accessor of {accessor.count} items")
        order, values = np.argsort(rows), self._rows(sparse.values, component, sparse.count, width)
        return Array(dense, accessor.normalized, (rows[order].astype(np.int64), values[order]))

    def _rows(self, place: Located, component: int, count: int, width: int) -> NDArray[Any]:
        item = np.dtype(_COMPONENTS[component])
        if place.buffer_view is None:
            return np.broadcast_to(np.zeros(width, item), (count, width))
        view, row_bytes = self._view(place.buffer_view), width * item.itemsize
        stride = self._document.buffer_views[place.buffer_view].byte_stride or row_bytes
        if stride < row_bytes or place.byte_offset + (count - 1) * stride + row_bytes > len(view):
            raise ValueError(f"an accessor does not fit in buffer view {place.buffer_view}")
        return np.ndarray((count, width), item, view, place.byte_offset, (stride, item.itemsize))

    def _view(self, index: int) -> memoryview:
        view = self._document.buffer_views[index]
        if view.buffer not in self._buffers:
            self._buffers[view.buffer] = self._buffer(self._document.buffers[view.buffer].uri)
        data = self._buffers[view.buffer][view.byte_offset :][: view.byte_length]
        if len(data) < view.byte_length:
            raise ValueError(f"buffer {view.buffer} ends early")
        return data

    def _buffer(self, uri: str | None) -> memoryview:
        if uri is None:
            return self._binary
        return memoryview(
            b64decode(uri.partition(",")[2]) if uri.startswith("data:") else self._external[uri]
        )
