"""The stencils that take one grid's values to another's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from spherize.console import in_threads
from spherize.grids import Grid, Perspective
from spherize.jit import kernel
from spherize.resampling.points import points_in
from spherize.resampling.taps import fill_taps
from spherize.stencil import Layout, Stencil, planned
from spherize.stencil.kernels import pack_taps

Array = NDArray[Any]
POINTS_PER_JOB = 2**15  # few enough to stay in the processor's cache
POINT_BYTES = 36  # in a plan of four taps in float32
# A plan of more points is made in blocks, and not kept.
KEPT_POINTS, BLOCK_POINTS = 2**23, 2**20


class Sampling(NamedTuple):
    """Everything that decides a plan."""

    source: Grid
    target: Grid
    rotation: tuple[float, ...] | None
    taps: int  # 4 interpolate, and 1 copies
    samples: int  # each target pixel averages the square of this many points
    dtype: str


def blocks(sampling: Sampling) -> Iterator[tuple[slice, Stencil]]:
    """Stretches of the target's pixels, each with its stencil. A row without taps is not covered."""
    size, points = sampling.target.size, sampling.samples**2
    if size * points <= KEPT_POINTS:
        yield slice(0, size), (_turned if sampling.rotation else _kept)(sampling)
        return
    step = max(BLOCK_POINTS // points, 1)
    for start in range(0, size, step):
        yield slice(start, start + step), _plan(sampling, start, min(start + step, size))


def _whole(sampling: Sampling) -> Stencil:
    return _plan(sampling, 0, sampling.target.size)


# A random rotation is often given to a photo and then to its depth, and is still never seen again.
_kept, _turned = planned(_whole), planned(_whole, calls=3)


def _plan(sampling: Sampling, start: int, stop: int) -> Stencil:
    source, target, rotation, taps, samples, dtype = sampling
    pixels = np.empty((stop - start, samples**2 * taps), np.int32)
    weights = np.empty(pixels.shape, dtype)
    step = max(POINTS_PER_JOB // samples**2, 1)

    def fill(first: int) -> None:
        points, rows = (
            points_in(target, first, min(first + step, stop), samples),
            slice(first - start, first - start + step),
        )
        if rotation is not None:
            _turn_back(np.reshape(rotation, (3, 3)), points)
        fill_taps(source, points, pixels[rows].reshape(-1, taps), weights[rows].reshape(-1, taps))
        if samples > 1:
            _average(pixels[rows], weights[rows])

    in_threads(fill, range(start, stop, step))
    values, indices = weights.reshape(-1), pixels.reshape(-1)
    if samples > 1 or isinstance(source, Perspective):  # which leave gaps
        offsets = pack_taps(pixels, weights, values, indices, gaps_are_last=True)
    else:
        offsets = np.arange(0, pixels.size + 1, pixels.shape[1], dtype=np.int32)
    entries = [x if offsets[-1] == x.size else x[: offsets[-1]].copy() for x in (values, indices)]
    matrix = csr_array((*entries, offsets), shape=(len(pixels), source.size))
    return Stencil(matrix, Layout(1, source.size), Layout(1, len(pixels)))


@kernel
def _turn_back(rotation: Array, points: Array) -> None:
    for i in range(points.shape[1]):
        x, y, z = points[0, i], points[1, i], points[2, i]
        for axis in range(3):
            points[axis, i] = rotation[0, axis] * x + rotation[1, axis] * y + rotation[2, axis] * z


@kernel
def _average(pixels: Array, weights: Array) -> None:
    """Merge each row's taps of one pixel, and make them sum to 1. The places left over get pixel −1."""
    for row in range(len(pixels)):
        count, total = 0, 0.0
        for tap in range(pixels.shape[1]):
            pixel, weight = pixels[row, tap], weights[row, tap]
            if weight == 0:
                continue
            total += weight
            for earlier in range(count - 1, max(count - 32, -1), -1):
                if pixels[row, earlier] == pixel:
                    weights[row, earlier] += weight
                    break
            else:
                pixels[row, count], weights[row, count] = pixel, weight
                count += 1
        for tap in range(count):
            weights[row, tap] /= total
        pixels[row, count:] = -1
