"""Poses that take a grid onto itself, under which a map's pixels only change places."""

import math

import numpy as np

from spherize.grids import RingGrid
from spherize.grids.grid import Floats, Integers
from spherize.plan_cache import cached


def spin_steps(grid: RingGrid) -> int:
    """How many turns about z the grid has."""
    return int(np.gcd.reduce(grid.rings().counts))


def is_symmetry(grid: RingGrid, pose: Floats) -> bool:
    return _steps_turned(pose, spin_steps(grid)) is not None


def pixel_order(grid: RingGrid, pose: Floats) -> Integers | None:
    """The pixel that each one takes its value from, or None if the pose moves pixels off the grid."""
    steps = spin_steps(grid)
    if (turn := _steps_turned(pose, steps)) is None:
        return None
    ring, place, count, twice_phase, pixel_at = _tables(grid)
    shift = turn * count // steps
    is_mirrored = np.linalg.det(pose[:2, :2]) < 0
    place = shift[ring] - twice_phase[ring] - place if is_mirrored else place - shift[ring]
    ring = ring if pose[2, 2] > 0 else len(count) - 1 - ring
    return pixel_at[(np.cumsum(count) - count)[ring] + place % count[ring]]


def _steps_turned(pose: Floats, steps: int) -> int | None:
    """How far a pose turns about z, if it keeps that axis and all lengths, and turns by whole steps."""
    turn = math.atan2(pose[1, 0], pose[0, 0]) * steps / (2 * math.pi)
    found = np.array([*(pose @ pose.T).flat, abs(pose[2, 2]), turn])
    wanted = np.array([*np.eye(3).flat, 1, round(turn)])
    return round(turn) if (np.abs(found - wanted) <= 1e-8 + 1e-5 * np.abs(wanted)).all() else None


@cached
def _tables(grid: RingGrid) -> tuple[Integers, ...]:
    (ring, place), (_, count, phase) = grid.ring_places(), grid.rings()
    ring_index = grid.from_rings(np.arange(grid.size)).astype(np.int64).ravel()
    return ring[ring_index], place[ring_index], count, (2 * phase).astype(np.int64), np.argsort(ring_index)
