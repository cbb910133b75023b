"""A sparse matrix times rows (images, rows, channels), by the kernel that suits their device and type."""

from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

TABLE_BYTES = 512 * 2**20
# What a cache entry costs besides its arrays, so that tiny ones cannot pile up without limit.
ENTRY_BYTES = 2**16
_BY_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Matrix:
    """A matrix's arrays as kernels take them. Unsigned indices spare Numba a test for negative ones."""

    def __init__(self, csr: csr_array) -> None:
        self.csr = csr
        self.offsets, self.indices = (
            x.astype(np.int32, copy=False).view(np.uint32) for x in (csr.indptr, csr.indices)
        )

    @cached_property
    def singles(self) -> NDArray[np.float32]:
        return self.csr.data.astype(np.float32, copy=False)

    @cached_property
    def picks(self) -> NDArray[Any] | None:
        """If the matrix only copies rows: each one's source, or −1."""
        if self.csr.nnz > self.csr.shape[0] or (self.csr.data != 1).any():
            return None
        counts = np.diff(self.csr.indptr)
        picks = np.full(len(counts), -1, np.int32)
        if counts.max() > 1:
            return None
        picks[counts == 1] = self.csr.indices
        return picks


def multiply(matrix: Matrix, rows: Tensor) -> Tensor:
    rows = rows.contiguous()
    is_thin = rows.shape[2] <= 4 and rows.dtype in (torch.float32, torch.float64)
    if rows.is_cpu and rows.numel() and (is_thin or not rows.is_floating_point() or matrix.csr.nnz > 2**22):
        return _on_cpu(matrix, rows)
    if not rows.is_floating_point():
        return multiply(matrix, rows.double()).round().to(rows.dtype)
    # `embedding_bag` has a backward, but a slow one, so it only ever runs forward.
    indices, offsets, weights = _tables(matrix, len(rows), rows.dtype, rows.device)
    sums = F.embedding_bag(
        indices,
        rows.flatten(0, 1),
        offsets,
        mode="sum",
        per_sample_weights=weights,
        include_last_offset=True,
    )
    return sums.view(len(rows), matrix.csr.shape[0], rows.shape[2])


def _on_cpu(matrix: Matrix, rows: Tensor) -> Tensor:
    from spherize.stencil import kernels

    if matrix.picks is None and rows.dtype in (torch.float16, torch.bfloat16):
        return _on_cpu(matrix, rows.float()).to(rows.dtype)
    sums = rows.new_empty(len(rows), matrix.csr.shape[0], rows.shape[2])
    if matrix.picks is not None:
        bits = _BY_SIZE[rows.element_size()]
        kernels.copy_rows(matrix.picks, rows.view(bits).numpy(), sums.view(bits).numpy())
        return sums
    weights = matrix.csr.data if rows.dtype == torch.float64 else matrix.singles
    first = weights.dtype.type(0 if rows.is_floating_point() else 0.5)
    kernels.blend_rows(matrix.offsets, matrix.indices, weights, rows.numpy(), sums.numpy(), first)
    return sums


def _table_bytes(tables: tuple[Tensor, ...]) -> int:
    return ENTRY_BYTES + sum(table.nbytes for table in tables)


@cached(LRUCache(TABLE_BYTES, getsizeof=_table_bytes), lock=Lock())
def _tables(matrix: Matrix, batch: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    """The matrix, repeated down the diagonal once an image, as `embedding_bag` takes it."""
    csr = matrix.csr
    index = np.int32 if batch * max(csr.nnz, *csr.shape) < 2**31 else np.int64
    image = np.arange(batch, dtype=index)[:, None]
    indices = csr.indices.astype(index) + image * csr.shape[1]
    offsets = np.append(index(0), csr.indptr[1:].astype(index) + image * csr.nnz)
    # Tables outlive the call, so they must be neither inference tensors nor a tracer's fake ones.
    with torch.inference_mode(False), _disable_current_modes():
        return (
            torch.from_numpy(indices.ravel()).to(device),
            torch.from_numpy(offsets).to(device),
            torch.from_numpy(csr.data).to(dtype).to(device).repeat(batch),
        )
