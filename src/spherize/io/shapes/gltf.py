"""glTF 2, as JSON or GLB: the triangles of its default scene, in their default pose.

A vertex is moved by its morph targets, and then by its skin or, without one, by its instance and its node.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from spherize.errors import InputError, naming
from spherize.grids.grid import Floats, Integers
from spherize.io.limits import check_declared
from spherize.io.shapes.gltf_document import (
    DRACO,
    TRIANGLE_FAN,
    TRIANGLES,
    Array,
    Arrays,
    Document,
    Node,
    Primitive,
    Skin,
    read_document,
)
from spherize.io.text import indices

_INSTANCING, _VISIBILITY = "EXT_mesh_gpu_instancing", "KHR_node_visibility"
_APPLIED = (DRACO, _INSTANCING, _VISIBILITY, "KHR_mesh_quantization")
# Extensions of looks, behaviour and metadata, which move no vertex.
_HARMLESS = re.compile(
    r"[A-Z0-9]+_(?!.*displace)(materials?|textures?|lights?|techniques?|packing|xmp|audio|animation"
    r"|interactivity|node_(select|hover)ability|(mesh|instance)_features|structural_metadata)(_|$)"
)


def parse_gltf(data: bytes, buffers: dict[str, bytes]) -> tuple[Floats, Integers]:
    with _refusing_malformed(), np.errstate(all="ignore"):  # Mesh reports NaN and infinite vertices
        document, binary = read_document(data)
        _refuse_unsupported(document)
        parts = _placed_parts(document, Arrays(document, binary, buffers))
        vertices, faces, count = [np.empty((0, 3))], [np.empty((0, 3), np.int64)], 0
        for copies, triangles in parts:
            starts = count + copies.shape[1] * np.arange(len(copies))
            vertices.append(copies.reshape(-1, 3))
            faces.append((triangles + starts[:, None, None]).reshape(-1, 3))
            count += len(vertices[-1])
    return np.concatenate(vertices), np.concatenate(faces)


def external_buffers(data: bytes, path: Path) -> dict[str, bytes]:
    """The files that hold the geometry, by the names that the header gives them."""
    buffers = {}
    with _refusing_malformed():
        for uri in (buffer.uri for buffer in read_document(data)[0].buffers):
            if uri is None or uri.startswith("data:") or uri in buffers:
                continue
            name = Path(unquote(uri))
            # A file that is itself a link into a store of large files has its buffers there too.
            homes, target = (path.parent.resolve(), path.resolve().parent), (path.parent / name).resolve()
            if ":" in uri or ".." in name.parts or not any(map(target.is_relative_to, homes)):
                raise InputError(f"refers to {uri!r}, outside its folder; export it as one .glb file")
            with naming(f"its buffer {name}"):
                buffers[uri] = target.read_bytes()
    return buffers


@contextmanager
def _refusing_malformed() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = (
            f"it refers to something that it lacks: {error}" if isinstance(error, LookupError) else error
        )
        raise InputError(f"is not whole, valid glTF 2 ({cause}); export it again") from error


def _refuse_unsupported(document: Document) -> None:
    for name in document.extensions_required:
        if "meshopt" in name:
            raise InputError(f"is compressed with meshopt ({name!r}); export it without compression")
        if name not in _APPLIED and not _HARMLESS.match(name):
            raise InputError(f"requires the extension {name!r}, which is not read; export it without that")


def _placed_parts(document: Document, arrays: Arrays) -> Iterator[tuple[Floats, Integers]]:
    """Each primitive's vertices (copies, V, 3) wherever it is placed, and its triangles (F, 3)."""
    nodes = document.nodes
    if not document.scenes and all(node.mesh is None for node in nodes):  # a library of meshes
        nodes = [Node(mesh=mesh) for mesh in range(len(document.meshes))]
    world, shown = _walk(nodes, document.scenes[document.scene].nodes if document.scenes else None)

    # Nodes that show equal meshes in the same pose share the work of decoding them.
    distinct: dict[str, int] = {}
    first_equal = [distinct.setdefault(repr(mesh), index) for index, mesh in enumerate(document.meshes)]
    poses = defaultdict(list)
    for index in shown:
        if (mesh := (node := nodes[index]).mesh) is not None:
            poses[first_equal[mesh], node.weights or document.meshes[mesh].weights, node.skin].append(index)
    if not poses:
        raise InputError("shows no mesh in its default scene; export it with the model visible")
    surfaces = [
        [part for part in mesh.primitives if _count_faces(document, part)] for mesh in document.meshes
    ]
    sizes = [sum(_count_faces(document, part) for part in parts) for parts in surfaces]
    poses_with_faces = [(*pose, users) for pose, users in poses.items() if sizes[pose[0]]]
    check_declared(
        sum(
            sizes[mesh] * _count_copies(document, nodes[i])
            for mesh, *_, users in poses_with_faces
            for i in users
        )
    )

    skins: dict[int, Floats] = {}
    for mesh, weights, skin, users in poses_with_faces:
        matrices = np.concatenate([world[i] @ _instances(document, arrays, nodes[i]) for i in users])
        if skin is not None and skin not in skins:
            skins[skin] = _joint_matrices(arrays, document.skins[skin], world)
        for primitive in surfaces[mesh]:
            attributes, corners, mode = arrays.of_primitive(primitive)
            order = (
                np.arange(len(attributes["POSITION"])) if corners is None else indices(corners.take()[:, 0])
            )
            used, order = np.unique(order, return_inverse=True)
            points = attributes["POSITION"].take(used)
            for weight, target in zip(weights, primitive.targets, strict=False):
                if weight and "POSITION" in target:
                    points += weight * arrays.get(target["POSITION"], "VEC3").take(used)
            if skin is not None and "JOINTS_0" in attributes:
                copies = _skinned(points, used, attributes, skins[skin])[None].repeat(len(users), axis=0)
            else:
                copies = np.einsum("cij,vj->cvi", matrices[:, :3, :3], points) + matrices[:, None, :3, 3]
            yield copies, _triangles(order, mode)


