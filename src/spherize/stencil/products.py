"""A sparse matrix times rows (images, rows, channels), by the kernel that suits their device and type."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from spherize._torch_internals import without_dispatch_modes
from spherize.plan_cache import Derived, derived_property
from spherize.stencil import kernels, wide_kernels
from spherize.stencil.pages import empty_result

# A batch's tables are kept up to this size. Larger ones would crowd out plans, and are made at each call.
BATCH_TABLE_BYTES = 2**24
WIDE_CHANNELS = 8
_BY_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# A CUDA graph replays the addresses of these matrices' tables, and cannot ask for them again.
_captured: set["Matrix"] = set()


class Matrix:
    """A matrix's arrays as kernels take them."""

    def __init__(self, csr: csr_array) -> None:
        self.csr, self.derived = csr, Derived()

    @derived_property
    def table(self) -> tuple[NDArray[Any], ...]:
        """Unsigned indices spare Numba a test for negative ones."""
        offsets, indices = (
            x.astype(np.int32, copy=False).view(np.uint32) for x in (self.csr.indptr, self.csr.indices)
        )
        return wide_kernels.table_of(offsets, indices, self.csr.data.astype(np.float32, copy=False))

    @derived_property
    def picks(self) -> NDArray[Any] | None:
        """If the matrix only copies rows: each one's source, or −1."""
        if self.csr.nnz > self.csr.shape[0] or (self.csr.data != 1).any():
            return None
        counts = np.diff(self.csr.indptr)
        if counts.max() > 1:
            return None
        picks = np.full(len(counts), -1, np.int32)
        picks[counts == 1] = self.csr.indices
        return picks


def is_wide(dtype: torch.dtype, channels: int) -> bool:
    """Whether the CPU's vector kernels take such rows."""
    return channels >= WIDE_CHANNELS and dtype in (torch.float32, torch.bfloat16)


def as_array(x: Tensor) -> NDArray[Any]:
    return (x.view(torch.int16) if x.dtype == torch.bfloat16 else x).numpy()


def multiply(matrix: Matrix, rows: Tensor, out: Tensor | None = None) -> Tensor:
    rows = rows.contiguous()
    if not rows.is_cpu:
        sums = by_embedding_bag(matrix, rows)
        return sums if out is None else out.copy_(sums)
    sums = empty_result(rows, len(rows), matrix.csr.shape[0], rows.shape[2]) if out is None else out
    if is_wide(rows.dtype, rows.shape[2]):
        width = wide_kernels.width_for(rows.shape[2])
        wide_kernels.blend_rows(matrix.table, None, None, as_array(rows), as_array(sums), width)
    elif rows.numel() == 0:
        pass
    elif matrix.picks is not None:
        bits = _BY_SIZE[rows.element_size()]
        kernels.copy_rows(matrix.picks, rows.view(bits).numpy(), sums.view(bits).numpy())
    elif rows.dtype in (torch.float16, torch.bfloat16):
        sums.copy_(multiply(matrix, rows.float()))
    else:
        offsets, indices, weights, _ = matrix.table
        weights = matrix.csr.data if rows.dtype == torch.float64 else weights
        first = weights.dtype.type(0 if rows.is_floating_point() else 0.5)
        kernels.blend_rows(offsets, indices, weights, rows.numpy(), sums.numpy(), first)
    return sums


def by_embedding_bag(matrix: Matrix, rows: Tensor) -> Tensor:
    """On any device. `embedding_bag` has a backward, but a slow one, so it only ever runs forward."""
    if not rows.is_floating_point():
        return by_embedding_bag(matrix, rows.double()).round().to(rows.dtype)
    if rows.is_cuda and torch.cuda.is_current_stream_capturing():
        _captured.add(matrix)
    indices, offsets, weights = tables_on(rows.device, matrix, len(rows), rows.dtype)
    sums = F.embedding_bag(
        indices,
        rows.flatten(0, 1),
        offsets,
        mode="sum",
        per_sample_weights=weights,
        include_last_offset=True,
    )
    return sums.view(len(rows), matrix.csr.shape[0], rows.shape[2])


def tables_on(device: torch.device, matrix: Matrix, batch: int, dtype: torch.dtype) -> tuple[Tensor, ...]:
    """Indices, offsets and weights of the matrix, repeated down the diagonal once an image."""
    if tables := matrix.derived.get((device, batch, dtype)):
        return tables
    csr = matrix.csr
    index = torch.int32 if batch * max(csr.nnz, *csr.shape) < 2**31 else torch.int64
    # Tables outlive the call, so they must be neither inference tensors nor a tracer's fake ones.
    with torch.inference_mode(False), without_dispatch_modes():
        if batch == 1:
            arrays = (csr.indices, index), (csr.indptr, index), (csr.data, dtype)
            tables = tuple(torch.from_numpy(array).to(kind).to(device) for array, kind in arrays)
        else:
            indices, offsets, weights = tables_on(device, matrix, 1, dtype)
            image = torch.arange(batch, dtype=index, device=device)[:, None]
            tables = (
                (indices + image * csr.shape[1]).ravel(),
                F.pad((offsets[1:] + image * csr.nnz).ravel(), (1, 0)),
                weights.repeat(batch),
            )
    if batch == 1 or sum(table.nbytes for table in tables) <= BATCH_TABLE_BYTES:
        matrix.derived[device, batch, dtype] = tables
        return matrix.derived[device, batch, dtype]
    return tables
