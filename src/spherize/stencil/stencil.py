"""A stencil: a fixed sparse linear map over pixels, the same for every channel and every image.

It is applied to channels-last memory, where a pixel is one contiguous row of channels.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Any, NamedTuple, ParamSpec

import numpy as np
import torch
import torch.nn.functional as F
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _disable_current_modes

PLAN_BYTES = 256 * 2**20
TABLE_BYTES = 512 * 2**20
# What a cache entry costs besides its arrays, so that tiny ones cannot pile up without limit.
ENTRY_BYTES = 2**16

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

    def maps(self, rows: Tensor, batch: int, channels: int) -> Tensor:
        """The tensor whose memory `rows` is."""
        shape = (batch * self.tiles, self.height, self.width, self.depth * channels)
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

    def __call__(self, x: Tensor) -> Tensor:
        if needs_plain_operators():
            from spherize.stencil.portable import apply_plainly

            return apply_plainly(self, x)
        if type(x) is not Tensor and is_fake(x):
            from spherize.stencil.operator import apply_in_graph

            return apply_in_graph(self, x)
        return _Apply.apply(x, self, False)

    def sides(self, transposed: bool) -> tuple[Layout, Layout]:
        return (self.target, self.source) if transposed else (self.source, self.target)

    def apply(self, x: Tensor, transposed: bool) -> Tensor:
        """The product, outside autograd. `embedding_bag` has a backward, but a slow one."""
        source, target = self.sides(transposed)
        batch, channels = x.shape[0] // source.tiles, x.shape[1] // source.depth
        rows = x.detach().permute(0, 2, 3, 1).contiguous().view(batch * source.rows, channels)
        indices, offsets, weights = _tables(self, transposed, batch, x.dtype, x.device)
        sums = F.embedding_bag(
            indices, rows, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )
        # Detached, or autograd would see a view and forbid an in-place activation after it.
        return target.maps(sums, batch, channels).detach()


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
    def forward(ctx: Any, x: Tensor, stencil: Stencil, transposed: bool) -> Tensor:
        ctx.stencil, ctx.transposed = stencil, transposed
        return stencil.apply(x, transposed)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Apply.apply(gradient, ctx.stencil, not ctx.transposed), None, None


def _table_bytes(tables: tuple[Tensor, ...]) -> int:
    return ENTRY_BYTES + sum(table.nbytes for table in tables)


@cached(LRUCache(TABLE_BYTES, getsizeof=_table_bytes), lock=Lock())
def _tables(
    stencil: Stencil, transposed: bool, batch: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """The matrix, repeated down the diagonal once an image, as `embedding_bag` takes it."""
    matrix = stencil.matrix.T.tocsr() if transposed else stencil.matrix
    index = np.int32 if batch * max(matrix.nnz, *matrix.shape) < 2**31 else np.int64
    image = np.arange(batch, dtype=index)[:, None]
    indices = matrix.indices.astype(index) + image * matrix.shape[1]
    offsets = np.append(index(0), matrix.indptr[1:].astype(index) + image * matrix.nnz)
    # Tables outlive the call, so they must be neither inference tensors nor a tracer's fake ones.
    with torch.inference_mode(False), _disable_current_modes():
        return (
            torch.from_numpy(indices.ravel()).to(device),
            torch.from_numpy(offsets).to(device),
            torch.from_numpy(matrix.data).to(dtype).to(device).repeat(batch),
        )
