"""Rays from one origin, arranged so that the rasteriser finds those near a triangle."""

from typing import NamedTuple

import numpy as np

from spherize.grids import RingGrid
from spherize.grids.grid import Floats, Integers
from spherize.plan_cache import cached

Z_BINS = 4096


class Rays(NamedTuple):
    """Rays in bands of latitude from north to south, and by longitude within a band.

    Ray i of band r has the index `start[r] + i` and points along
    (`scale[r] * u[table[r] + i]`, `scale[r] * v[table[r] + i]`, `z[r]`). Rings of equal longitudes share
    their stretch of `u` and `v`, which then stays in the processor's cache.
    """

    top: Floats  # the band's highest and lowest cos φ
    bottom: Floats
    band_at: Integers  # for each bin of cos φ, the first band that may reach down into it
    counts: Integers  # cells of longitude in the band; cell i is centred at (i + phase) / count turns
    phase: Floats
    start: Integers
    table: Integers
    scale: Floats
    z: Floats
    u: Floats
    v: Floats
    # Where rays are scattered, the first ray of each cell, band after band. On a grid, a cell is one ray.
    cells: Integers | None = None


@cached
def grid_rays(grid: RingGrid) -> Rays:
    """A unit ray through each pixel's centre, ring after ring."""
    colatitude, count, phase = grid.rings()
    kinds, kind = np.unique(np.stack([count, phase], axis=1), axis=0, return_inverse=True)
    theta = np.concatenate([(np.arange(n) + shift) * (2 * np.pi / n) for n, shift in kinds])
    z = np.cos(colatitude)
    return Rays(
        top=z,
        bottom=z,
        band_at=_band_at(z),
        counts=count,
        phase=phase,
        start=np.append(0, np.cumsum(count)),
        table=np.append(0, np.cumsum(kinds[:, 0]).astype(np.int64))[kind.ravel()],
        scale=np.sin(colatitude),
        z=z,
        u=np.cos(theta),
        v=np.sin(theta),
    )


def scattered_rays(u: Floats, v: Floats) -> tuple[Rays, Integers]:
    """Rays along (u, v, 1), as a camera that looks up the z axis has them, and the order given to them."""
    z = 1 / np.sqrt(1 + u * u + v * v)
    bands = max(1, int(np.sqrt(len(z) / 2)))
    edges = np.append(np.quantile(z, np.linspace(1, 0, bands, endpoint=False)), z.min())
    band = np.searchsorted(-edges[1:], -z)
    sectors = 2 * bands
    cell = band * sectors + np.floor(np.arctan2(v, u) / (2 * np.pi) * sectors).astype(np.int64) % sectors
    order = np.argsort(cell)
    cells = np.searchsorted(cell[order], np.arange(bands * sectors + 1))
    ones, start = np.ones(bands), cells[::sectors].copy()
    rays = Rays(
        top=edges[:-1],
        bottom=edges[1:],
        band_at=_band_at(edges[1:]),
        counts=np.full(bands, sectors),
        phase=ones / 2,
        start=start,
        table=start,
        scale=ones,
        z=ones,
        u=u[order],
        v=v[order],
        cells=cells,
    )
    return rays, order


def _band_at(bottom: Floats) -> Integers:
    return np.searchsorted(-bottom, np.linspace(-1, 1, Z_BINS + 1))
