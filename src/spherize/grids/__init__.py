"""Where pixels lie and who their neighbours are."""

import re

from spherize.errors import InputError
from spherize.grids.equirect import Equirect
from spherize.grids.grid import Grid, Rings

__all__ = ["Equirect", "Grid", "Rings", "parse_grid"]


def parse_grid(text: str) -> Grid:
    """The grid that a recipe or an option names.

    >>> parse_grid("equirect:64").shape, parse_grid("equirect:30x40").shape
    ((64, 128), (30, 40))
    """
    match re.split(r"(?<=[a-z]):|(?<=\d)[x×]", text.lower().replace(" ", "")):
        case ["equirect", *sizes] if 1 <= len(sizes) <= 2 and all(map(str.isdecimal, sizes)):
            return Equirect(*map(int, sizes))
    raise InputError(f"unknown grid {text!r}: write equirect:HEIGHT or equirect:HEIGHTxWIDTH")
