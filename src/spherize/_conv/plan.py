"""Every spherical convolution is stencils, then one planar convolution, then stencils."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spherize._conv import dense, gemm
from spherize._conv.workspace import Slot, scratch
from spherize.stencil import Stencil, is_eager
from spherize.stencil.pages import empty_result

# A larger intermediate falls out of the CPU's cache.
CPU_BLOCK_BYTES = 8 * 2**20

Pair = tuple[int, int]


class ConvPlan(NamedTuple):
    before: tuple[Stencil, ...] = ()
    after: Stencil | None = None
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    groups: int = 1

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not is_eager(x):
            y = dense.conv2d(self.sampled(x), weight, bias, *self[2:])
            return self.after(y) if self.after else y
        x, weight, bias = dense.autocast(x, weight, bias)
        if torch.is_grad_enabled():
            return _Convolve.apply(x, weight, bias, self)
        return self.run(x, weight, bias)

    def sampled(self, x: Tensor) -> Tensor:
        if not is_eager(x):
            return reduce(lambda y, stencil: stencil(y), self.before, x)
        if not self.before:
            return x.contiguous(memory_format=torch.channels_last)
        for stencil in self.before[:-1]:
            x = stencil(x)
        return _through(self.before[-1], x, "samples")

    def product(
        self, samples: Tensor, weight: Tensor, bias: Tensor | None, is_final: bool = False
    ) -> Tensor:
        if self._is_gemm(samples, weight):
            out = (
                None
                if is_final
                else scratch("products", samples, (len(samples), len(weight), *samples.shape[2:]))
            )
            return gemm.product(samples, weight, bias, self.groups, out)
        return F.conv2d(samples, weight, bias, *self[2:])

    def gradients(
        self, grad_output: Tensor, samples: Tensor, weight: Tensor, needed: Sequence[bool]
    ) -> Any:
        """Those of the product: by the samples, the weight and the bias."""
        if self._is_gemm(samples, weight) and not torch.is_grad_enabled():
            out = scratch("gradients", samples, samples.shape) if self.before else None
            return gemm.gradients(grad_output, samples, weight, self.groups, needed, out)
        options = [len(weight)], *self[2:5], False, (0, 0), self.groups, needed
        if dense.needs_float32(samples, self.dilation):
            with torch.autocast("cpu", enabled=False):
                wide = self.gradients(grad_output.float(), samples.float(), weight.float(), needed)
            return [None if gradient is None else gradient.to(samples.dtype) for gradient in wide]
        return torch.ops.aten.convolution_backward(grad_output, samples, weight, *options)

    def _is_gemm(self, samples: Tensor, weight: Tensor) -> bool:
        return self.stride == (1, 1) and self.padding == (0, 0) and gemm.is_faster(samples, weight)

    def run(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        def layer(part: slice) -> Tensor:
            return self.product(
                self.sampled(x[part]), weight, bias, self.after is None and len(blocks) == 1
            )

        if (num_chunks := self.num_chunks(x, weight)) > 1.5 and weight.shape[2:] == (1, 1) and self.before:
            return self._in_bands(x, weight, bias, round(num_chunks))
        blocks = _blocks(x.shape[0], num_chunks)
        return _joined(layer, blocks, self.after, x.shape[0])

    def num_chunks(self, x: Tensor, weight: Tensor) -> float:
        """How many blocks one image's intermediates fill, where those are much larger than the image."""
        values = x.shape[1] * x.shape[2] * x.shape[3]
        sampled = self.before[-1].target.rows * x.shape[1] if self.before else 0
        products = self.after.source.rows // self.after.source.depth * len(weight) if self.after else 0
        if not x.is_cpu or (sampled < 2 * values and not products):
            return 0
        # Each block reorders the weights.
        room = max(CPU_BLOCK_BYTES // x.element_size(), 6 * weight.numel())
        return (sampled + products) / room

    def _in_bands(self, x: Tensor, weight: Tensor, bias: Tensor | None, count: int) -> Tensor:
        """A 1×1 convolution between stencils, a few rows of one image at a time."""
        *earlier, sample = self.before
        height, width = (self.after or sample).target[:2]
        channels = weight.shape[0] // (self.after.source.depth if self.after else 1)
        whole = empty_result(x, x.shape[0], channels, height, width)
        for image, out in zip(x.split(1), whole.split(1), strict=False):
            image = reduce(
                lambda y, stencil: stencil(y), earlier, image.contiguous(memory_format=torch.channels_last)
            )
            for before, after, rows in _bands(sample, self.after, count):
                y = self.product(_through(before, image, "samples"), weight, bias)
                after.apply(y, out[:, :, rows]) if after else out[:, :, rows].copy_(y)
        return whole


def _through(stencil: Stencil, x: Tensor, slot: Slot) -> Tensor:
    out = scratch(slot, x, stencil.shape_of(x))
    return stencil(x) if out is None else stencil.apply(x, out)


def _blocks(images: int, num_chunks: float) -> list[slice]:
    count = -(-images // max(int(1 / num_chunks), 1)) if num_chunks and images else 1
    return [slice(images * block // count, images * (block + 1) // count) for block in range(count)]


def _bands(
    before: Stencil, after: Stencil | None, count: int
) -> list[tuple[Stencil, Stencil | None, slice]]:
    """Both stencils for each band of the result's rows."""
    if (after, count) not in before.derived:
        lines = before.target.height
        reads = after.first_lines() if after else np.arange(lines)  # each row of the result reads one line
        bands = []
        for start, stop in pairwise(sorted({lines * band // count for band in range(count + 1)})):
            own, rows = slice(start, stop), slice(*np.searchsorted(reads, [start, stop]).tolist())
            bands.append((before.lines(own), after.lines(rows, own) if after else None, rows))
        before.derived[after, count] = bands
    return before.derived[after, count]


def _joined(
    layer: Callable[[slice], Tensor], blocks: list[slice], last: Stencil | None, count: int
) -> Tensor:
    """The blocks' results, through the `last` stencil, as one batch."""
    if len(blocks) == 1:
        return last(layer(blocks[0])) if last else layer(blocks[0])
    whole = None
    for part in blocks:
        y = layer(part)
        if whole is None:
            shape = last.shape_of(y) if last else y.shape
            tiles = shape[0] // (part.stop - part.start)
            whole = empty_result(y, count * tiles, *shape[1:])
        out = whole[part.start * tiles : part.stop * tiles]
        last.apply(y, out) if last else out.copy_(y)
    assert whole is not None
    return whole


class _Convolve(torch.autograd.Function):
    """It keeps the input, as a planar layer does, and samples it again in the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, plan: ConvPlan) -> Tensor:
        ctx.plan = plan
        ctx.save_for_backward(x, weight)
        return plan.run(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), plan, needed = ctx.saved_tensors, ctx.plan, ctx.needs_input_grad[:3]
        tiles = len(gradient) // max(len(x), 1)
        totals: list[Any] = []

        def layer(part: slice) -> Any:
            grad_output = gradient[part.start * tiles : part.stop * tiles]
            grad_output = (
                _through(plan.after.transposed, grad_output, "products") if plan.after else grad_output
            )
            grad_input, *own = plan.gradients(grad_output, plan.sampled(x[part]), weight, needed)
            totals[:] = [a if a is None else a.add_(b) for a, b in zip(totals, own, strict=False)] or own
            for stencil in plan.before[:0:-1] if needed[0] else ():
                grad_input = stencil.transposed(grad_input)
            return grad_input

        # A gradient of the gradient needs autograd to see every step.
        blocks = _blocks(len(x), 0 if torch.is_grad_enabled() else plan.num_chunks(x, weight))
        if needed[0]:
            grad_input = _joined(layer, blocks, plan.before[0].transposed if plan.before else None, len(x))
        else:
            grad_input, *_ = map(layer, blocks)
        return grad_input, *totals, None
