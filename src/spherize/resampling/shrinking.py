"""Averaging a map onto a coarser grid of its own kind, one axis at a time, which needs no large table."""

import math
from dataclasses import replace

import numpy as np
from torch import Tensor

from spherize.grids import Cubemap, Equirect, Grid, Healpix, Perspective
from spherize.grids.grid import Floats
from spherize.stencil import Layout, Stencil, planned

# The levels that HEALPix is averaged by at a time. A longer sum would lose its terms to rounding.
LEVELS_AT_ONCE = 6


def coarser(grid: Grid, spacing: float) -> Grid:
    """The coarsest such grid whose pixels are at most about that far apart."""
    if isinstance(grid, Equirect):
        sizes = (
            min(math.ceil(angle / spacing), n)
            for angle, n in zip((np.pi, 2 * np.pi), grid.shape, strict=True)
        )
        return Equirect(*sizes)
    factor = max(int(spacing / grid.spacing[0]), 1)
    if isinstance(grid, Healpix):
        return Healpix(max(grid.level - factor.bit_length() + 1, 0))
    if isinstance(grid, Cubemap):
        return Cubemap(-(-grid.side // factor))
    assert isinstance(grid, Perspective)
    factor = max(n for n in range(1, factor + 1) if grid.height % n == grid.width % n == 0)  # square pixels
    return replace(grid, height=grid.height // factor, width=grid.width // factor)


def is_coarser_twin(source: Grid, target: Grid) -> bool:
    """Whether the target's pixels are blocks of the source's, which can be averaged directly."""
    if (
        type(source) is not type(target)
        or isinstance(source, Perspective)
        or getattr(target, "poles", False)
    ):
        return False
    ratios = [old / new for old, new in zip(source.shape, target.shape, strict=True)]
    return all(ratio >= 3 or ratio.is_integer() for ratio in ratios) and source.size > target.size


def shrink(rows: Tensor, source: Grid, target: Grid) -> Tensor:
    """Maps (images, pixels, channels) on a coarser grid of the same kind."""
    images, _, channels = rows.shape
    if isinstance(source, Healpix) and isinstance(target, Healpix):
        if source.level - target.level > LEVELS_AT_ONCE:
            middle = Healpix(source.level - LEVELS_AT_ONCE)
            return shrink(shrink(rows, source, middle), middle, target)
        children = _along(source, target, 0).product(rows.reshape(images * target.size, -1, channels))
        return children.view(images, target.size, channels)
    (height, width), lines = source.shape[-2:], images * math.prod(target.shape[:-1])
    rows = _along(source, target, 0).product(rows.reshape(-1, height, width * channels))
    return _along(source, target, 1).product(rows.view(lines, width, channels)).view(images, -1, channels)


@planned
def _along(source: Grid, target: Grid, axis: int) -> Stencil:
    if isinstance(source, Healpix):
        return _overlaps(np.linspace(0, 1, source.size // target.size + 1), np.array([0.0, 1.0]))
    if not (isinstance(source, Equirect) and isinstance(target, Equirect)):
        return _overlaps(*(np.linspace(0, 1, grid.shape[axis - 2] + 1) for grid in (source, target)))
    return _overlaps(source.edges()[axis], target.edges()[axis])


def _overlaps(old: Floats, new: Floats) -> Stencil:
    """How much of each new cell each old one covers, by their edges. Past its ends, `old` repeats."""
    count, period = len(old) - 1, old[-1] - old[0]
    edges = np.concatenate([old[:-1] - period, old[:-1], old + period])
    first, stop = np.searchsorted(edges, new[:-1], "right") - 1, np.searchsorted(edges, new[1:])
    cells = np.minimum(first[:, None] + np.arange((stop - first).max()), 3 * count - 1)
    shares = np.minimum(edges[cells + 1], new[1:, None]) - np.maximum(edges[cells], new[:-1, None])
    shares = np.where(shares > 1e-6 * (edges[cells + 1] - edges[cells]), shares, 0)
    weights = shares / shares.sum(axis=1, keepdims=True)
    return Stencil.from_taps(cells % count, weights, Layout(1, count), Layout(1, len(cells)))
