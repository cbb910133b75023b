import codecs
import json
import random
import struct
from importlib.util import find_spec

import numpy as np
import pytest
import torch
import trimesh
from references import CUBE_FACES, CUBE_QUADS, CUBE_VERTICES

import spherize as sz
from spherize.io.shapes.mesh_file import MeshFile
from spherize.io.text import read_lines

# A box with three different sides and a slant, so that a swapped or mirrored axis shows.
VERTICES = CUBE_VERTICES @ np.array([[1, 0.25, 0], [0, 2, 0.5], [0, 0, 3]])
GRID = sz.Equirect(12)


def lines(rows, form):
    return "".join(form.format(*row) + "\n" for row in np.asarray(rows).tolist())


POINTS, TRIANGLES, QUADS = (
    lines(VERTICES, "{} {} {}"),
    lines(CUBE_FACES, "3 {} {} {}"),
    lines(CUBE_QUADS, "4 {} {} {} {}"),
)
OFF = "OFF\n8 12 0\n" + POINTS + TRIANGLES
OBJ_POINTS = lines(VERTICES, "v {} {} {}")
OBJ = OBJ_POINTS + lines(CUBE_FACES + 1, "f {} {} {}")
FACET = "facet normal 0 0 0\n outer loop\n" + "  vertex {} {} {}\n" * 3 + " endloop\nendfacet"
STL = "solid vertex box\n" + lines(VERTICES[CUBE_FACES].reshape(-1, 9), FACET) + "endsolid\n"
PLY_HEADER = (
    "ply\nformat {} 1.0\ncomment é\nelement vertex 8\nproperty float x\n"
    "property float32 y\nproperty float z\n"
    "element face {}\nproperty list ushort int vertex_indices\nproperty uchar red\nend_header\n"
)
MIXED = [*CUBE_QUADS[:3].tolist(), *CUBE_FACES[6:].tolist()]
PLY = (
    PLY_HEADER.format("ascii", 9)
    + POINTS
    + "".join(f"{len(f)} {' '.join(map(str, f))} 255\n" for f in MIXED)
)


def binary_stl(header=b"", count=12):
    facets = [struct.pack("<12fH", 0, 0, 0, *corners.ravel(), 0) for corners in VERTICES[CUBE_FACES]]
    return header.ljust(80) + struct.pack("<I", count) + b"".join(facets)


def binary_ply(order):
    header = PLY_HEADER.format("binary_little_endian" if order == "<" else "binary_big_endian", 9).encode()
    faces = b"".join(struct.pack(f"{order}H{len(face)}iB", len(face), *face, 255) for face in MIXED)
    return header + VERTICES.astype(order + "f4").tobytes() + faces


def binary_off(order=">", keyword="OFF", extras=0, colour=(), counts=(8, 9)):
    """A `colour` of None leaves out its count too."""
    tail = b"" if colour is None else struct.pack(f"{order}i{len(colour)}f", len(colour), *colour)
    faces = b"".join(struct.pack(f"{order}{len(face) + 1}i", len(face), *face) + tail for face in MIXED)
    vertices = np.hstack([VERTICES, np.ones((8, extras))]).astype(order + "f4").tobytes()
    return f"{keyword} BINARY\n".encode() + struct.pack(f"{order}3i", *counts, 0) + vertices + faces


GLB = trimesh.Trimesh(VERTICES[:, [0, 2, 1]] * [1, 1, -1], CUBE_FACES, process=False).export(
    file_type="glb"
)

