"""Winograd's minimal filtering of 3×3 kernels: F(4, 3) down the columns, and F(2, 3) along the rows.

The first halves the products, and both leave a third. SWHDC spaces its taps by the row, so it has only the
first. The transforms are sparse linear maps over pixels, so they fold into the stencils on either side.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from spherize._conv.plan import ConvPlan
from spherize._conv.swhdc_taps import Taps
from spherize._conv.tiles import Tiles
from spherize.grids.grid import Floats, Integers
from spherize.stencil import Layout, Stencil


class Transforms(NamedTuple):
    """Lavin and Gray's matrices Bᵀ, G and Aᵀ."""

    input: Floats
    filter: Floats
    output: Floats

    @classmethod
    def of(cls, *matrices: ArrayLike) -> "Transforms":
        return cls(*(np.array(matrix, np.float64) for matrix in matrices))

    def blocks(self, outputs: int) -> int:
        return -(-outputs // len(self.output))

    def reads(self, size: int) -> Integers:
        """The places that each block reads of `size` inputs, and past them: (blocks, products)."""
        blocks = self.blocks(size - len(self.input) + len(self.output))
        return len(self.output) * np.arange(blocks)[:, None] + np.arange(len(self.input))


# For the points 0, ±1, ±2 and ∞.
FOURS = Transforms.of(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
)
# For 0, ±1 and ∞. Fours both ways would round five times worse.
PAIRS = Transforms.of(
    [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
    np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    [[1, 1, 1, 0], [0, 1, -1, -1]],
)
# Each pixel times each of the kernel's columns, which the stencil after the products then shifts.
COLUMNS = Transforms.of([[1]], np.eye(3), [[1, 1, 1]])

MIN_CHANNELS = 32
MAX_PIXELS = 2**17  # the tables take up to 36 entries a pixel


def is_faster(x: Tensor, weight: Tensor, geometry: Taps | Tiles, groups: int) -> bool:
    """Whether fewer products outweigh the transforms. Half precision cannot bear their rounding."""
    (outputs, inputs, *_), (rows, columns, _) = weight.shape, geometry.window
    if not (rows[:3] == columns[:3] == (3, 1, 1) and groups == 1 and x.is_cpu and x.dtype == torch.float32):
        return False
    height = geometry.output_height
    pixels = x.shape[2] * x.shape[3]
    # The transformed filters are over twice the weights' size, and training keeps them and their gradient.
    least = (5 if weight.requires_grad and torch.is_grad_enabled() else 2) * outputs
    is_large = inputs >= MIN_CHANNELS and 2 * inputs >= outputs and len(x) * pixels >= least
    fits_blocks = -height % len(FOURS.output) <= height // 4
    return is_large and fits_blocks and pixels <= MAX_PIXELS and not torch.is_autocast_enabled("cpu")


def to_products(pixels: Integers, source: Layout, across: Transforms) -> Stencil:
    """From the source pixels of images (images, rows, columns), which are negative where they are zero."""
    rows, columns = FOURS.reads(pixels.shape[1]), across.reads(pixels.shape[2])
    padded = np.pad(pixels.astype(np.int32), ((0, 0), (0, 3), (0, 1)), constant_values=-1)
    weights = np.kron(FOURS.input, across.input)
    reads = padded[:, rows[:, None, :, None], columns[:, None]].reshape(-1, len(weights))
    taps = np.argsort(weights == 0, axis=1, kind="stable")[:, : np.count_nonzero(weights, axis=1).max()]
    target = Layout(len(pixels) * len(rows), len(columns), len(weights))
    return Stencil.from_taps(reads[:, taps], np.take_along_axis(weights, taps, 1), source, target)


def from_products(columns: Integers, weights: Floats, width: int, images: int) -> Stencil:
    """An output (row, column) sums, for each set of products, its `columns` (…, sets, n) by `weights`."""
    (height, outputs, sets, _), (size, products) = columns.shape, FOURS.output.shape
    bands, row, depth = FOURS.blocks(height), np.arange(height), products * sets
    lines = (np.arange(images)[:, None] * bands + row // size).reshape(images, height, 1, 1, 1, 1)
    pixels = (lines * width + columns[:, :, None]).astype(np.int32)
    places = depth * pixels + np.arange(depth, dtype=np.int32).reshape(products, sets, 1)
    shares = FOURS.output[row % size][:, None, :, None, None] * weights[:, :, None]
    source, target = Layout(images * bands, width, depth), Layout(images * height, outputs)
    return Stencil.from_taps(places, shares, source, target)


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, before: Stencil, after: Stencil, across: Transforms
) -> Tensor:
    transform = weight.new_tensor(np.kron(FOURS.filter, across.filter))
    filters = transform @ weight.permute(2, 3, 0, 1).reshape(9, -1)
    y = ConvPlan((before,), after, groups=before.target.depth)(
        x, filters.view(-1, weight.shape[1], 1, 1), None
    )
    return y if bias is None else y.add_(bias[:, None, None])
