"""What a STEP file says that it holds, by which the work of Open CASCADE is checked."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

# Writers forget to double the apostrophes in names, so only one that ends an argument ends a string.
_STRING = rb"'(?:[^']++|''|'(?!\s*+[,)]))*+'?"
_STRING_OR_COMMENT = re.compile(rb"(%s)|/\*.*?(?:\*/|\Z)" % _STRING, re.S)
_ENTITY = re.compile(rb"#(\d++)\s*=[\s(]*(\w+)((?:[^';]++|%s)*+);?" % _STRING)
_REFERENCE_OR_STRING = re.compile(rb"#(\d+)|(%s)" % _STRING)
_FACES = (b"ADVANCED_FACE", b"FACE_SURFACE")
_SHELLS = (b"CLOSED_SHELL", b"OPEN_SHELL")
_ASSIGNMENT = b"APPLIED_EXTERNAL_IDENTIFICATION_ASSIGNMENT"
_STEP_FILE = re.compile(rb"\.(stp|step|stpz|p21)$", re.I)
_PAPERWORK = re.compile(
    rb"^https?:|\.(pdf|docx?|xlsx?|pptx?|od[tsp]|rtf|txt|md|csv|html?|xml|png|jpe?g|tiff?|bmp|gif|svg"
    rb"|dxf|dwg|drw|slddrw|catdrawing|idw)$",
    re.I,
)


class Entities:
    """A file's entities by their numbers. A complex one goes by the first of its types."""

    def __init__(self, data: bytes) -> None:
        text = _STRING_OR_COMMENT.sub(rb"\1", data).translate(None, b"\r\n")
        self._entities = {found[1]: (found[2].upper(), found[3]) for found in _ENTITY.finditer(text)}

    @cached_property
    def shells(self) -> list[list[bytes]]:
        """The faces of each shell that belongs to a shape, which leaves out construction geometry."""
        todo = [key for key, (kind, _) in self._entities.items() if kind.endswith(b"SHAPE_REPRESENTATION")]
        shells, seen = [], set(todo)
        while todo:
            kind, below = self._kind(key := todo.pop()), self._references(key)
            if kind in _SHELLS:
                shells.append([face for face in below if self._kind(face) in _FACES])
            elif kind.endswith((b"SHAPE_REPRESENTATION", b"BREP", b"VOIDS", b"SURFACE_MODEL", b"SHELL")):
                todo += set(below) - seen
                seen.update(below)
        return [faces for faces in shells if faces]

    def is_closed(self) -> bool:
        """Whether the edges of the shells' faces pair up, as a solid's do."""
        edges: Counter[frozenset[bytes]] = Counter()
        for loop in self._loops():
            below = self._references(loop)
            if self._kind(loop) == b"POLY_LOOP":
                edges.update(map(frozenset, zip(below, below[1:] + below[:1], strict=True)))
            elif self._kind(loop) == b"EDGE_LOOP":
                edges.update(frozenset(self._references(edge)[-1:]) for edge in below)
        return bool(self.shells) and all(uses % 2 == 0 for uses in edges.values())

    def external_part(self) -> str | None:
        """The name of a file that holds some of the shape, which is "" if it is not given."""
        kinds = {kind for kind, _ in self._entities.values()}
        # A lone part with its own faces may refer to anything, such as the CAD file that it came from.
        needs_parts = b"NEXT_ASSEMBLY_USAGE_OCCURRENCE" in kinds or not self.shells
        for key, (kind, _) in self._entities.items():
            if kind in (b"DOCUMENT", b"DOCUMENT_FILE", _ASSIGNMENT):
                names = self._strings(key)[:1]
                if names and _STEP_FILE.search(names[0]):
                    return names[0].decode(errors="replace")
            if kind == _ASSIGNMENT and b"DOCUMENT_FILE" in kinds:
                below = self._references(key)
                files = [other for other in below if self._kind(other) == b"DOCUMENT_FILE"]
                if below and not files:
                    continue
                names += [name for file in files for name in self._strings(file)]
                if not names or (needs_parts and not any(map(_PAPERWORK.search, names))):
                    return b"".join(names[:1]).decode(errors="replace")
        return None

    def _loops(self) -> Iterator[bytes]:
        for face in {face for faces in self.shells for face in faces}:
            for bound in self._references(face):
                if self._kind(bound).endswith(b"BOUND"):
                    yield from self._references(bound)

    def _kind(self, key: bytes) -> bytes:
        return self._entities.get(key, (b"", b""))[0]

    def _arguments(self, key: bytes) -> list[tuple[bytes, bytes]]:
        return _REFERENCE_OR_STRING.findall(self._entities.get(key, (b"", b""))[1])

    def _references(self, key: bytes) -> list[bytes]:
        return [reference for reference, _ in self._arguments(key) if reference]

    def _strings(self, key: bytes) -> list[bytes]:
        return [text for _, quoted in self._arguments(key) if (text := quoted[1:-1].strip())]
