"""A stencil: a fixed sparse linear map over pixels, the same for every channel and every image.

It is applied to channels-last memory, where a pixel is one contiguous row of channels.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple, ParamSpec

import numpy as np
import torch
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad

from spherize.stencil import kernels
from spherize.stencil.portable import multiply_plainly
from spherize.stencil.products import ENTRY_BYTES, Matrix, multiply

PLAN_BYTES = 2**30

Arguments = ParamSpec("Arguments")


class Layout(NamedTuple):
    """One side of a stencil: a (batch · tiles, depth · channels, height, width) tensor.

    Its rows are numbered as channels-last memory holds them: by tile, y, x, then depth.
    """

    height: int
    width: int
    depth: int = 1
    tiles: int = 1

    @property
    def rows(self) -> int:
        return math.prod(self)

    def flatten(self, maps: Tensor) -> Tensor:
        """As (batch, rows, channels)."""
        batch, channels = maps.shape[0] // self.tiles, maps.shape[1] // self.depth
        return maps.permute(0, 2, 3, 1).reshape(batch, self.rows, channels)

    def unflatten(self, rows: Tensor) -> Tensor:
        shape = (rows.shape[0] * self.tiles, self.height, self.width, self.depth * rows.shape[2])
        return rows.reshape(shape).permute(0, 3, 1, 2)


@dataclass(frozen=True, eq=False)
class Stencil:
    """`matrix` (target rows, source rows), applied by calling. Its gradient is its transpose."""

    matrix: csr_array
    source: Layout
    target: Layout
    derived: dict[Any, Any] = field(default_factory=dict, repr=False)  # what others made from it

    @classmethod
    def from_taps(cls, rows: ArrayLike, weights: ArrayLike, source: Layout, target: Layout) -> Stencil:
        """Each target row sums the source `rows` along the last axis, times `weights`.

        A negative row reads zero.
        """
        shape = np.broadcast_shapes(np.shape(rows), np.shape(weights))
        sides = (np.broadcast_to(x, shape) if np.shape(x) != shape else x for x in (rows, weights))
        taps = (
            np.require(x, dtype, ["C", "W"]) for x, dtype in zip(sides, (np.int32, np.float64), strict=True)
        )
        entries = kernels.pack_taps(*(x.reshape(target.rows, -1) for x in taps))
        return cls(csr_array(entries, shape=(target.rows, source.rows)), source, target)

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
        (height, width, depth, tiles), source = self.target, self.source
        return maps.shape[0] // source.tiles * tiles, maps.shape[1] // source.depth * depth, height, width

    def reshaped(self, target: Layout) -> Stencil:
        if target not in self.derived:
            self.derived[target] = Stencil(self.matrix, self.source, target)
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

    @cached_property
    def arrays(self) -> Matrix:
        return Matrix(self.matrix)

    @cached_property
    def transposed(self) -> Stencil:
        return Stencil(self.matrix.T.tocsr(), self.target, self.source)


def is_eager(x: Tensor) -> bool:
    """Whether `x` has values that a kernel of our own may work on."""
    return not needs_plain_operators() and (type(x) is Tensor or not is_fake(x))


def needs_plain_operators() -> bool:
    """Whether an exporter or a transform is at work, which cannot see into a function of our own."""
    return (
        torch.compiler.is_exporting()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or forward_ad._current_level >= 0
    )


def _plan_bytes(stencil: Stencil) -> int:
    matrix = stencil.matrix
    return ENTRY_BYTES + matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes


_plans: LRUCache[Any, Stencil] = LRUCache(PLAN_BYTES, getsizeof=_plan_bytes)
_plans_lock = Lock()


def planned(plan: Callable[Arguments, Stencil]) -> Callable[Arguments, Stencil]:
    """Keep a planner's stencils by its arguments, in one cache of bounded size."""
    return cached(_plans, key=lambda *args: (plan, *args), lock=_plans_lock)(plan)


class _Apply(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, stencil: Stencil) -> Tensor:
        ctx.stencil = stencil
        return stencil.apply(maps)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.stencil.transposed(gradient), None
