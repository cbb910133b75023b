"""Where pixels lie and who their neighbours are."""

import re

from spherize.errors import InputError
from spherize.grids.equirect import Equirect
from spherize.grids.grid import Grid, Rings
from spherize.grids.healpix import Healpix

__all__ = ["Equirect", "Grid", "Healpix", "Rings", "parse_grid"]


def parse_grid(text: str) -> Grid:
    """The grid that a recipe or an option names.

    >>> parse_grid("equirect:64").shape, parse_grid("equirect:30x40").shape, parse_grid("healpix:1").shape
    ((64, 128), (30, 40), (48,))
    """
    match re.split(r"(?<=[a-z]):|(?<=\d)[x×]", text.lower().replace(" ", "")):
        case ["equirect", *sizes] if 1 <= len(sizes) <= 2 and all(map(str.isdecimal, sizes)):
            return Equirect(*map(int, sizes))
        case ["healpix", level] if level.isdecimal():
            return Healpix(int(level))
    raise InputError(
        f"unknown grid {text!r}: write equirect:HEIGHT, equirect:HEIGHTxWIDTH or healpix:LEVEL"
    )
