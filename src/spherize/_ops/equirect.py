"""Equirectangular maps: columns wrap around, and rows end as they do on the plane."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from spherize._conv.algorithms import convolve
from spherize._conv.swhdc_taps import Taps
from spherize._conv.tiles import Tiles
from spherize._conv.window import Window, shape_of, size_of
from spherize._ops.base import Resize, SphericalOps
from spherize._ops.pads import NO_PADS, Pads, recorded_pads, with_pads
from spherize._ops.tensors import is_channels_last, map_tensors, tensors_in
from spherize.errors import InputError
from spherize.stencil import Layout, Stencil, planned


@dataclass(frozen=True)
class EquirectOps(SphericalOps):
    """Convolutions are SWHDC with N = `max_dilation`; at 1, they only close the seam."""

    max_dilation: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.max_dilation, Integral) or self.max_dilation < 1:
            raise InputError(f"max_dilation is a whole number, 1 or more, not {self.max_dilation!r}")

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        # Layers work in channels-last memory, but a caller who never asked for it may `view` the result.
        result = function(*args, **kwargs)
        if any(is_channels_last(x) for x in tensors_in(args, kwargs)):
            return result
        return map_tensors(lambda y: y.contiguous() if y.dim() in (3, 4) else y, result)

    def as_batch(self, x: Tensor) -> Tensor:
        if x.dim() != 3:
            raise InputError(f"expected equirect maps (batch, channels, height, width), got {shape_of(x)}")
        return x[None]

    def absorb_pads(self, x: Tensor, window: Window) -> tuple[Tensor, Window]:
        if (pads := recorded_pads(x)) is not NO_PADS:
            x, window = Pads(*pads[:2]).move(x, window)
        rows = window.rows
        if rows.after > rows.before:  # "same" with an even kernel, which no planar call can be told
            x = F.pad(x, (0, 0, 0, rows.after - rows.before))
            window = window._replace(rows=rows._replace(after=rows.before))
        return x, window

    def convolve(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int
    ) -> Tensor:
        if not self._dilates(window.columns.kernel):
            return super().convolve(x, weight, bias, window, groups)
        taps = Taps(*size_of(x), window, self.max_dilation, output_size(x, window)[1])
        return convolve(x, weight, bias, groups, taps)

    def treatment(self, kernel: tuple[int, int] | None) -> str:
        return f"swhdc, N = {self.max_dilation}" if kernel and self._dilates(kernel[1]) else "wrap"

    def _dilates(self, kernel_width: int) -> bool:
        return self.max_dilation > 1 and kernel_width > 1 and kernel_width % 2 == 1

    def tiles(self, x: Tensor, window: Window) -> Tiles:
        height, width = size_of(x)
        columns = window.columns
        reach = columns.reach(output_size(x, window)[1])
        wraps = columns.before or columns.after or reach > width
        cut = _wrap(height, width, columns.before, reach) if wraps else None
        return Tiles(x, window._replace(columns=columns._replace(before=0, after=0)), cut)

    def transposed(
        self, x: Tensor, window: Window, planar: tuple[int, int]
    ) -> tuple[Window, tuple[int, int]]:
        return window, planar

    def resize(self, x: Tensor, resize: Resize) -> Tensor:
        height, width = resize.output_size(x)
        if not resize.blends:
            return resize.planar(x)
        scales = resize.scale_factor
        scale = scales[0] if isinstance(scales, Sequence) else scales
        if resize.align_corners or (scale is not None and scale * x.shape[2] != height):
            # The rows keep the planar rule, which then differs from the columns'.
            rows = {"size": (height, x.shape[3])} if scale is None else {"scale_factor": (scale, 1.0)}
            x = with_pads(resize._replace(**rows).planar(x), recorded_pads(x))
        # A margin of whole periods, in which input and output pixels line up again, keeps the centres.
        period = x.shape[3] // math.gcd(x.shape[3], width)
        margin = period * math.ceil(3 * max(1, x.shape[3] / width) / period)
        trim = margin * width // x.shape[3]
        return resize.to(self.surround(x, 0, margin).images, height, width + 2 * trim)[..., trim:-trim]


def output_size(x: Tensor, window: Window) -> tuple[int, int]:
    """The planar size, unless that would leave part of the circle out."""
    (height, width), (rows, columns, ceil_mode) = size_of(x), window
    if rows.planar_outputs(height, ceil_mode) < 1:
        raise InputError(
            f"a kernel that spans {rows.span} rows does not fit a map {shape_of(x)}; "
            "give the network a taller input"
        )
    whole_circle = -(-width // columns.stride)
    return rows.planar_outputs(height, ceil_mode), max(
        columns.planar_outputs(width, ceil_mode), whole_circle
    )


@planned
def _wrap(height: int, width: int, before: int, reach: int) -> Stencil:
    pixels = np.arange(height)[:, None] * width + (np.arange(reach) - before) % width
    return Stencil.from_taps(pixels, 1, Layout(height, width), Layout(height, reach))
