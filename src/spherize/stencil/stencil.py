"""A stencil: a fixed sparse linear map over pixels, the same for every channel and every image.

It is applied to channels-last memory, where a pixel is one contiguous row of channels.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, ParamSpec, cast

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from torch import Tensor

from spherize._torch_internals import (
    is_fake,
    is_in_forward_ad,
    is_in_functorch,
    is_in_make_fx,
    is_jit_tracing,
)
from spherize.errors import InputError
from spherize.memory import require
from spherize.plan_cache import Call, Derived, cached, derived_property
from spherize.stencil import kernels
from spherize.stencil.layout import Layout
from spherize.stencil.origin import Origin
from spherize.stencil.portable import multiply_plainly
from spherize.stencil.products import Matrix, multiply

Arguments = ParamSpec("Arguments")


@dataclass(frozen=True, eq=False)
class Stencil:
    """`matrix` (target rows, source rows), applied by calling. Its gradient is its transpose."""

    matrix: csr_array
    source: Layout
    target: Layout
    origin: Origin | None = field(default=None, repr=False)
    derived: Derived = field(default_factory=Derived, repr=False)  # what others made from it

    @classmethod
    def from_taps(cls, rows: ArrayLike, weights: ArrayLike, source: Layout, target: Layout) -> Stencil:
        """Each target row sums the source `rows` along the last axis, times `weights`.

        A negative row reads zero.
        """
        shape = np.broadcast_shapes(np.shape(rows), np.shape(weights))
        count, task = math.prod(shape), f"planning for maps of {source.height} × {source.width} pixels"
        if max(count, source.rows) >= 2**31:
            raise InputError(f"{task} takes more than 2³¹ taps; use a coarser grid")
        require(24 * count + 4 * target.rows, task, "use a coarser grid")
        sides = (np.broadcast_to(x, shape) if np.shape(x) != shape else x for x in (rows, weights))
        reads, shares = (
            np.require(x, dtype, ["C", "W"]).reshape(target.rows, -1)
            for x, dtype in zip(sides, (np.int32, np.float64), strict=True)
        )
        values, indices = np.empty(count), np.empty(count, np.int32)
        offsets = kernels.pack_taps(reads, shares, values, indices, gaps_are_last=False)
        for array in (values, indices):  # in place, where a slice would hold on to the rest
            array.resize(offsets[-1], refcheck=False)
        return cls(csr_array((values, indices, offsets), shape=(target.rows, source.rows)), source, target)

    def __call__(self, maps: Tensor) -> Tensor:
        if is_eager(maps):
            return (
                _Apply.apply(maps, self)
                if maps.requires_grad and torch.is_grad_enabled()
                else self.apply(maps)
            )
        if needs_plain_operators():
            lines = self.target.tiles * self.target.height
            return self.target.unflatten(multiply_plainly(self.matrix, self.source.flatten(maps), lines))
        from spherize.stencil.operator import apply_in_graph

        return apply_in_graph(self, maps)

    def product(self, rows: Tensor) -> Tensor:
        """The same for (batch, source rows, channels)."""
        return self.target.flatten(self(self.source.unflatten(rows)))

    def apply(self, maps: Tensor, out: Tensor | None = None) -> Tensor:
        """The product, outside autograd. `out` is channels-last."""
        rows = self.source.flatten(maps.detach() if maps.requires_grad else maps)
        sums = multiply(self.arrays, rows, None if out is None else self.target.flatten(out))
        # Detached, or autograd would see a view and forbid an in-place activation after it.
        return self.target.unflatten(sums).detach()

    def shape_of(self, maps: Tensor) -> tuple[int, ...]:
        """That of the product."""
        return self.target.shape_from(self.source, maps)

    def reshaped(self, target: Layout) -> Stencil:
        if target not in self.derived:
            origin = self.origin and Origin(_reshaped, (self.origin, target))
            self.derived[target] = Stencil(self.matrix, self.source, target, origin)
        return self.derived[target]

    def first_lines(self) -> NDArray[Any]:
        """The source line that each line of the target reads first."""
        entries = self.matrix.indptr[: -1 : self.target.rows // self.target.height]
        return self.matrix.indices[entries] // (self.source.rows // self.source.height)

    def lines(self, own: slice, read: slice | None = None) -> Stencil:
        """Some lines of the target alone, from the whole source or from the lines that they `read`."""
        target, source = self.target._replace(height=own.stop - own.start), self.source
        offsets = self.matrix.indptr[own.start * (self.target.rows // self.target.height) :][
            : target.rows + 1
        ]
        weights, indices = (x[offsets[0] : offsets[-1]] for x in (self.matrix.data, self.matrix.indices))
        if read is not None:
            indices = indices - read.start * (source.rows // source.height)
            source = source._replace(height=read.stop - read.start)
        return Stencil(
            csr_array((weights, indices, offsets - offsets[0]), (target.rows, source.rows)), source, target
        )

    @derived_property
    def arrays(self) -> Matrix:
        return Matrix(self.matrix)

    @derived_property
    def transposed(self) -> Stencil:
        return Stencil(self.matrix.T.tocsr(), self.target, self.source)


def is_eager(x: Tensor) -> bool:
    """Whether `x` has values that a kernel of our own may work on."""
    return not needs_plain_operators() and (type(x) is Tensor or not is_fake(x))


def needs_plain_operators() -> bool:
    """Whether an exporter or a transform is at work, which cannot see into a function of our own."""
    return (
        torch.compiler.is_exporting()
        or is_in_functorch()
        or is_jit_tracing()
        or is_in_forward_ad()
        or is_in_make_fx()  # `torch.compile` runs its graphs here, so they may hold an operator of our own
    )


def planned(plan: Callable[Arguments, Stencil], calls: int = 2) -> Callable[Arguments, Stencil]:
    """Keep a planner's stencils by its positional arguments, once that many `calls` have asked for them."""

    def build(*keys: Any) -> Stencil:
        made = planner(*(key.stencil() if type(key) is Origin else key for key in keys))
        return Stencil(made.matrix, made.source, made.target, Origin(find, keys))

    @wraps(plan)
    def lookup(*args: Any) -> Stencil:
        return find(*[(arg.origin or arg) if type(arg) is Stencil else arg for arg in args])

    planner: Callable[..., Stencil] = plan
    find = cached(build, calls)
    return cast(Callable[Arguments, Stencil], lookup)


def one_call() -> AbstractContextManager[None]:
    """A context in which a plan counts as used once, however many layers or passes share it."""
    return nullcontext() if torch.compiler.is_dynamo_compiling() else Call()


def _reshaped(origin: Origin, target: Layout) -> Stencil:
    return origin.stencil().reshaped(target)


class _Apply(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, stencil: Stencil) -> Tensor:
        ctx.stencil = stencil
        return stencil.apply(maps)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.stencil.transposed(gradient), None
