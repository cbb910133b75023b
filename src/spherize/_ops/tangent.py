"""SphereNet's sampling (Coors, Condurache and Geiger): a kernel lies on the tangent plane."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from spherize._conv.algorithms import convolve
from spherize._conv.window import Window, size_of
from spherize._ops.equirect import EquirectOps, output_size
from spherize._ops.pads import recorded_pads
from spherize.stencil import Layout, Stencil, planned


@dataclass(frozen=True)
class TangentOps(EquirectOps):
    """A kernel with no centre tap has no tangent plane, and only wraps."""

    def absorb_kernel_pads(self, x: Tensor, window: Window) -> tuple[Tensor, Window]:
        return (
            recorded_pads(x).move(x, window) if _is_centred(window.kernel) else self.absorb_pads(x, window)
        )

    def convolve(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int
    ) -> Tensor:
        if not _is_centred(window.kernel):
            return super().convolve(x, weight, bias, window, groups)
        return convolve(x, weight, bias, groups, _patches(size_of(x), window, output_size(x, window)))

    def treatment(self, kernel: tuple[int, int] | None) -> str:
        return "tangent" if kernel and _is_centred(kernel) else "wrap"


def _is_centred(kernel: tuple[int, int]) -> bool:
    return math.prod(kernel) % 2 == 1 and kernel != (1, 1)


@planned
def _patches(size: tuple[int, int], window: Window, outputs: tuple[int, int]) -> Stencil:
    """Each tap, read bilinearly. The arrays run over output row, output column, tap, and two rows."""
    (height, width), step = size, math.tan(2 * math.pi / size[1])
    south, east = np.meshgrid(*(axis.offsets() * step for axis in window[:2]), indexing="ij")
    south, east = south.reshape(-1, 1), east.reshape(-1, 1)
    centre = (window.rows.centres(outputs[0])[:, None, None, None] + 0.5) * (np.pi / height)
    outward, up = np.sin(centre) + south * np.cos(centre), np.cos(centre) - south * np.sin(centre)

    row = (np.arctan2(np.hypot(outward, east), up) * (height / np.pi) - 0.5).round(9)
    rows = np.floor(row).astype(np.int64) + np.arange(2)
    # Past a pole lies the same row, half a turn away.
    turn = np.arctan2(east, outward) + np.pi * ((rows < 0) | (rows >= height))
    shift = (turn * (width / (2 * np.pi))).round(9)[..., None]
    shifts = np.floor(shift).astype(np.int64) + np.arange(2)
    weights = (1 - np.abs(row - rows))[..., None] * (1 - np.abs(shift - shifts))

    columns = (window.columns.centres(outputs[1])[:, None, None, None] + shifts) % width
    pixels = rows.clip(0, height - 1)[..., None] * width + columns
    return Stencil.from_taps(
        pixels, weights, Layout(height, width), Layout(*outputs, math.prod(window.kernel))
    )
