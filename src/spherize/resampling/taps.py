"""The pixels of a grid that give its value in a direction.

Each function takes directions (3, n) of any length, and fills `pixels` and `weights` (n, 4); or with one
column, for the pixel that holds the direction. A direction that the grid does not cover gets pixel −1.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spherize.grids import Equirect, Grid, Healpix
from spherize.grids.grid import Floats
from spherize.grids.views import Views
from spherize.jit import kernel, step

Array = NDArray[Any]
# A point this near a pixel's centre, in pixels, lies on it, so that aligned grids copy values exactly.
SNAP = 1e-6


def fill_taps(grid: Grid, directions: Floats, pixels: Array, weights: Array) -> None:
    if isinstance(grid, Equirect):
        _in_equirect(*grid.shape, grid.poles, _angles(directions), pixels, weights)
    elif isinstance(grid, Healpix):
        rings = grid.rings()
        _in_healpix(grid.level, *rings, np.cos(rings.colatitude), _angles(directions), pixels, weights)
    elif isinstance(grid, Views):
        _in_views(grid.frames(), grid.shape[-2], grid.shape[-1], grid.step, directions, pixels, weights)


@kernel
def _angles(directions: Floats) -> Floats:
    """φ in half turns and θ in turns, both from 0 to 1."""
    angles = np.empty((2, directions.shape[1]))
    for i in range(directions.shape[1]):
        x, y, z = directions[0, i], directions[1, i], directions[2, i]
        angles[0, i] = _half_turns(math.sqrt(x * x + y * y), z)
        half = _half_turns(abs(y), x) / 2
        angles[1, i] = 1 - half if y < 0 else half
    return angles


@step
def _half_turns(y: float, x: float) -> float:
    """atan2(y, x) / π for y ≥ 0, within 1e-12. Unlike the library's, it vectorises."""
    small, large = min(abs(x), y), max(abs(x), y, 1e-300)
    is_past = small > 0.41421356 * large  # tan(π/8)
    t = (small - large if is_past else small) / (small + large if is_past else large)
    series = 0.0
    for power in range(25, 0, -2):
        series = 1 / power - t * t * series
    angle = t * series / math.pi + (0.25 if is_past else 0.0)
    angle = 0.5 - angle if y > abs(x) else angle
    return 1 - angle if x < 0 else angle


@step
def _split(place: float) -> tuple[int, float]:
    whole = math.floor(place + SNAP)
    return whole, place - whole if place - whole > SNAP else 0.0


@step
def _put_pair(
    pixels: Array, weights: Array, i: int, slot: int, left: int, right: int, share: float, across: float
) -> None:
    pixels[i, slot], pixels[i, slot + 1] = left, right
    weights[i, slot], weights[i, slot + 1] = share * (1 - across), share * across


@kernel
def _in_equirect(
    height: int, width: int, poles: bool, angles: Floats, pixels: Array, weights: Array
) -> None:
    phase = 0.0 if poles else 0.5
    for i in range(len(pixels)):
        y, x = angles[0, i] * (height - poles) - phase, angles[1, i] * width - phase
        if pixels.shape[1] == 1:
            row, column = min(_split(y + 0.5)[0], height - 1), _split(x + 0.5)[0]
            pixels[i, 0], weights[i, 0] = row * width + (column if column < width else 0), 1
            continue
        (top, down), (left, across) = _split(y), _split(x)
        if 0 <= top < height - 1 and 0 <= left < width - 1:
            first = top * width + left
            _put_pair(pixels, weights, i, 0, first, first + 1, 1 - down, across)
            _put_pair(pixels, weights, i, 2, first + width, first + width + 1, down, across)
            continue
        for below in range(2):
            row = top + below
            is_past_pole = row < 0 or row >= height  # where the same row lies, half a turn away
            left, across = _split(x + width / 2 * is_past_pole)
            first, left, right = min(max(row, 0), height - 1) * width, left % width, (left + 1) % width
            _put_pair(
                pixels,
                weights,
                i,
                2 * below,
                first + left,
                first + right,
                down if below else 1 - down,
                across,
            )


@kernel
def _in_healpix(
    level: int,
    colatitudes: Floats,
    counts: Array,
    phases: Floats,
    heights: Floats,
    angles: Floats,
    pixels: Array,
    weights: Array,
) -> None:
    """Linear along the rings above and below, and then between them. A pole is its ring's mean."""
    for i in range(len(pixels)):
        phi, turns = angles[0, i] * math.pi, angles[1, i]
        if pixels.shape[1] == 1:
            pixels[i, 0], weights[i, 0] = _nested(level, math.cos(phi), turns), 1
            continue
        south = np.searchsorted(colatitudes, phi)
        is_polar = south == 0 or south == len(counts)
        if is_polar:
            down = max(1 - min(phi, math.pi - phi) / colatitudes[0], 0.0)  # toward the pole
        else:
            down = (phi - colatitudes[south - 1]) / (colatitudes[south] - colatitudes[south - 1])
        down = 0.0 if down < SNAP else 1.0 if down > 1 - SNAP else down
        for below in range(2):
            ring = min(max(south - 1 + below, 0), len(counts) - 1)
            left, across = _split(turns * counts[ring] - phases[ring])
            at, apart = (left + phases[ring] + 2 * below * is_polar) / counts[ring], 1 / counts[ring]
            pair = _nested(level, heights[ring], at % 1), _nested(level, heights[ring], (at + apart) % 1)
            share = 1 - down if not below else 0.0 if is_polar else down
            _put_pair(pixels, weights, i, 2 * below, pair[0], pair[1], share, across)
        if is_polar:
            weights[i] += down / 4