ORDINARY = {
    "clean.off": OFF,
    "UPPER.OFF": OFF,
    "glued.off": OFF.replace("OFF\n", "OFF"),
    "one line.off": OFF.replace("OFF\n", "OFF "),
    "crlf.off": OFF.replace("\n", "\r\n").rstrip(),
    "cr.off": OFF.replace("\n", "\r"),
    "accenté.off": "# é\n\n" + OFF.replace(" ", "\t").replace("\n", " # ü\n\n"),
    "bom.off": codecs.BOM_UTF8 + OFF.encode(),
    "utf16.off": OFF.encode("utf-16"),
    "exponents.off": "OFF\n8 12 0\n" + lines(VERTICES / 1000, "{:+E} {:e} {}") + TRIANGLES,
    "colours.off": "COFF\n8 6 0\n"
    + POINTS.replace("\n", " 1 0 0 1\n")
    + QUADS.replace("\n", " .5 .5 .5\n"),
    "binary.off": binary_off(),
    "binary colours.off": binary_off(keyword="# é\nSTCNOFF", extras=9, colour=(1, 0, 0)) + b"\n",
    "little.off": binary_off("<"),
    "bare.off": binary_off("<", colour=None),
    "clean.obj": OBJ,
    "edges.obj": OBJ.replace("f ", "f 1 2\nf 3\nf \nl 1 2\nf ", 1) + "f 1/1 2/2\n",
    "negative edges.obj": OBJ_POINTS + "f -1 -2\nf \n" + lines(CUBE_FACES - 8, "f {} {} {}"),
    "bom.obj": codecs.BOM_UTF8 + OBJ.replace("\n", "\r\n").encode(),
    "latin1.obj": ("# é\nmtllib missing.mtl\nusemtl é\n" + OBJ).encode("latin-1"),
    "slashes.obj": OBJ_POINTS + "vt 0 0\nvn 0 0 1\n" + lines(CUBE_QUADS + 1, "f {}/1/1 {}//1 \\\n {}/1 {}"),
    "negative.obj": "".join(
        f"o part\n{OBJ_POINTS}" + lines(half - 8, "f {} {} {}") for half in np.split(CUBE_FACES, 2)
    ),
    "text.stl": STL,
    "upper.stl": STL.upper().replace("\n", "\r\n"),
    "binary.stl": binary_stl(),
    "solid.stl": binary_stl(b"solid box") + b"trailing",
    "comment.stl": binary_stl() + b"written by a program that signs its work at some length.\n" * 2,
    "padded.stl": binary_stl().ljust(1024, b"\0"),
    "few.stl": binary_stl(count=6),
    "one short.stl": binary_stl(b"solid", count=11) + b"\n",
    "streamed.stl": binary_stl(count=0),
    "text.ply": PLY,
    "newline.ply": binary_ply("<") + b"\r\n",
    "crlf.ply": PLY.replace("\n", "\r\n"),
    "little.ply": binary_ply("<"),
    "big.ply": binary_ply(">"),
    "y up.glb": GLB,
}

