"""Refusing a file that is past a limit, from its header."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from spherize.errors import InputError, all_or_refuse, naming
from spherize.io.suffixes import FITS_SUFFIXES, IMAGE_SUFFIXES, MESH_SUFFIXES, suffix_of
from spherize.meshes.mesh import MAX_FACES

# The most that the wordiest format, text STL, takes for the most faces.
MAX_BYTES = 320 * MAX_FACES
HEADER_BYTES = 2**16
# The binary data begins on the line after the keyword.
BINARY_OFF = re.compile(rb"(?:\s|#[^\r\n]*+)*+(ST)?(C)?(N)?OFF[ \t]+BINARY[ \t\r]*(?:#[^\n]*)?\n")
# Text, or zeros that fill a block. Numbers in binary have zero bytes between others.
_PADDING = re.compile(rb"\0*+[\t\n\r\x1a -~]*+\0*+")
_TEXT_COUNTS = {
    ".off": re.compile(rb"\A\W*(?:\s|#[^\r\n]*+|[A-Za-z]*OFF)*+\d+[ \t]+(\d{1,20})"),
    ".ply": re.compile(rb"element[ \t]+face[ \t]+(\d{1,20})"),
}


def check_limits(paths: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse the files whose headers their readers would refuse, a line each, before PyTorch is loaded.

    Folders, files that do not exist and other formats are left for their readers to judge.
    """
    all_or_refuse(_refusal(path) for path in map(Path, paths) if path.is_file())


def _refusal(path: Path) -> InputError | None:
    """Each format's reader is imported only for a file of that format."""
    try:
        if (suffix := suffix_of(path)) in MESH_SUFFIXES:
            with naming(path), path.open("rb") as file:
                check_mesh_header(file, suffix)
        elif suffix in IMAGE_SUFFIXES:
            from spherize.io.maps.images import open_image

            with open_image(path):
                pass
        elif suffix in FITS_SUFFIXES:
            from spherize.io.maps.fits import check_fits

            check_fits(path)
        elif suffix == ".npy":
            from spherize.io.maps.npy import open_npy

            open_npy(path)
    except InputError as error:
        return error
    return None


def check_mesh_header(file: BinaryIO, suffix: str) -> None:
    """Refuse a mesh file that is past the limit, and leave any other at its start."""
    header, file_bytes = file.read(HEADER_BYTES), os.fstat(file.fileno()).st_size
    file.seek(0)
    if suffix in _TEXT_COUNTS and (count := _TEXT_COUNTS[suffix].search(header)):
        check_declared(int(count[1]))
    if suffix == ".stl" and 84 + 50 * (faces := int.from_bytes(header[80:84], "little")) <= file_bytes:
        check_declared(faces if b"facet" not in header.lower() else 0)
    if suffix == ".off" and (keyword := BINARY_OFF.match(header)):
        faces = int.from_bytes(header[keyword.end() + 4 : keyword.end() + 8], "big")
        check_declared(faces if 16 * faces <= file_bytes else 0)
    if file_bytes > MAX_BYTES:
        raise InputError(f"has {file_bytes:,} bytes, and the limit is {MAX_FACES:,} faces; simplify it")


def check_declared(faces: int) -> None:
    if faces > MAX_FACES:
        raise InputError(f"declares {faces:,} faces, and the limit is {MAX_FACES:,}; simplify it")


def is_padding(rest: bytes | memoryview) -> bool:
    """Whether what follows a binary file's last declared record is no further record."""
    return _PADDING.fullmatch(rest) is not None


def check_found(what: str, declared: int, found: int) -> None:
    if found < declared:
        raise InputError(f"declares {declared:,} {what} but ends after {found:,}; copy or export it again")
