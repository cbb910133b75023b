"""STEP (ISO 10303-21), which Open CASCADE cuts into triangles."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers
from spherize.io.gltf import parse_gltf
from spherize.io.text import without_bom

# In a process of its own, since Open CASCADE prints to standard output, and can crash on a damaged file.
_CONVERT = """
import pathlib, sys, cascadio
glb = cascadio.load(sys.stdin.buffer.read(), tol_linear=0.01, tol_relative=True, tol_angular=0.2)
pathlib.Path(sys.argv[1]).write_bytes(glb)
"""
MILLIMETRES_PER_METRE = 1000


def parse_step(data: bytes) -> tuple[Floats, Integers]:
    """In millimetres, whatever unit the file declares."""
    data = without_bom(data)
    if b"ISO-10303-21" not in data[:4096] or b"END-ISO-10303-21" not in data:
        raise InputError("does not run from ISO-10303-21 to END-ISO-10303-21; copy or export it again")
    if b"APPLIED_EXTERNAL_IDENTIFICATION_ASSIGNMENT" in data and b"DOCUMENT_FILE" in data:
        raise InputError("keeps parts in other files; export the assembly as one file")
    if not find_spec("cascadio"):
        raise InputError("is a STEP file; run `pip install cascadio` to read it")
    with TemporaryDirectory() as folder:
        out = Path(folder, "part.glb")
        command = [sys.executable, "-P", "-c", _CONVERT, str(out)]
        done = subprocess.run(command, input=data, capture_output=True, cwd=folder)
        if done.returncode or b"**** ERR" in done.stdout or not (glb := out.read_bytes()):
            raise InputError("is damaged, or has no surface that Open CASCADE can read; export it again")
    vertices, faces = parse_gltf(glb, {})
    return MILLIMETRES_PER_METRE * vertices, faces