@step
def _nested(level: int, z: float, turns: float) -> int:
    side, quarters = 1 << level, 4 * turns if turns < 1 else 0.0
    if abs(z) <= 2 / 3:
        rising, falling = int(side * (quarters + 0.5 - 0.75 * z)), int(side * (quarters + 0.5 + 0.75 * z))
        a, b = rising >> level, falling >> level
        face = 4 + (a & 3) if a == b else a & 3 if a < b else 8 + (b & 3)
        x, y = falling & side - 1, side - 1 - (rising & side - 1)
    else:
        quarter, reach = int(quarters), side * math.sqrt(3 * (1 - abs(z)))
        east = min(int((quarters - quarter) * reach), side - 1)
        west = min(int((1 + quarter - quarters) * reach), side - 1)
        face, x, y = (quarter, side - 1 - west, side - 1 - east) if z > 0 else (quarter + 8, east, west)
    return face << 2 * level | _spread(y) << 1 | _spread(x)


@step
def _spread(bits: int) -> int:
    """Put a zero after each of 16 bits."""
    bits = (bits | bits << 8) & 0x00FF00FF
    bits = (bits | bits << 4) & 0x0F0F0F0F
    bits = (bits | bits << 2) & 0x33333333
    return (bits | bits << 1) & 0x55555555


@kernel
def _in_views(
    frames: Floats, height: int, width: int, side: float, directions: Floats, pixels: Array, weights: Array
) -> None:
    for i in range(len(pixels)):
        face, u, v = _seen(frames, directions[0, i], directions[1, i], directions[2, i])
        x, y = u / side + width / 2, v / side + height / 2
        if not (-SNAP <= x <= width + SNAP and -SNAP <= y <= height + SNAP):
            pixels[i], weights[i] = -1, 0
            continue
        if pixels.shape[1] == 1:
            pixels[i, 0] = (face * height + min(int(y + SNAP), height - 1)) * width + min(
                int(x + SNAP), width - 1
            )
            weights[i, 0] = 1
            continue
        if len(frames) == 1:
            x, y = min(max(x, 0.5), width - 0.5), min(max(y, 0.5), height - 0.5)
        elif width > 1:
            x, y = _between_faces(u, v, width)
        (left, across), (top, down) = _split(x - 0.5), _split(y - 0.5)
        for below in range(2):
            pair = (
                _folded(frames, face, top + below, left, height, width),
                _folded(frames, face, top + below, left + 1, height, width),
            )
            _put_pair(pixels, weights, i, 2 * below, pair[0], pair[1], down if below else 1 - down, across)
        for tap in range(4):  # only three pixels meet at a corner of the cube
            if pixels[i, tap] < 0:
                spare = weights[i, tap]
                weights[i] += spare
                weights[i, 3 - tap] -= 2 * spare
                pixels[i, tap], weights[i, tap] = pixels[i, 3 - tap], 0


@step
def _between_faces(u: float, v: float, side: int) -> tuple[float, float]:
    """A place on a cube's face, in pixels. The next face's edge pixels fan out as seen from this one."""
    inner = 1 - 1 / side
    past_u, past_v = max(abs(u) - inner, 0), max(abs(v) - inner, 0)
    if past_u > 0 and past_v <= past_u / 2:
        v /= 1 + past_u / (1 + inner)
    elif past_v > 0 and past_u <= past_v / 2:
        u /= 1 + past_v / (1 + inner)
    elif past_u > 0:  # in the triangle between the three pixels at a corner
        u = math.copysign(inner + (4 * past_u - 2 * past_v) / 3, u)
        v = math.copysign(inner + (4 * past_v - 2 * past_u) / 3, v)
    return (u + 1) * side / 2, (v + 1) * side / 2


@step
def _seen(frames: Floats, x: float, y: float, z: float) -> tuple[int, float, float]:
    """The plane that a direction faces most, and the place on it."""
    face, depth = 0, 1e-300
    for other in range(len(frames)):
        ahead = frames[other, 2, 0] * x + frames[other, 2, 1] * y + frames[other, 2, 2] * z
        face, depth = (other, ahead) if ahead > depth else (face, depth)
    u = frames[face, 0, 0] * x + frames[face, 0, 1] * y + frames[face, 0, 2] * z
    v = frames[face, 1, 0] * x + frames[face, 1, 1] * y + frames[face, 1, 2] * z
    return face, u / depth if depth > 1e-300 else math.inf, v / depth


@kernel
def _folded(frames: Floats, face: int, row: int, column: int, height: int, width: int) -> int:
    """A pixel by its place, which on a cube may lie one step past an edge; −1 past a corner."""
    is_beside, is_below = not 0 <= column < width, not 0 <= row < height
    if len(frames) == 1 or not (is_beside or is_below):
        return (face * height + min(row, height - 1)) * width + min(column, width - 1)
    if is_beside and is_below:
        return -1
    u, v = min(max((2 * column + 1) / width - 1, -1), 1), min(max((2 * row + 1) / width - 1, -1), 1)
    x, y, z = u * frames[face, 0] + v * frames[face, 1] + (1 - 1 / width) * frames[face, 2]
    face, u, v = _seen(frames, x, y, z)
    return (face * width + int((v + 1) * width / 2)) * width + int((u + 1) * width / 2)
