"""Where pixels lie and who their neighbours are."""

import re

from spherize.errors import InputError
from spherize.grids.equirect import Equirect
from spherize.grids.grid import Grid, RingGrid, Rings
from spherize.grids.healpix import Healpix
from spherize.grids.views import Cubemap, Perspective

__all__ = [
    "Cubemap",
    "Equirect",
    "Grid",
    "Healpix",
    "Perspective",
    "RingGrid",
    "Rings",
    "as_grid",
    "parse_grid",
]

_GRID = re.compile(r"([a-z]+):(\d{1,9})(?:[x×](\d{1,9}))?((?:,[^,]+)*)")
_ANGLE = re.compile(r"(fov|yaw|pitch)=([-+]?\d+\.?\d*)")


def parse_grid(text: str) -> Grid:
    """The grid that a recipe or an option names.

    >>> parse_grid("equirect:64").shape, parse_grid("equirect:30x40").shape, parse_grid("healpix:1").shape
    ((64, 128), (30, 40), (48,))
    >>> parse_grid("perspective:480x640,fov=60,pitch=-20").pitch
    -20.0
    """
    if parts := _GRID.fullmatch(text.lower().replace(" ", "")):
        sizes, options = [int(size) for size in parts.group(2, 3) if size], parts[4].split(",")[1:]
        angles = {angle[1]: float(angle[2]) for option in options if (angle := _ANGLE.fullmatch(option))}
        match parts[1], sizes, options:
            case "equirect", _, [] | ["poles"]:
                return Equirect(*sizes, poles=bool(options))
            case "healpix", [level], []:
                return Healpix(level)
            case "cubemap", [side], []:
                return Cubemap(side)
            case "perspective", _, _ if len(angles) == len(options):
                return Perspective(sizes[0], sizes[-1], **angles)
    raise InputError(
        f"unknown grid {text!r}: write equirect:HEIGHT, equirect:HEIGHTxWIDTH, healpix:LEVEL, "
        "cubemap:SIDE or perspective:HEIGHTxWIDTH,fov=90,yaw=0,pitch=0"
    )


def as_grid(grid: Grid | str) -> Grid:
    """A grid as it is, or by its name."""
    if isinstance(grid, Grid):
        return grid
    if not isinstance(grid, str):
        raise InputError(f"expected a grid such as sz.Equirect(256), got {grid!r}")
    return parse_grid(grid)


def network_grid(text: str) -> RingGrid:
    """As `parse_grid`, for the grids that networks run on."""
    grid = parse_grid(text)
    if isinstance(grid, Healpix) or (isinstance(grid, Equirect) and not grid.poles):
        return grid
    raise InputError(f"networks do not run on the grid {grid}; choose one like equirect:64 or healpix:5")
