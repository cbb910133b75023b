"""Geomview's Object File Format."""

import re

import numpy as np

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers
from spherize.io.declared import check_declared, check_found
from spherize.io.text import indices, read_lines, runs, without_bom
from spherize.meshes.polygons import triangulate

# The counts may follow on the keyword's line, even glued to it, as in ModelNet40.
_HEADER = re.compile(
    rb"(?:\s|#[^\r\n]*+)*+(?:(?:ST)?C?N?OFF)?(?:\s|#[^\r\n]*+)*+(\d+)[ \t]+(\d+)[^\r\n]*", re.I
)


def parse_off(data: bytes) -> tuple[Floats, Integers]:
    data = without_bom(data)
    header = _HEADER.match(data)
    if header is None:
        raise InputError("does not begin with OFF and its counts of vertices and faces, in text")
    vertex_count, face_count = int(header[1][:20]), int(header[2][:20])
    check_declared(face_count)
    lines = read_lines(data, header.end())
    found = len(lines.starts) - 1
    check_found("vertices", vertex_count, found)
    check_found("faces", face_count, found - vertex_count)
    if found > vertex_count + face_count:
        raise InputError(
            f"declares {vertex_count} vertices and {face_count} faces, but has {found} lines of "
            "numbers; correct the counts"
        )
    vertices = lines.columns(0, vertex_count, 3, "vertex").copy()

    starts, lengths = lines.starts[vertex_count:-1], lines.lengths[vertex_count:]
    sizes = indices(lines.values[starts])
    if (short := (sizes < 0) | (sizes >= lengths)).any():
        raise InputError(f"face {np.argmax(short) + 1} lists fewer vertices than it declares")
    if (sizes == 3).all():
        corners = lines.columns(vertex_count, found, 4, "face")[:, 1:].ravel()
    else:
        corners = lines.values[runs(starts + 1, sizes)]
    return vertices, triangulate(vertices, indices(corners), sizes)


def format_off(vertices: Floats, faces: Integers) -> bytes:
    text = f"OFF\n{len(vertices)} {len(faces)} 0\n"
    text += "%.9g %.9g %.9g\n" * len(vertices) % tuple(vertices.ravel().tolist())
    text += "3 %d %d %d\n" * len(faces) % tuple(faces.ravel().tolist())
    return text.encode()
