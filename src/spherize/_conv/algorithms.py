"""Which algorithm computes a convolution. Shapes, types and the device decide, and timing never does."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum

import torch
from torch import Tensor

from spherize._conv import dense, im2col, swhdc, tiled, winograd
from spherize._conv.swhdc_bands import in_bands
from spherize._conv.swhdc_taps import Taps
from spherize._conv.tiles import Tiles
from spherize.stencil import Stencil, is_eager, needs_plain_operators
from spherize.stencil.products import is_wide

# What a kernel reads: SWHDC's taps, a window over tiles with a halo, or any stencil of each pixel's taps.
Geometry = Taps | Tiles | Stencil

# A CPU convolution works along a row, and is up to 7 times slower on rows as short as this many pixels
# times the bytes of a value.
SHORT_ROW = 16


class Algorithm(StrEnum):
    PLANAR = "planar"  # no tap leaves the map
    HALO = "halo"  # the planar convolution of tiles with a halo
    WINOGRAD = "winograd"  # fewer products, with the transforms folded into the stencils
    DEPTHWISE = "depthwise"  # one kernel that samples and multiplies
    IM2COL = "im2col"  # gather every tap, then one matrix product
    IM2COL_SMALL = "im2col-small"  # the same in the weights' order, for fewer pixels than channels
    IM2COL_GROUPED = "im2col-grouped"
    IM2COL_THIN = "im2col-thin"  # stack the kernel's rows first, for fewer channels than a vector holds
    SHIFT_BLEND = "shift-blend"  # SWHDC: one k×1 convolution, then shift and blend its outputs
    BANDS = "bands"  # SWHDC in an exported graph: each dilation on the rows that weigh it


_choices: ContextVar[list[Algorithm] | None] = ContextVar("choices", default=None)


def choose_algorithm(x: Tensor, weight: Tensor, groups: int, geometry: Geometry) -> Algorithm:
    outputs, inputs, kernel_height, _ = weight.shape
    batch, channels, height, width = x.shape
    is_thin, is_own = inputs < dense.VECTOR_CHANNELS, is_eager(x)
    if type(geometry) is Tiles:
        if geometry.cut_by is None or geometry.window.kernel == (1, 1):
            return Algorithm.PLANAR
    elif (
        type(geometry) is Taps and not is_own and torch.compiler.is_exporting() and (groups > 1 or is_thin)
    ):
        return Algorithm.BANDS

    if is_own and groups == channels == outputs and x.is_cpu and is_wide(x.dtype, groups):
        is_fused = is_wide(dense.autocast_type(x) or x.dtype, groups)
        return Algorithm.DEPTHWISE if is_fused else Algorithm.IM2COL_GROUPED
    if is_own and not isinstance(geometry, Stencil) and winograd.is_faster(x, weight, geometry, groups):
        return Algorithm.WINOGRAD
    # Copying the weights into another order would cost more than sampling every tap.
    if is_own and groups == 1 and batch * height * width <= outputs:
        return Algorithm.IM2COL_SMALL

    if isinstance(geometry, Stencil):
        return Algorithm.IM2COL if groups == 1 else Algorithm.IM2COL_GROUPED
    if isinstance(geometry, Tiles):
        is_short = x.is_cpu and groups == 1 and geometry.output_width * x.element_size() <= SHORT_ROW
        return Algorithm.IM2COL if is_short and not needs_plain_operators() else Algorithm.HALO
    # Multiplying first computes every input column, and so wastes what a stride skips.
    if groups > 1 or (geometry.window.columns.stride == 1 and outputs <= kernel_height * inputs):
        return Algorithm.SHIFT_BLEND
    return Algorithm.IM2COL_THIN if is_thin else Algorithm.IM2COL


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, geometry: Geometry) -> Tensor:
    algorithm = choose_algorithm(x, weight, groups, geometry)
    if (choices := _choices.get()) is not None:
        choices.append(algorithm)
    if isinstance(geometry, Stencil):
        return _FROM_PATCHES[algorithm](x, weight, bias, groups, geometry)
    if isinstance(geometry, Tiles):
        if algorithm in _FROM_PATCHES:
            return _FROM_PATCHES[algorithm](x, weight, bias, groups, tiled.patches(geometry))
        return _FROM_TILES[algorithm](geometry, weight, bias, groups)
    if algorithm in _FROM_PATCHES:
        return _FROM_PATCHES[algorithm](x, weight, bias, groups, swhdc.patches(geometry))
    return _FROM_TAPS[algorithm](x, weight, bias, groups, geometry)


@contextmanager
def recording_choices() -> Iterator[list[Algorithm]]:
    """A list that gets the algorithm of each convolution in the context."""
    choices: list[Algorithm] = []
    token = _choices.set(choices)
    try:
        yield choices
    finally:
        _choices.reset(token)


_FROM_PATCHES = {
    Algorithm.DEPTHWISE: im2col.depthwise,
    Algorithm.IM2COL: im2col.dense_product,
    Algorithm.IM2COL_SMALL: im2col.in_weights_order,
    Algorithm.IM2COL_GROUPED: im2col.grouped,
}
_FROM_TILES = {
    Algorithm.PLANAR: tiled.planar,
    Algorithm.HALO: tiled.with_halo,
    Algorithm.WINOGRAD: tiled.by_winograd,
}
_FROM_TAPS = {
    Algorithm.BANDS: in_bands,
    Algorithm.WINOGRAD: swhdc.by_winograd,
    Algorithm.SHIFT_BLEND: swhdc.shift_and_blend,
    Algorithm.IM2COL_THIN: swhdc.with_stacked_rows,
}
