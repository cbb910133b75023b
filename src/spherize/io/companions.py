"""The files that a mesh file refers to: its buffers, its materials and their textures."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from spherize.io.suffixes import GLTF_SUFFIXES
from spherize.io.text import without_bom

_HEAD_BYTES = 2**18  # a text format names its companions before its geometry
_STATEMENTS = {
    ".obj": rb"mtllib",
    ".mtl": rb"map_\w+|bump|disp|decal|norm|refl",
    ".ply": rb"comment +TextureFile",
}


def companions_of(path: Path) -> Iterator[Path]:
    """Those that can be told. What is wrong with the file is left for its reader to say."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        for name in _names_in(path):
            for folder in {path.parent, path.resolve().parent}:
                yield (companion := folder / name.replace("\\", "/"))
                if (path.suffix.lower(), companion.suffix.lower()) == (".obj", ".mtl"):
                    yield from companions_of(companion)


def _names_in(path: Path) -> Iterator[str]:
    suffix = path.suffix.lower()
    if suffix not in (*GLTF_SUFFIXES, *_STATEMENTS) or not path.is_file():
        return
    with path.open("rb") as file:
        if suffix in GLTF_SUFFIXES:
            head = file.read(20)
            is_binary = head.startswith(b"glTF")
            text = file.read(int.from_bytes(head[12:16], "little")) if is_binary else head + file.read()
            header = json.loads(text)
            for part in (*header.get("buffers", ()), *header.get("images", ())):
                if not (uri := part.get("uri", "data:")).startswith("data:"):
                    yield unquote(uri)
            return
        head = without_bom(file.read(_HEAD_BYTES))
    for rest in re.findall(rb"(?i)(?<![^\r\n])[ \t]*(?:%b)[ \t]+([^\r\n]+)" % _STATEMENTS[suffix], head):
        # A name may have spaces in it, options before it, or other names beside it.
        words = os.fsdecode(rest).strip().split(" ")
        yield from words
        yield from (" ".join(words[start:]) for start in range(len(words) - 1))
