"""`targets.csv`, as spreadsheets save it: a `file` column, columns of numbers, and perhaps `split`."""

import csv
import re
from io import StringIO
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from spherize.console import note
from spherize.errors import InputError, naming
from spherize.io.text import without_bom

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# Thousands that cannot be taken for decimals, as 1,234 alone can.
_THOUSANDS = re.compile(r"(?![-+]?\d+,\d+$)[-+]?[1-9]\d{0,2}([,'\s])\d{3}(\1\d{3})*(\.\d+)?")
_NO_NUMBER = re.compile(r"\W*(n/?a|nan|none|null|inf(inity)?|#.*)?", re.IGNORECASE)
_MAX_PROBLEMS, _HEADING_WITHIN = 20, 2**16


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    file: str
    split: str
    values: tuple[float, ...]


def read_file_list(path: Path) -> str:
    """Text that names files. Bytes that are not UTF-8 are kept, as Python keeps them in a file's name."""
    return without_bom(path.read_bytes()).decode(errors="surrogateescape")


def is_utf8(text: str) -> bool:
    return not re.search("[\udc80-\udcff]", text)


def read_targets(path: Path) -> tuple[list[str], list[Row]]:
    """The names of the columns of numbers, and the rows."""
    with naming(path):
        text = re.sub(r"\Asep=.\r?\n", "", read_file_list(path))
        heading = re.search(r"(?im)^(.*[,;\t])?\W?file\W?([,;\t].*)?$", text[:_HEADING_WITHIN])
        delimiter = max(",;\t", key=(heading[0] if heading else "").count)
        try:
            cells = csv.reader(
                StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=delimiter != "\t"
            )
            table = [(number, [cell.strip() for cell in row]) for number, row in enumerate(cells, 1)]
        except csv.Error as error:
            raise InputError(f"is not a table ({error}); save it as CSV") from error
        table = [(number, row) for number, row in table if any(row)]
        table = list(dropwhile(lambda row: "file" not in map(str.lower, row[1]), table))  # titles above it
        header = table[0][1] if table else []
        if not is_utf8("".join(header) or text):
            raise InputError("is not UTF-8 text; save it in that encoding")
        keys = [name.lower() for name in header]
        # A column without a name is a spreadsheet's spare one, or a data frame's index.
        columns = [place for place, key in enumerate(keys) if key not in ("file", "split", "")]
        if "file" not in keys or not columns or len(table) < 2:
            raise InputError(
                "needs a row that names a `file` column and columns of numbers, and rows below it"
            )
        if repeated := [name for place, name in enumerate(header) if name and keys[place] in keys[:place]]:
            raise InputError(f"has two columns named {repeated[0]!r}")

    body = [(number, row + [""] * (len(header) - len(row))) for number, row in table[1:]]
    remarks = [place for place in columns if _are_remarks([row[place] for _, row in body])]
    if 0 < len(remarks) < len(columns):
        note(f"{path}: passed over the text under {', '.join(repr(header[place]) for place in remarks)}")
        columns = [place for place in columns if place not in remarks]
    numbers = [row[place] for _, row in body for place in columns]
    has_commas = _has_decimal_commas(numbers, delimiter)
    rows, problems = [], []
    for number, row in body:
        texts = [row[place].replace("−", "-") for place in columns]
        texts = [text.translate(str.maketrans(",.", ".,")) for text in texts] if has_commas else texts
        texts = [re.sub(r"[,'\s]", "", text) if _THOUSANDS.fullmatch(text) else text for text in texts]
        if any(row[len(header) :]):
            problems.append(f"row {number} has more cells than the first row has names")
        elif bad := [
            place for place, text in zip(columns, texts, strict=True) if not _NUMBER.fullmatch(text)
        ]:
            problems.append(
                f"row {number} has {row[bad[0]]!r} under {header[bad[0]]!r}, which is no plain number"
            )
        else:
            split = row[keys.index("split")] if "split" in keys else ""
            rows.append(Row(number, row[keys.index("file")], split, tuple(map(float, texts))))
    if problems:
        raise InputError("\n".join(f"{path}: {problem}" for problem in problems[:_MAX_PROBLEMS]))
    return [header[place] for place in columns], rows


def _are_remarks(cells: list[str]) -> bool:
    """Words, and nothing that may be a number with a unit, or the mark of a missing one."""
    return not all(map(_NO_NUMBER.fullmatch, cells)) and not any(re.match(r"\W*\d", cell) for cell in cells)


def _has_decimal_commas(numbers: list[str], delimiter: str) -> bool:
    """Semicolons mean that commas are decimal. Elsewhere 1,234 is ambiguous unless another cell is not."""
    commas = [text for text in numbers if "," in text]
    return (
        bool(commas)
        and (delimiter == ";" or not all(map(_GROUPED.fullmatch, commas)))
        and sum("." in text for text in numbers) < len(commas)
    )