BROKEN = {
    "empty.off": ("", "is empty"),
    "words.off": ("hello", "does not begin with OFF"),
    "few faces.off": (OFF.replace("8 12", "8 13"), "13 faces but ends after 12"),
    "few vertices.off": ("OFF\n8 12 0\n0 0 0\n", "8 vertices but ends after 1"),
    "many faces.off": (OFF.replace("8 12", "8 11"), "correct the counts"),
    "swapped.off": (OFF.replace("8 12", "12 8"), "the last is a face"),
    "shifted.off": (OFF.replace("8 12", "9 11"), "the last is a face"),
    "four.off": (OFF.replace("OFF", "4OFF"), "is 4OFF"),
    "cut binary.off": (binary_off()[:-5], "9 faces but ends after 8"),
    "cut little.off": (binary_off("<")[:-5], "9 faces but ends after 8"),
    "few binary.off": (binary_off(counts=(8, 4)), "4 faces, but holds more"),
    "cut.off": (OFF[:-3], "face 12 lists fewer"),
    "range.off": (OFF.replace("3 0 1 3", "3 0 1 8"), "outside the 8"),
    "fraction.off": (OFF.replace("3 0 1 3", "3 0 1 2.5"), "whole number"),
    "commas.off": (OFF.replace(".", ","), "with a point"),
    "huge.off": ("OFF\n8 4000000000 0\n", "limit"),
    "cloud.off": ("OFF\n8 0 0\n" + POINTS, "point cloud"),
    "cloud.obj": (OBJ_POINTS, "point cloud"),
    "zero.obj": (OBJ + "f 0 1 2\n", "outside the 8"),
    "cut.obj": (OBJ + "f 1 2", "fewer than 3"),
    "nurbs.obj": (OBJ + "cstype bezier\ndeg 1 1\nsurf 0 1 0 1 1 2 3 4\nend\n", "free-form"),
    "short.obj": ("v 1 2\n" + OBJ, "vertex 1 has 2 numbers"),
    "cut.stl": (binary_stl(b"solid")[:-10], "12 faces but ends after 11"),
    "few and cut.stl": (binary_stl(count=6)[:-10], "6 faces, but has the bytes of 11"),
    "junk.stl": (binary_stl() + bytes(range(100, 200)), "12 faces, but has the bytes of 14"),
    "cut text.stl": (STL[: STL.rindex("facet normal")], "endsolid"),
    "cut.ply": (binary_ply("<")[:-5], "9 faces but ends after 8"),
    "few.ply": (PLY.replace("face 9", "face 8"), "8 faces, but holds more"),
    "none.ply": (PLY.replace("face 9", "face 0"), "0 faces, but holds more"),
    "few binary.ply": (binary_ply(">").replace(b"face 9", b"face 4"), "4 faces, but holds more"),
    "unnamed.ply": (PLY.replace("vertex_indices", "corners"), "without `vertex_indices`"),
    "strips.ply": (PLY.replace("element face", "element tristrips"), "triangle strips"),
    "twice.ply": (PLY.replace("element face", "element vertex"), "element twice"),
    "header.ply": (PLY.replace("float z", "real z"), "header line"),
    "cut.glb": (GLB[:-40], "glTF"),
    "list.gltf": ("[]", "glTF"),
    "chair.txt": (OFF, "not a mesh file"),
}


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_is_the_box(mesh):
    torch.testing.assert_close(sz.project(mesh, GRID), sz.project(sz.Mesh(VERTICES, CUBE_FACES), GRID))


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_equals_its_clean_twin(tmp_path, name):
    assert_is_the_box(sz.read_mesh(write(tmp_path / name, ORDINARY[name])))


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_named_with_its_cause(tmp_path, name):
    content, cause = BROKEN[name]
    with pytest.raises(sz.InputError, match=f"{name}: .*{cause}"):
        sz.read_mesh(write(tmp_path / name, content))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        "colours.off",
        "binary.off",
        "slashes.obj",
        "text.stl",
        "binary.stl",
        "text.ply",
        "big.ply",
        "y up.glb",
    ],
)
def test_damage_gives_a_finite_map_or_an_input_error(tmp_path, name):
    clean, chance = write(tmp_path / name, ORDINARY[name]).read_bytes(), random.Random(0)
    refused = 0
    for _ in range(300):
        at = chance.randrange(len(clean))
        patch = chance.choice(
            [b"", b"-", b"9", b"\n", b" ", b"e300", b"9" * 25, b"\xff", chance.randbytes(2)]
        )
        try:
            mesh = sz.read_mesh(
                write(
                    tmp_path / name,
                    clean[:at] + patch + clean[at + chance.choice([0, 1, len(patch), 999]) :],
                )
            )
            assert sz.project(mesh, GRID, "depth,rays,shading").isfinite().all()
        except sz.InputError:
            refused += 1
    assert 0 < refused < 300


