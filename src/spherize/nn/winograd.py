"""Winograd's F(4, 3) down the columns: four output rows from six products, and not twelve.

Both transforms are sparse linear maps over rows, so they fold into the stencils on either side.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spherize.grids.grid import Floats, Integers
from spherize.nn.routes import Route
from spherize.nn.window import Window
from spherize.stencil import Layout, Stencil, is_eager

ROWS, PRODUCTS = 4, 6
# Lavin and Gray's matrices Bᵀ, G and Aᵀ, for the points 0, ±1, ±2 and ∞.
_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_FILTER = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])

MIN_CHANNELS = 32
MAX_PIXELS = 2**17  # the tables take 28 entries a pixel


def pays(x: Tensor, weight: Tensor, window: Window, groups: int, height: int) -> bool:
    """Whether halving the products outweighs the transforms. Half precision cannot bear their rounding."""
    outputs, inputs = weight.shape[:2]
    if (window.kernel, window.stride, window.dilation, groups) != (
        (3, 3),
        (1, 1),
        (1, 1),
        1,
    ) or not is_eager(x):
        return False
    if not x.is_cpu or x.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return False
    pixels = x.shape[2] * x.shape[3]
    # The transformed filters are twice the weights' size, and training keeps them and their gradient.
    least = (8 if weight.requires_grad and torch.is_grad_enabled() else 2) * outputs
    is_large = inputs >= MIN_CHANNELS and 2 * inputs >= outputs and len(x) * pixels >= least
    return is_large and pixels <= MAX_PIXELS and -height % ROWS <= height // 4


def to_products(pixels: Integers, source: Layout) -> Stencil:
    """From the source pixels of images (images, rows, columns), which are negative where they are zero."""
    images, rows, columns = pixels.shape
    bands = -(-(rows - 2) // ROWS)
    padded = np.pad(pixels, ((0, 0), (0, bands * ROWS + 2 - rows), (0, 0)), constant_values=-1)
    reads = padded[:, ROWS * np.arange(bands)[:, None] + np.arange(PRODUCTS)].swapaxes(2, 3)
    return Stencil.from_taps(reads[..., None, :], _INPUT, source, Layout(images * bands, columns, PRODUCTS))


def from_products(columns: Integers, weights: Floats, width: int, images: int) -> Stencil:
    """Each output (row, column) sums, for each kernel column, some `columns` (…, 3, n) with `weights`."""
    height, outputs = columns.shape[:2]
    bands, row = -(-height // ROWS), np.arange(height)[:, None, None, None, None]
    pixels = (np.arange(images).reshape(-1, 1, 1, 1, 1, 1) * bands + row // ROWS) * width + columns[
        :, :, None
    ]
    places = 3 * PRODUCTS * pixels.astype(np.int32) + np.arange(3 * PRODUCTS, dtype=np.int32).reshape(
        -1, 3, 1
    )
    shares = _OUTPUT[np.arange(height) % ROWS][:, None, :, None, None] * weights[:, :, None]
    return Stencil.from_taps(
        places, shares, Layout(images * bands, width, 3 * PRODUCTS), Layout(images * height, outputs)
    )


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, before: Stencil, after: Stencil) -> Tensor:
    outputs, inputs = weight.shape[:2]
    filters = weight.new_tensor(_FILTER) @ weight.permute(2, 3, 0, 1).reshape(3, -1)
    if (
        bias is not None
    ):  # the product at the point 1 reaches every row once, and the centre column does not move
        bias = F.pad(bias, (4 * outputs, (3 * PRODUCTS - 5) * outputs))
    return Route((before,), after, groups=PRODUCTS)(x, filters.view(-1, inputs, 1, 1), bias)
