"""A stencil as gathers and products, which every exporter and runtime knows."""

import numpy as np
import torch
from torch import Tensor

from spherize.grids.grid import Floats, Integers
from spherize.stencil.stencil import Stencil


def apply_plainly(stencil: Stencil, x: Tensor) -> Tensor:
    source, target = stencil.source, stencil.target
    batch, channels = x.shape[0] // source.tiles, x.shape[1] // source.depth
    rows = x.permute(0, 2, 3, 1).reshape(batch, source.rows, channels)
    indices, weights = _padded_taps(stencil)

    def gather(indices: Integers) -> Tensor:
        return rows.index_select(1, torch.tensor(indices.ravel().astype(np.int32), device=x.device))

    def constant(values: Floats) -> Tensor:
        return torch.tensor(values, dtype=x.dtype, device=x.device)

    taps = indices.shape[1]
    by_line = weights.reshape(target.tiles * target.height, -1, taps)
    if taps == 1 and np.isin(weights, (0, 1)).all():
        if not weights.all():
            rows = torch.cat([rows, rows.new_zeros(batch, 1, channels)], 1)
        sums = gather(np.where(weights, indices, source.rows))
    elif (by_line == by_line[:, :1]).all():  # weights by latitude: one small product a line
        lines = gather(indices.reshape(by_line.shape).swapaxes(1, 2))
        sums = constant(by_line[:, :1]) @ lines.reshape(batch, len(by_line), taps, by_line.shape[1] * channels)
    else:
        sums = gather(indices[:, 0]) * constant(weights[:, :1])
        for tap in range(1, taps):
            sums = sums + gather(indices[:, tap]) * constant(weights[:, tap, None])
    return target.maps(sums, batch, channels)


def _padded_taps(stencil: Stencil) -> tuple[Integers, Floats]:
    """Each target row's source rows and weights, largest weight first, with zeros to fill: (rows, taps)."""
    matrix = stencil.matrix
    counts = np.diff(matrix.indptr)
    filled = np.arange(max(counts.max(), 1)) < counts[:, None]
    indices, weights = np.zeros(filled.shape, np.int64), np.zeros(filled.shape)
    indices[filled], weights[filled] = matrix.indices, matrix.data
    order = np.argsort(-weights, axis=1)
    return np.take_along_axis(indices, order, 1), np.take_along_axis(weights, order, 1)
