import base64
import json
import random
import tracemalloc

import numpy as np
import pytest
import trimesh
from references import CUBE_FACES, CUBE_VERTICES
from scipy.spatial.transform import Rotation

import spherize as sz

BOX = CUBE_VERTICES * [1, 2, 3] + [0.5, 0, 0]
COMPONENTS = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}
TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
TURN = Rotation.from_rotvec([0.3, -1.1, 0.7])
POSE = {"translation": [1, 2, 3], "rotation": TURN.as_quat().tolist(), "scale": [2, -1, 0.5]}


def posed(points):
    return TURN.apply(points * POSE["scale"]) + POSE["translation"]


class Gltf(dict):
    """A document whose one node shows BOX."""

    def __init__(self):
        super().__init__(asset={"version": "2.0"}, accessors=[], bufferViews=[], buffers=[])
        self.primitive = {"attributes": {"POSITION": self.add(BOX)}, "indices": self.indices(CUBE_FACES)}
        self.update(meshes=[{"primitives": [self.primitive]}], nodes=[{"mesh": 0}], scenes=[{"nodes": [0]}])

    def view(self, data, **more):
        uri = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
        self["buffers"].append({"uri": uri, "byteLength": len(data)})
        self["bufferViews"].append({"buffer": len(self["buffers"]) - 1, "byteLength": len(data), **more})
        return len(self["bufferViews"]) - 1

    def add(self, rows, code="f4", **more):
        rows = np.asarray(rows, code)
        shape = {"count": len(rows), "type": TYPES[rows.shape[1]], "componentType": COMPONENTS[code]}
        self["accessors"].append({"bufferView": self.view(rows.tobytes()), **shape, **more})
        return len(self["accessors"]) - 1

    def indices(self, corners, **more):
        return self.add(np.reshape(corners, (-1, 1)), "u2", **more)

    def sparse(self, rows, values):
        where = {"bufferView": self.view(np.uint8(rows).tobytes()), "componentType": COMPONENTS["u1"]}
        return {"count": len(rows), "indices": where, "values": {"bufferView": self.view(values.tobytes())}}

    def write(self, path):
        path.write_text(json.dumps(self))
        return path


@pytest.fixture
def read(tmp_path):
    return lambda gltf: sz.read_mesh(gltf.write(tmp_path / "a.gltf"), up="z")


def assert_shows(mesh, *boxes, faces=CUBE_FACES, atol=1e-5):
    expected = np.concatenate([box[faces] for box in boxes])
    np.testing.assert_allclose(mesh.vertices[mesh.faces], expected, atol=atol)


def instancing(**attributes):
    return {"EXT_mesh_gpu_instancing": {"attributes": attributes}}


def test_instances_lie_within_their_node_and_leave_its_children_alone(read):
    gltf, shifts, turns = Gltf(), np.eye(3) * 5, Rotation.random(3, rng=0)
    copies = instancing(
        TRANSLATION=gltf.add(shifts),
        ROTATION=gltf.add(np.round(turns.as_quat() * 32767), "i2", normalized=True),
        SCALE=gltf.add([[1, 2, 3]] * 3),
    )
    gltf["nodes"] = [{"mesh": 0, "extensions": copies, "children": [1], **POSE}, {"mesh": 0}]
    gltf["extensionsRequired"] = list(copies)
    placed = [posed(turns[i].apply(BOX * [1, 2, 3]) + shifts[i]) for i in range(3)]
    assert_shows(read(gltf), *placed, posed(BOX), atol=3e-3)


def posed_scene():
    """Two joints under an armature, in two sets of weights, after a morph. The node's own scale is void."""
    gltf, unbind = Gltf(), np.eye(4)
    unbind[:3, 3] = [0, -1, 0]
    gltf.primitive["targets"] = [{"POSITION": gltf.add(BOX)}]
    gltf.primitive["attributes"] |= {
        "JOINTS_0": gltf.add([[0, 99, 0, 0]] * 8, "u1"),
        "WEIGHTS_0": gltf.add([[51, 0, 0, 0]] * 8, "u1", normalized=True),
        "JOINTS_1": gltf.add([[0, 0, 1, 0]] * 8, "u2"),
        "WEIGHTS_1": gltf.add([[0, 0, 0.8, 0]] * 8),
    }
    gltf["skins"] = [{"joints": [3, 2], "inverseBindMatrices": gltf.add([unbind.T.ravel()] * 2)}]
    gltf["nodes"] = [
        {"children": [1, 2], **POSE},
        {"mesh": 0, "skin": 0, "scale": [9, 9, 9], "weights": [1]},
        {"children": [3], "scale": [3, 3, 3]},
        {"translation": [1, 0, 0]},
    ]
    return gltf


