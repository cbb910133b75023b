"""`classes.txt`: a class a line, with its index and its colour if the line gives them.

CVAT's `labelmap.txt` says the same in another form.
"""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from spherize.errors import InputError, naming
from spherize.io.maps.map import IGNORED
from spherize.io.text import read_text

_GAP = r"[\s,;:=]+"
_COLOUR = re.compile(
    rf"(?:^|{_GAP})(?:#(?P<hex>[0-9a-f]{{6}})|\"?(?:rgb)?[(\[]?\s*(?P<rgb>\d{{1,3}}(?:[\s,;]+\d{{1,3}}){{2}})\s*[)\]]?\"?)"
    r"(?=[\s,;:]*$|[\s,;:=]+[^\d\s,;:=])",
    re.IGNORECASE,
)
_INDEX = re.compile(rf"(\d+)[.)]?{_GAP}(.+)")
_LABEL = re.compile(r"([^:]*[^:\s])\s*:\s*(\d{1,3}(?:\s*,\s*\d{1,3}){2})?\s*(?::[^:]*){0,2}")
_HEADINGS = {"id", "index", "name", "class", "class_name", "label", "colour", "color", "r", "g", "b"}


class Classes(NamedTuple):
    names: list[str]
    colours: dict[int, int]  # from 0xRRGGBB to an index, which may be the ignored one


class _Row(NamedTuple):
    number: int
    place: int
    name: str
    colour: int | None
    is_ignored: bool


def read_classes(path: Path) -> Classes:
    with naming(path):
        lines = [(number, line.strip()) for number, line in enumerate(read_text(path).splitlines(), 1)]
        rows = [
            (number, *_parse(line, number))
            for number, line in lines
            if line and not _is_remark(line, number)
        ]
        is_numbered = all(_INDEX.fullmatch(name) for _, name, _ in rows)
        numbered = []
        for place, (number, name, colour) in enumerate(rows):
            index, name = (
                (int(m[1]), m[2]) if is_numbered and (m := _INDEX.fullmatch(name)) else (place, name)
            )
            numbered.append(
                _Row(number, index, name.strip("\"' "), colour, is_numbered and index == IGNORED)
            )
        return _classes(numbered)


def read_labelmap(path: Path) -> Classes:
    """Lines of `name:r,g,b:parts:actions`. CVAT's label `ignored` marks the pixels that have no class."""
    rows: list[_Row] = []
    with naming(path):
        for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
            if not line or line.startswith("#"):
                continue
            found = _LABEL.fullmatch(line if ":" in line else f"{line}:")
            channels = list(map(int, found[2].split(","))) if found and found[2] else []
            if not found or max(channels, default=0) > 255 or (":" not in line and _COLOUR.search(line)):
                raise InputError(f"line {number} is not a name and a colour, such as `wall:255,128,0::`")
            colour = int.from_bytes(bytes(channels)) if channels else None
            rows.append(_Row(number, len(rows), found[1], colour, found[1] == "ignored"))
        return _classes(rows)


def _classes(rows: list[_Row]) -> Classes:
    names: dict[int, str] = {}
    colours: dict[int, int] = {}
    for row in rows:
        name, index = unicodedata.normalize("NFC", row.name), IGNORED if row.is_ignored else row.place
        if index in names or name in names.values() or row.colour in colours:
            raise InputError(
                f"line {row.number} repeats the index, the name or the colour of an earlier one"
            )
        if index >= IGNORED and not row.is_ignored:
            raise InputError(
                f"line {row.number}: the last class can be {IGNORED - 1}, since {IGNORED} is ignored"
            )
        names[index] = name
        if row.colour is not None:
            colours[row.colour] = index
    names.pop(IGNORED, None)
    if len(names) < 2:
        raise InputError("names fewer than two classes; write one a line")
    return Classes([names.get(index, str(index)) for index in range(max(names) + 1)], colours)


def _is_remark(line: str, number: int) -> bool:
    words = set(re.split(_GAP, line.lower()))
    is_heading = number == 1 and len(words) > 1 and words <= _HEADINGS
    return is_heading or (line.startswith("#") and not _COLOUR.match(line))


def _parse(line: str, number: int) -> tuple[str, int | None]:
    """The line without its colour, and the colour."""
    line = re.sub(r"\s+#(\s.*|$)", "", line)
    found = _COLOUR.search(line)
    if found is None:
        return line.rstrip(",;\t "), None
    name = f"{line[: found.start()]} {line[found.end() :]}".strip(",;:=\t ")
    channels = (
        bytes.fromhex(found["hex"]) if found["hex"] else list(map(int, re.findall(r"\d+", found["rgb"])))
    )
    if max(channels) > 255 or not name:
        raise InputError(
            f"line {number} is not a name and a colour, such as `wall #ff8000` or `wall 255 128 0`"
        )
    return name, int.from_bytes(bytes(channels))
