"""STEP (ISO 10303-21), which Open CASCADE cuts into triangles."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers
from spherize.io.shapes.gltf import parse_gltf
from spherize.io.shapes.gltf_document import read_document
from spherize.io.shapes.step_entities import Entities
from spherize.io.text import without_bom
from spherize.meshes.vectors import normals_of

# In a process of its own, since Open CASCADE prints to standard output, can crash on a damaged file, and
# can loop for ever. The watchdog ends that process even if its parent was killed.
_CONVERT = """
import faulthandler, pathlib, sys
out, tolerance, seconds = sys.argv[1], *map(float, sys.argv[2:])
faulthandler.dump_traceback_later(seconds + 5, exit=True)
sys.modules["trimesh"] = None  # cascadio would import it, slowly, to register a plug-in
import cascadio
options = dict(tol_linear=tolerance, tol_relative=True, tol_angular=0.2, merge_primitives=False)
pathlib.Path(out).write_bytes(cascadio.load(sys.stdin.buffer.read(), **options))
"""
MILLIMETRES_PER_METRE = 1000
# How far triangles may lie from the surface, relative to an edge's length. The second is for files on
# which the first fails or never ends.
TOLERANCES = (0.01, 0.1)
SECONDS, SECONDS_PER_MEGABYTE = 15, 5  # for each tolerance
# Openings below this share of the area are cracks, or faces too small to show on a map.
MAX_OPENING = 1e-5
_WAY_OUT = "export it as STL or glTF from its CAD program"


def parse_step(data: bytes) -> tuple[Floats, Integers]:
    """In millimetres, whatever unit the file declares."""
    data = without_bom(data)
    if not 0 <= data.find(b"ISO-10303-21") < data.rfind(b"END-ISO-10303-21"):
        raise InputError("does not run from ISO-10303-21 to END-ISO-10303-21; copy or export it again")
    entities = Entities(data)
    if (part := entities.external_part()) is not None:
        example = f", such as {part!r}" * bool(part)
        raise InputError(f"keeps parts in other files{example}; export the assembly as one file")
    if not find_spec("cascadio"):
        raise InputError("is a STEP file; run `pip install cascadio` to read it")
    seconds = round(SECONDS + SECONDS_PER_MEGABYTE * len(data) / 1e6)
    for tolerance in TOLERANCES:
        try:
            glb = _convert(data, tolerance, seconds)
        except subprocess.TimeoutExpired:
            cause = f"Open CASCADE did not finish cutting it into triangles in {seconds} s"
            continue
        vertices, faces = parse_gltf(glb, {})
        if _is_complete(entities, glb, vertices, faces):
            return MILLIMETRES_PER_METRE * vertices, faces
        cause = "its mesh is incomplete, since Open CASCADE fails on some of its faces"
    raise InputError(f"{cause}; {_WAY_OUT}")


def _convert(data: bytes, tolerance: float, seconds: int) -> bytes:
    """A GLB with one primitive for each face that could be meshed."""
    with TemporaryDirectory() as folder:
        out = Path(folder, "part.glb")
        command = [sys.executable, "-P", "-c", _CONVERT, str(out), str(tolerance), str(seconds)]
        done = subprocess.run(command, input=data, capture_output=True, cwd=folder, timeout=seconds)
        if done.returncode or b"**** ERR" in done.stdout or not (glb := out.read_bytes()):
            raise InputError("is damaged, or has no surface that Open CASCADE can read; export it again")
    if not read_document(glb)[0].meshes:
        raise InputError(f"has no surface that Open CASCADE can cut into triangles; {_WAY_OUT}")
    return glb


def _is_complete(entities: Entities, glb: bytes, vertices: Floats, faces: Integers) -> bool:
    """Open CASCADE leaves out the faces that it fails on, and says nothing."""
    meshes = read_document(glb)[0].meshes  # the copies of a part share their accessors
    meshed = len({face.attributes.get("POSITION") for mesh in meshes for face in mesh.primitives})
    missing = len({face for shell in entities.shells for face in shell}) - meshed
    if not entities.is_closed():
        return missing <= 0
    # Its repairs also split faces and drop those without area, so the count is no test of a solid. There a
    # lost face leaves an opening, unless its whole shell is lost.
    return missing < min(map(len, entities.shells)) and _open_share(vertices, faces) <= MAX_OPENING


def _open_share(vertices: Floats, faces: Integers) -> float:
    """The area that the rims of a mesh's openings span, as a share of its own."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    points, welded = np.unique(vertices, axis=0, return_inverse=True)
    corners = welded.ravel()[faces]
    edges = np.stack([corners, np.roll(corners, 1, axis=1)], axis=-1).reshape(-1, 2)
    _, first, uses = np.unique(np.sort(edges) @ [len(points), 1], return_index=True, return_counts=True)
    start, end = edges[first[uses % 2 == 1]].T
    graph = coo_array((np.ones(len(start)), (start, end)), shape=(len(points),) * 2)
    count, rim = connected_components(graph, directed=False)
    anchors, spans = np.zeros((count, 3)), np.zeros((count, 3))
    anchors[rim] = points
    np.add.at(spans, rim[start], np.cross(points[start] - anchors[rim[start]], points[end] - points[start]))
    opening, area = (np.linalg.norm(each, axis=1).sum() for each in (spans, normals_of(points[corners])))
    return float(opening / area)