@pytest.mark.parametrize("bound", [True, False])
def test_a_skin_follows_its_joints(read, bound):
    gltf, points = posed_scene(), 2 * BOX - [0, bound, 0]
    if not bound:
        del gltf["skins"][0]["inverseBindMatrices"]
    assert_shows(read(gltf), 0.2 * posed(3 * (points + np.array([1, 0, 0]))) + 0.8 * posed(3 * points))


def test_morph_weights_are_the_nodes_or_else_the_meshes(read):
    gltf = Gltf()
    gltf.primitive["targets"] = [{"POSITION": gltf.add(BOX)}, {}, {"POSITION": gltf.add(np.ones((8, 3)))}]
    gltf["meshes"][0]["weights"] = [0.5, 1, 2]
    gltf.update(nodes=[{"mesh": 0}, {"mesh": 0, "weights": [0, 0, -1]}], scenes=[{"nodes": [0, 1]}])
    assert_shows(read(gltf), 1.5 * BOX + 2, BOX - 1)


def test_a_camera_hides_neither_its_own_mesh_nor_its_childrens(read):
    gltf = Gltf()
    gltf["cameras"] = [{"type": "perspective", "perspective": {"yfov": 1, "znear": 1, "aspectRatio": 1}}]
    gltf["nodes"] = [{"mesh": 0, "camera": 0, "children": [1], **POSE}, {"mesh": 0, **POSE}]
    assert_shows(read(gltf), posed(BOX), posed(posed(BOX)))


@pytest.mark.parametrize("dense", [True, False])
def test_sparse_positions_and_indices(read, dense):
    gltf = Gltf()
    for accessor, values in enumerate([np.float32(BOX), np.uint16(CUBE_FACES).reshape(-1, 1)]):
        rows = np.arange(1, len(values), 2) if dense else np.flatnonzero(values.any(axis=1))
        base = values.copy()
        base[rows] = 0
        gltf["accessors"][accessor] |= {
            "bufferView": gltf.view(base.tobytes()),
            "sparse": gltf.sparse(rows, values[rows]),
        }
        if not dense:
            del gltf["accessors"][accessor]["bufferView"]
    assert_shows(read(gltf), BOX)


def test_quantised_and_interleaved_positions(read):
    gltf, rows = Gltf(), np.hstack([np.ones((8, 1)), np.where(CUBE_VERTICES > 0, 127, -128)])
    view = gltf.view(np.int8(rows).tobytes(), byteStride=4)
    gltf["accessors"][0] |= {"bufferView": view, "byteOffset": 1, "componentType": 5120, "normalized": True}
    gltf["extensionsRequired"] = ["KHR_mesh_quantization", "KHR_texture_basisu", "KHR_materials_unlit"]
    assert_shows(read(gltf), np.where(CUBE_VERTICES > 0, 1, -1))


def test_without_scenes_the_nodes_are_shown_or_else_the_meshes(read):
    gltf = Gltf()
    del gltf["scenes"]
    gltf["nodes"] = [{"mesh": 0}, {"children": [0], **POSE}]
    assert_shows(read(gltf), posed(BOX))
    del gltf["nodes"]
    assert_shows(read(gltf), BOX)


def test_only_the_visible_nodes_of_the_default_scene_are_shown(read):
    gltf, hidden = Gltf(), {"KHR_node_visibility": {"visible": False}}
    gltf["nodes"] += [{"mesh": 0, **POSE}, {"extensions": hidden, "children": [3]}, {"mesh": 0}]
    gltf.update(scene=1, scenes=[{"nodes": [0]}, {"nodes": [1, 2]}], extensionsRequired=list(hidden))
    assert_shows(read(gltf), posed(BOX))


def test_points_lines_and_primitives_without_positions_are_passed_over(read):
    gltf = Gltf()
    others = [gltf.primitive | {"mode": mode} for mode in range(4)]
    gltf["meshes"][0]["primitives"] += [*others, {"attributes": {"NORMAL": 0}, "indices": 1}]
    assert_shows(read(gltf), BOX)


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize(
    ("mode", "faces"), [(5, [[0, 1, 2], [1, 3, 2], [2, 3, 4]]), (6, [[1, 2, 0], [2, 3, 0], [3, 4, 0]])]
)
def test_strips_and_fans(read, mode, faces, indexed):
    gltf, order = Gltf(), [7, 2, 5, 0, 3]
    gltf.primitive |= {"mode": mode, "indices": gltf.indices(order)}
    if not indexed:
        del gltf.primitive["indices"]
        gltf.primitive["attributes"]["POSITION"] = gltf.add(BOX[order])
    assert_shows(read(gltf), BOX[order], faces=faces)


