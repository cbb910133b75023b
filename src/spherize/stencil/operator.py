"""A stencil as one operator of a compiled graph, which runs the same kernel as outside it."""

from typing import Any

import torch
from torch import Tensor

from spherize.stencil.stencil import Stencil

# A graph names a stencil by its number, and can run at any later time, so these are never dropped.
_numbers: dict[Stencil, int] = {}
_stencils: dict[int, Stencil] = {}


def apply_in_graph(stencil: Stencil, x: Tensor) -> Tensor:
    number = _numbers.setdefault(stencil, len(_numbers))
    _stencils[number] = stencil
    # The compiler's cache on disk outlives the numbers, so the graph must hold the shapes too.
    return _apply(x, number, False, [*stencil.source, *stencil.target])


@torch.library.custom_op("spherize::stencil", mutates_args=())
def _apply(x: Tensor, number: int, transposed: bool, layouts: list[int]) -> Tensor:
    return _stencil(number, transposed).apply(x)


@_apply.register_fake
def _result(x: Tensor, number: int, transposed: bool, layouts: list[int]) -> Tensor:
    batch, channels, height, width = _stencil(number, transposed).shape_of(x)
    return x.new_empty(batch, height, width, channels).permute(0, 3, 1, 2).detach()


def _stencil(number: int, transposed: bool) -> Stencil:
    return _stencils[number].transposed if transposed else _stencils[number]


def _keep_arguments(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, ctx.number, ctx.transposed, ctx.layouts = inputs


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return _apply(gradient, ctx.number, not ctx.transposed, ctx.layouts), None, None, None


_apply.register_autograd(_backward, setup_context=_keep_arguments)
