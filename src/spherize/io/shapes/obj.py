"""Wavefront OBJ. Only `v` and `f` lines are read, so materials are never loaded."""

import re

import numpy as np

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers
from spherize.io.text import Lines, indices, read_lines, without_bom
from spherize.meshes.polygons import triangulate

_CONTINUATION = re.compile(rb"\\[ \t]*\n(?![ \t]*[a-zA-Z#])")
_STATEMENT = re.compile(rb"\n[ \t]*(v(?=[ \t])|f(?=[ \t]++[^\s#]))")
_VERTEX = re.compile(rb"\n[ \t]*v[ \t]([^\n]*)")
_FACE = re.compile(rb"\n[ \t]*f[ \t]++([^\s#][^\n]*)")
_TEXTURE_AND_NORMAL = re.compile(rb"/\S*")


def parse_obj(data: bytes) -> tuple[Floats, Integers]:
    text = b"\n" + without_bom(data).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = _CONTINUATION.sub(b" ", text)
    points, polygons = _VERTEX.findall(text), _FACE.findall(text)
    if not points:
        raise InputError("has no `v` lines, so it is not a Wavefront OBJ mesh")
    if b"\nsurf " in text:
        raise InputError("has free-form surfaces; export it with those as polygons")
    vertices = _numbers(b"\n".join(points), len(points), "v").columns(0, len(points), 3, "vertex")
    faces = _numbers(_TEXTURE_AND_NORMAL.sub(b"", b"\n".join(polygons)), len(polygons), "f")
    corners, sizes = indices(faces.values), faces.lengths
    # A face of one or two corners is a stray point or edge, unless the file breaks off in it.
    if polygons and sizes[-1] < 3 and _FACE.match(text, text.rfind(b"\n")):
        raise InputError("ends within a face of fewer than 3 vertices; copy it again, or export it again")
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
