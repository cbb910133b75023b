"""Wavefront OBJ. Only `v` and `f` lines are read, so materials are never loaded."""

import re

import numpy as np

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers
from spherize.io.text import Lines, indices, read_lines, without_bom
from spherize.meshes.polygons import triangulate

_CONTINUATION = re.compile(rb"\\[ \t]*\n(?![ \t]*[a-zA-Z#])")
_STATEMENT = re.compile(rb"\n[ \t]*([vf])[ \t]")
_VERTEX = re.compile(rb"\n[ \t]*v[ \t]([^\n]*)")
_FACE = re.compile(rb"\n[ \t]*f[ \t]([^\n]*)")
_TEXTURE_AND_NORMAL = re.compile(rb"/\S*")


def parse_obj(data: bytes) -> tuple[Floats, Integers]:
    text = b"\n" + without_bom(data).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = _CONTINUATION.sub(b" ", text)
    points, polygons = _VERTEX.findall(text), _FACE.findall(text)
    if not points:
        raise InputError("has no `v` lines, so it is not a Wavefront OBJ mesh")
    vertices = _numbers(b"\n".join(points), len(points), "v").columns(0, len(points), 3, "vertex")
    faces = _numbers(_TEXTURE_AND_NORMAL.sub(b"", b"\n".join(polygons)), len(polygons), "f")
    corners, sizes = indices(faces.values), faces.lengths
    if (sizes < 3).any():
        raise InputError(f"face {np.argmax(sizes < 3) + 1} has fewer than 3 vertices")
    if (corners < 0).any():  # these count back from the last vertex above the face
        is_vertex = np.array(_STATEMENT.findall(text)) == b"v"
        above = np.repeat(np.cumsum(is_vertex)[~is_vertex], sizes)
        corners = np.where(corners < 0, corners + above + 1, corners)
    return vertices.copy(), triangulate(vertices, corners - 1, sizes)


def _numbers(text: bytes, count: int, keyword: str) -> Lines:
    lines = read_lines(text)
    if len(lines.lengths) != count:
        raise InputError(f"has a `{keyword}` line with no numbers")
    return lines
