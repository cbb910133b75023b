"""A stencil as one operator of a compiled graph, which runs the same kernel as outside it."""

from itertools import count
from typing import Any

import torch
from torch import Tensor

from spherize.stencil.layout import Layout
from spherize.stencil.origin import Origin

# A graph names a stencil by its number, and can run at any later time, so these are never dropped.
# A planned stencil is known by its origin, and lives in the cache like any other.
_numbers: dict[Any, int] = {}
_named: dict[int, Any] = {}
_unused = count()


def apply_in_graph(stencil: Any, x: Tensor) -> Tensor:
    name = stencil.origin or stencil
    if name not in _numbers:
        _numbers.setdefault(name, next(_unused))
    number = _numbers[name]
    _named[number] = name
    # The compiler's cache on disk outlives the numbers, so the graph must hold the shapes too.
    return _apply(x, number, False, [*stencil.source, *stencil.target])


@torch.library.custom_op("spherize::stencil", mutates_args=())
def _apply(x: Tensor, number: int, transposed: bool, layouts: list[int]) -> Tensor:
    name = _named[number]
    stencil = name.stencil() if isinstance(name, Origin) else name
    return (stencil.transposed if transposed else stencil).apply(x)


@_apply.register_fake
def _result(x: Tensor, number: int, transposed: bool, layouts: list[int]) -> Tensor:
    source, target = (Layout(*layouts[:4]), Layout(*layouts[4:]))[:: -1 if transposed else 1]
    batch, channels, height, width = target.shape_from(source, x)
    return x.new_empty(batch, height, width, channels).permute(0, 3, 1, 2).detach()


def _keep_arguments(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, ctx.number, ctx.transposed, ctx.layouts = inputs


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return _apply(gradient, ctx.number, not ctx.transposed, ctx.layouts), None, None, None


_apply.register_autograd(_backward, setup_context=_keep_arguments)