def test_null_stands_for_what_is_left_out(read):
    gltf = Gltf()
    gltf["nodes"][0] |= dict.fromkeys(["children", "extensions", "scale", "skin"])
    assert_shows(read(gltf), BOX)


def test_nesting_has_no_limit(read):
    gltf, depth = Gltf(), 3000
    gltf["nodes"] = [{"children": [i + 1], "translation": [1, 0, 0]} for i in range(depth)] + [{"mesh": 0}]
    assert_shows(read(gltf), BOX + np.array([depth, 0, 0]))


@pytest.mark.parametrize("meshes", [1, 200])
def test_a_placement_costs_only_the_vertices_that_it_uses(read, meshes):
    gltf = Gltf()
    attributes = {"POSITION": gltf.add(np.resize(BOX, (20_000, 3)))}
    parts = [{"attributes": attributes, "indices": gltf.indices([0, 1, 2 + i])} for i in range(meshes)]
    gltf["meshes"] = [{"primitives": [part]} for part in parts]
    gltf.update(nodes=[{"mesh": i % meshes} for i in range(200)], scenes=[{"nodes": list(range(200))}])
    read(Gltf())  # imports are not counted
    tracemalloc.start()
    try:
        mesh, peak = read(gltf), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert mesh.faces.shape == (200, 3)
    assert peak < 10e6  # a copy of the accessor for each placement is 96 MB


def test_draco(tmp_path):
    pytest.importorskip("DracoPy")
    glb = trimesh.Trimesh(BOX, CUBE_FACES).export(file_type="glb", extension_draco=True)
    assert b"KHR_draco_mesh_compression" in glb
    (tmp_path / "a.glb").write_bytes(glb)
    mesh = sz.read_mesh(tmp_path / "a.glb")
    area = trimesh.Trimesh(BOX, CUBE_FACES).area
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).area == pytest.approx(area, rel=1e-3)


def too_many_instances(gltf):
    gltf["accessors"].append({"count": 5_000_000, "type": "VEC3", "componentType": 5126})
    gltf["nodes"][0]["extensions"] = instancing(TRANSLATION=2)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda g: g.update(extensionsRequired=["ACME_subdivision"]), "requires .*ACME_subdivision"),
        (lambda g: g.update(extensionsRequired=["KHR_materials_displacement"]), "requires"),
        (lambda g: g.update(extensionsRequired=["EXT_meshopt_compression"]), "without compression"),
        (lambda g: g.update(asset={"version": "1.0"}), "is glTF 1.0"),
        (lambda g: g.update(scenes=[{}]), "shows no mesh"),
        (lambda g: g["nodes"][0].update(children=[0]), "own ancestor"),
        (lambda g: g["nodes"].extend([{"children": [0]}] * 2), "two parents"),
        (lambda g: g["nodes"][0].update(mesh=-1), r"nodes\[0\].mesh"),
        (lambda g: g["accessors"][0].update(count=7), "outside an accessor of 7"),
        (lambda g: g["accessors"][0].update(count=9), "does not fit"),
        (lambda g: g["accessors"][1].update(count=35), "35 corners"),
        (too_many_instances, "60,000,000 faces"),
    ],
)
def test_what_cannot_be_read_right_is_refused(read, edit, cause):
    edit(gltf := Gltf())
    with pytest.raises(sz.InputError, match=f"a.gltf: .*{cause}"):
        read(gltf)


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


@pytest.mark.filterwarnings("ignore::spherize.errors.InputWarning")
def test_any_wrong_value_gives_a_finite_mesh_or_an_input_error(read):
    chance, refused = random.Random(0), 0
    for _ in range(300):
        gltf = posed_scene()
        holder, key = chance.choice(list(slots(gltf)))
        holder[key] = chance.choice([None, -1, 0, 1, 3, 10**30, 1e308, np.nan, "x", [], {}, [0]])
        try:
            assert np.isfinite(read(gltf).vertices).all()
        except sz.InputError:
            refused += 1
    assert 0 < refused < 300
