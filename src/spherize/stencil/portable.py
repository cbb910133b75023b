"""A stencil as gathers and products, which every exporter and runtime knows."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from spherize.grids.grid import Floats, Integers


def multiply_plainly(matrix: csr_array, rows: Tensor, line_count: int) -> Tensor:
    """The matrix times (batch, rows, channels). The result's rows form that many lines of latitude."""
    batch, _, channels = rows.shape
    indices, weights = _padded_taps(matrix)

    def gather(indices: Integers) -> Tensor:
        return rows.index_select(1, torch.tensor(indices.ravel().astype(np.int32), device=rows.device))

    def constant(values: Floats) -> Tensor:
        return torch.tensor(values, dtype=rows.dtype, device=rows.device)

    taps = indices.shape[1]
    by_line = weights.reshape(line_count, -1, taps)
    if taps == 1 and np.isin(weights, (0, 1)).all():
        if not weights.all():
            rows = torch.cat([rows, rows.new_zeros(batch, 1, channels)], 1)
        sums = gather(np.where(weights, indices, matrix.shape[1]))
    elif (by_line == by_line[:, :1]).all():  # weights by latitude: one small product a line
        lines = gather(indices.reshape(by_line.shape).swapaxes(1, 2))
        sums = constant(by_line[:, :1]) @ lines.reshape(
            batch, len(by_line), taps, by_line.shape[1] * channels
        )
    else:
        sums = gather(indices[:, 0]) * constant(weights[:, :1])
        for tap in range(1, taps):
            sums = sums + gather(indices[:, tap]) * constant(weights[:, tap, None])
    return sums.reshape(batch, matrix.shape[0], channels)


def _padded_taps(matrix: csr_array) -> tuple[Integers, Floats]:
    """Each target row's source rows and weights, largest weight first, with zeros to fill: (rows, taps)."""
    counts = np.diff(matrix.indptr)
    filled = np.arange(max(counts.max(), 1)) < counts[:, None]
    indices, weights = np.zeros(filled.shape, np.int64), np.zeros(filled.shape)
    indices[filled], weights[filled] = matrix.indices, matrix.data
    order = np.argsort(-weights, axis=1)
    return np.take_along_axis(indices, order, 1), np.take_along_axis(weights, order, 1)
