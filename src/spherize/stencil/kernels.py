"""Stencils on the CPU, for rows of few channels or of integers, where `embedding_bag` is slow or absent.

Sources and targets are (images, rows, channels).
"""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from spherize.jit import kernel, parallel_kernel, step
from spherize.simd import add_product, load, splat3, store

Array = NDArray[Any]
# Neighbouring jobs share this many rows of the table, which then stay in the processor's cache.
JOB_VALUES = 4096


@kernel
def pack_taps(rows: Array, weights: Array, values: Array, indices: Array, gaps_are_last: bool) -> Array:
    """Fill a CSR matrix's `values` and `indices` with the taps that read something, and give its offsets.

    They may be the same memory as `weights` and `rows`. With `gaps_are_last`, a negative tap ends its row.
    """
    offsets, count = np.zeros(len(rows) + 1, np.int32), 0
    for row in range(len(rows)):
        for tap in range(rows.shape[1]):
            weight, index = weights[row, tap], rows[row, tap]
            if gaps_are_last and index < 0:
                break
            values[count], indices[count] = weight, index
            count += (index >= 0) & (weight != 0)
        offsets[row + 1] = count
    return offsets


@step
def _job(job: int, target: Array) -> tuple[int, int, int]:
    images, rows, channels = target.shape
    block, image = divmod(np.int64(job), images)
    size = max(JOB_VALUES // channels, 1)
    return image, block * size, min(block * size + size, rows)


@step
def _job_count(target: Array) -> int:
    images, rows, channels = target.shape
    return images * -(-rows // max(JOB_VALUES // channels, 1))


@step
def _plus(colour: Any, weight: Any, rows: Array, row: int) -> Any:
    return add_product(colour, load(colour, rows, np.uint64(3) * row), weight)


@parallel_kernel
def copy_rows(indices: Array, source: Array, target: Array) -> None:
    for job in prange(_job_count(target)):
        image, start, stop = _job(job, target)
        rows, out, channels = (
            source[image].reshape(-1),
            target[image].reshape(-1),
            np.uint64(target.shape[2]),
        )
        for channel in range(channels):  # outermost, since so short a loop would cost more than it copies
            for row in range(np.uint64(start), np.uint64(stop)):
                pick = indices[row]
                out[row * channels + channel] = (
                    rows[np.uint64(pick) * channels + channel] if pick >= 0 else 0
                )


@parallel_kernel
def blend_rows(
    offsets: Array, indices: Array, weights: Array, source: Array, target: Array, first: Any
) -> None:
    """Sums start at `first`, which sets their type, and at ½ makes an integer target round."""
    channels = target.shape[2]
    for job in prange(_job_count(target)):
        image, start, stop = _job(job, target)
        rows, out = source[image].reshape(-1), target[image].reshape(-1)
        if channels == 1:
            for row in range(np.uint64(start), np.uint64(stop)):
                total = first
                for tap in range(offsets[row], offsets[row + np.uint64(1)]):
                    total += weights[tap] * rows[indices[tap]]
                out[row] = total
        elif channels == 3:
            one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
            for row in range(np.uint64(start), np.uint64(stop)):
                colour, at, end = splat3(first), np.uint64(offsets[row]), offsets[row + one]
                while at + three < end:  # four at a time, as interpolation has them
                    for more in (np.uint64(0), one, two, three):
                        colour = _plus(colour, weights[at + more], rows, indices[at + more])
                    at += three + one
                for rest in range(at, end):
                    colour = _plus(colour, weights[rest], rows, indices[rest])
                store(colour, out, three * row)
        else:
            totals = np.empty(channels, weights.dtype)
            for row in range(start, stop):
                totals[:] = first
                for tap in range(offsets[row], offsets[row + 1]):
                    weight, values = weights[tap], source[image, indices[tap]]
                    for channel in range(channels):
                        totals[channel] += weight * values[channel]
                for channel in range(channels):
                    target[image, row, channel] = totals[channel]