def _walk(nodes: list[Node], scene: list[int] | None) -> tuple[Floats, list[int]]:
    """Every node's matrix (N, 4, 4) in the world, and the visible nodes of the scene, or of the file."""
    children = [child for node in nodes for child in node.children]
    if len(set(children)) < len(children):
        raise ValueError("a node has two parents")
    if max([*children, *(scene or [])], default=-1) >= len(nodes):
        raise IndexError("a node")
    world = _compose(
        np.reshape([node.translation for node in nodes], (-1, 3)),
        np.reshape([node.rotation for node in nodes], (-1, 4)),
        np.reshape([node.scale for node in nodes], (-1, 3)),
    )
    order = sorted(set(range(len(nodes))) - set(children))
    in_scene, hidden = set(order if scene is None else scene), set()
    for index, node in enumerate(nodes):
        if node.matrix:
            world[index] = np.reshape(node.matrix, (4, 4)).T @ world[index]
        if not node.extensions.get(_VISIBILITY, {}).get("visible", True):
            hidden.add(index)
    for index in order:  # it grows as it is walked, so parents come before their children
        below = nodes[index].children
        order += below
        world[below] = world[index] @ world[below]
        for inherited in (in_scene, hidden):
            if index in inherited:
                inherited.update(below)
    if len(order) < len(nodes):
        raise ValueError("a node is its own ancestor")
    return world, sorted(in_scene - hidden)


