"""Stencils on the CPU, for rows of 8 channels or more, in float32 or bfloat16.

A table comes from `table_of`. Sources and targets are (images, rows, channels).
Channels are taken `len(width)` at a time; the last stretch overlaps the one before it, so none is partial.
"""

from typing import Any

import numpy as np
from numba import prange

from spherize.jit import kernel, parallel_kernel
from spherize.simd import add_product, load, store, times, zeros
from spherize.stencil.kernels import Array

ROWS_PER_JOB = 32


def width_for(channels: int) -> tuple[int, ...]:
    return (0,) * (64 if channels % 64 == 0 else 32 if channels >= 32 else 16 if channels >= 16 else 8)


def table_of(offsets: Array, indices: Array, weights: Array) -> tuple[Array, ...]:
    """With the first row of each job, in the order of what the jobs read, which then stays in the cache."""
    starts = np.arange(0, len(offsets) - 1, ROWS_PER_JOB)
    reads = indices.take(offsets[starts], mode="clip") if len(indices) else starts
    return offsets, indices, weights, starts[np.argsort(reads, kind="stable")]


@parallel_kernel
def blend_rows(
    table: Any, taps: Array | None, filters: Array | None, source: Array, target: Array, width: Any
) -> None:
    """With `filters` (taps, channels), each entry is also multiplied by the filter of its tap."""
    offsets, indices, weights, starts = table
    for job in prange(len(target) * len(starts)):
        image, block = divmod(np.int64(job), len(starts))
        _blend(offsets, indices, weights, taps, filters, source[image], target[image], starts[block], width)


@kernel
def _blend(
    offsets: Array,
    indices: Array,
    weights: Array,
    taps: Any,
    filters: Any,
    source: Array,
    target: Array,
    start: int,
    width: Any,
) -> None:
    (rows, channels), zero = target.shape, zeros(width)
    for row in range(start, min(start + ROWS_PER_JOB, rows)):
        for first in range(0, channels, len(width)):
            channel, total = min(first, channels - len(width)), zero
            for entry in range(offsets[row], offsets[row + 1]):
                values = load(zero, source, np.int64(indices[entry]) * channels + channel)
                if taps is not None:
                    values = times(values, load(zero, filters, np.int64(taps[entry]) * channels + channel))
                total = add_product(total, values, weights[entry])
            store(total, target, row * channels + channel)


@parallel_kernel
def filter_gradients(table: Any, source: Array, gradient: Array, totals: Array, width: Any) -> None:
    """Add each tap's samples, times the gradient, to `totals` (shares, taps, channels in whole stretches).

    The table has a row for each output pixel and tap. Each share is summed by one thread, in one order.
    """
    jobs = -(-gradient.shape[1] // ROWS_PER_JOB)
    for share in prange(len(totals)):
        for job in range(
            share * len(source) * jobs // len(totals), (share + 1) * len(source) * jobs // len(totals)
        ):
            image, block = divmod(np.int64(job), jobs)
            _correlate(table, source[image], gradient[image], totals[share], block * ROWS_PER_JOB, width)


@kernel
def _correlate(table: Any, source: Array, gradient: Array, totals: Array, start: int, width: Any) -> None:
    (offsets, indices, weights, _), (rows, channels), zero = table, gradient.shape, zeros(width)
    for first in range(0, channels, len(width)):
        channel = min(first, channels - len(width))
        for tap in range(len(totals)):
            total = load(zero, totals, tap * totals.shape[1] + first)
            for row in range(start, min(start + ROWS_PER_JOB, rows)):
                sample, at = zero, np.uint64(row * len(totals) + tap)
                for entry in range(offsets[at], offsets[at + np.uint64(1)]):
                    values = load(zero, source, np.int64(indices[entry]) * channels + channel)
                    sample = add_product(sample, values, weights[entry])
                total = add_product(total, sample, load(zero, gradient, row * channels + channel))
            store(total, totals, tap * totals.shape[1] + first)
