"""A stencil: a fixed sparse linear map over pixels, the same for every channel and every image.

It is applied to channels-last memory, where a pixel is one contiguous row of channels.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple, ParamSpec

import numpy as np
import torch
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad

from spherize.stencil.portable import multiply_plainly
from spherize.stencil.products import ENTRY_BYTES, Matrix, multiply

PLAN_BYTES = 512 * 2**20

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

    @classmethod
    def from_taps(cls, rows: ArrayLike, weights: ArrayLike, source: Layout, target: Layout) -> Stencil:
        """Each target row sums the source `rows` along the last axis, times `weights`.

        A negative row reads zero.
        """
        rows, weights = np.broadcast_arrays(rows, weights)
        kept = ((rows >= 0) & (weights != 0)).reshape(target.rows, -1)
        offsets = np.append(0, np.cumsum(kept.sum(axis=1)))
        entries = (weights.reshape(kept.shape)[kept].astype(np.float64), rows.reshape(kept.shape)[kept])
        matrix = csr_array((*entries, offsets), shape=(target.rows, source.rows))
        matrix.sum_duplicates()
        return cls(matrix, source, target)

    def __call__(self, maps: Tensor) -> Tensor:
        if needs_plain_operators():
            lines = self.target.tiles * self.target.height
            return self.target.unflatten(multiply_plainly(self.matrix, self.source.flatten(maps), lines))
        if type(maps) is not Tensor and is_fake(maps):
            from spherize.stencil.operator import apply_in_graph

            return apply_in_graph(self, maps)
        return _Apply.apply(maps, self, False)

    def product(self, rows: Tensor) -> Tensor:
        """The same for (batch, source rows, channels)."""
        return self.target.flatten(self(self.source.unflatten(rows)))

    def sides(self, transposed: bool) -> tuple[Layout, Layout]:
        return (self.target, self.source) if transposed else (self.source, self.target)

    def apply(self, maps: Tensor, transposed: bool) -> Tensor:
        """The product, outside autograd."""
        source, target = self.sides(transposed)
        sums = multiply(self._backward if transposed else self._forward, source.flatten(maps.detach()))
        # Detached, or autograd would see a view and forbid an in-place activation after it.
        return target.unflatten(sums).detach()

    @cached_property
    def _forward(self) -> Matrix:
        return Matrix(self.matrix)

    @cached_property
    def _backward(self) -> Matrix:
        return Matrix(self.matrix.T.tocsr())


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
    def forward(ctx: Any, maps: Tensor, stencil: Stencil, transposed: bool) -> Tensor:
        ctx.stencil, ctx.transposed = stencil, transposed
        return stencil.apply(maps, transposed)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Apply.apply(gradient, ctx.stencil, not ctx.transposed), None, None