def _compose(translation: Floats, rotation: Floats, scale: Floats) -> Floats:
    """The matrices T R S (N, 4, 4). A quaternion (v, w) turns by I + 2 (w [v]× + [v]×²) / (v · v + w²)."""
    skew = np.cross(np.eye(3), rotation[:, None, :3])
    norm = np.square(rotation).sum(axis=1).clip(min=1e-300)
    turn = np.eye(3) + 2 * (rotation[:, 3, None, None] * skew + skew @ skew) / norm[:, None, None]
    matrices = np.zeros((len(rotation), 4, 4))
    matrices[:, :3, :3], matrices[:, :3, 3], matrices[:, 3, 3] = turn * scale[:, None], translation, 1
    return matrices


def _count_faces(document: Document, primitive: Primitive) -> int:
    """Points, lines and primitives without positions have none."""
    if primitive.mode < TRIANGLES or "POSITION" not in primitive.attributes:
        return 0
    index = primitive.attributes["POSITION"] if primitive.indices is None else primitive.indices
    corners = document.accessors[index].count
    return -(-corners // 3) if primitive.mode == TRIANGLES else max(corners - 2, 0)


def _triangles(order: Integers, mode: int) -> Integers:
    if mode == TRIANGLES:
        if len(order) % 3:
            raise ValueError(f"a list of triangles has {len(order)} corners")
        return order.reshape(-1, 3)
    if mode == TRIANGLE_FAN:
        return np.stack([order[1:-1], order[2:], np.full(len(order) - 2, order[0])], axis=1)
    strip = np.stack([order[:-2], order[1:-1], order[2:]], axis=1)
    strip[1::2] = strip[1::2][:, [0, 2, 1]]
    return strip


def _count_copies(document: Document, node: Node) -> int:
    attributes = node.extensions.get(_INSTANCING, {}).get("attributes", {})
    counts = {document.accessors[index].count for index in attributes.values()}
    if len(counts) > 1 or 0 in counts:
        raise ValueError("the attributes of a node's instances are empty, or differ in length")
    if counts and node.skin is not None:
        raise InputError("has instances of a skinned mesh; export it without GPU instancing")
    return max(counts, default=1)


def _instances(document: Document, arrays: Arrays, node: Node) -> Floats:
    """Where the copies of a node's mesh lie within the node, as matrices (copies, 4, 4)."""
    if not (attributes := node.extensions.get(_INSTANCING, {}).get("attributes")):
        return np.eye(4)[None]

    def column(name: str, default: tuple[float, ...]) -> Floats:
        if name in attributes:
            return arrays.get(attributes[name], f"VEC{len(default)}").take()
        return np.broadcast_to(default, (_count_copies(document, node), len(default)))

    rest = Node()
    return _compose(
        column("TRANSLATION", rest.translation),
        column("ROTATION", rest.rotation),
        column("SCALE", rest.scale),
    )


def _joint_matrices(arrays: Arrays, skin: Skin, world: Floats) -> Floats:
    if skin.inverse_bind_matrices is None:
        return world[skin.joints]
    columns = arrays.get(skin.inverse_bind_matrices, "MAT4").take(np.arange(len(skin.joints)))
    return world[skin.joints] @ columns.reshape(-1, 4, 4).transpose(0, 2, 1)


def _skinned(points: Floats, used: Integers, attributes: dict[str, Array], matrices: Floats) -> Floats:
    """Linear blend skinning: the weighted mean of where each of a vertex's joints takes it."""
    sets = [name.removeprefix("JOINTS") for name in attributes if name.startswith("JOINTS")]
    joints = indices(np.hstack([attributes[f"JOINTS{n}"].take(used) for n in sets]))
    weights = np.hstack([attributes[f"WEIGHTS{n}"].take(used) for n in sets])
    weights[~weights.any(axis=1), 0] = 1  # a vertex without weights follows its first joint
    weights /= weights.sum(axis=1, keepdims=True)
    posed = np.zeros_like(points)
    for joint, weight in zip(np.where(weights != 0, joints, 0).T, weights.T, strict=True):
        moved = np.einsum("vij,vj->vi", matrices[joint, :3, :3], points) + matrices[joint, :3, 3]
        posed += weight[:, None] * moved
    return posed