def test_numbers_equal_pythons():
    chance = random.Random(0)
    forms = ["{:f}", "{!r}", "{:.17e}", "{:+.3E}", "{:.0f}.", "{:.30f}"]
    words = [
        chance.choice(forms).format(chance.gauss(0, 1) * 10.0 ** chance.randint(-30, 30))
        for _ in range(3000)
    ]
    words += [".5", "-0", "NaN", "-inf", "Infinity", "1e999", "1e-999", "0e999"]
    np.testing.assert_allclose(
        read_lines(" ".join(words).encode()).values, list(map(float, words)), rtol=3e-15
    )


def test_a_concave_polygon_keeps_its_area(tmp_path):
    outline = [(2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (2, 0)]
    mesh = sz.read_mesh(write(tmp_path / "l.obj", lines(outline, "v {} 0 {}") + "f 1 2 3 4 5 6"))
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).area == pytest.approx(3)


def test_faces_with_nan_vertices_are_dropped_and_counted(tmp_path):
    with pytest.warns(sz.InputWarning, match=r"nan\.obj: dropped 1 of 13"):
        assert_is_the_box(sz.read_mesh(write(tmp_path / "nan.obj", OBJ + "v nan 0 0\nf 1 2 9\n")))


def test_up_overrides_the_format(tmp_path):
    lying = lines(VERTICES[:, [0, 2, 1]] * [1, 1, -1], "v {} {} {}") + lines(CUBE_FACES + 1, "f {} {} {}")
    assert_is_the_box(sz.read_mesh(write(tmp_path / "y.obj", lying), up="y"))
    assert_is_the_box(
        sz.read_mesh(
            write(tmp_path / "z.glb", trimesh.Trimesh(VERTICES, CUBE_FACES).export(file_type="glb")), up="z"
        )
    )


@pytest.fixture
def scene(tmp_path):
    """Two instances of one part, with the geometry in files beside the header."""
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.Trimesh(VERTICES, CUBE_FACES), geom_name="part")
    scene.graph.update(
        "copy", geometry="part", matrix=trimesh.transformations.translation_matrix([0, 10, 0])
    )
    for name, content in scene.export(file_type="gltf").items():
        write(tmp_path / name, content)
    return tmp_path / "model.gltf"


def test_a_scenes_instances_are_placed_and_merged(scene):
    mesh = sz.read_mesh(scene)
    assert len(mesh.faces) == 24
    assert mesh.vertices[:, 2].max() == pytest.approx(10 + VERTICES[:, 1].max())


def test_a_digest_covers_the_buffers(scene):
    before, buffer = MeshFile.read(scene).digest(), next(scene.parent.glob("*.bin"))
    buffer.write_bytes(buffer.read_bytes()[::-1])
    assert MeshFile.read(scene).digest() != before


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda h: h["buffers"][0].update(uri="../secret.bin"), "outside its folder"),
        (lambda h: h["buffers"][0].update(uri="gone.bin"), "gone.bin: No such file"),
        pytest.param(
            lambda h: h["meshes"][0]["primitives"][0].update(extensions={"KHR_draco_mesh_compression": {}}),
            "pip install DracoPy",
            marks=pytest.mark.skipif(bool(find_spec("DracoPy")), reason="Draco can be decoded"),
        ),
    ],
)
def test_gltf_that_cannot_be_read_right_is_refused(scene, edit, cause):
    header = json.loads(scene.read_text())
    edit(header)
    with pytest.raises(sz.InputError, match=cause):
        sz.read_mesh(write(scene, json.dumps(header)))


@pytest.mark.parametrize(
    "name",
    ["bed_0001.off", "torus.STL", "cube_blender_uv.ply", "quadknot.obj", "multibody.stl", "nested.glb"],
)
def test_real_files_equal_trimesh(real_data, name):
    ours, theirs = (
        sz.read_mesh(real_data / "meshes" / name, up="z"),
        trimesh.load_mesh(real_data / "meshes" / name),
    )
    torch.testing.assert_close(
        sz.project(ours, GRID), sz.project(sz.Mesh(theirs.vertices, theirs.faces), GRID)
    )
