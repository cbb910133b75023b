"""Memory for results. A large one otherwise spends as long in page faults as in its kernel."""

import ctypes
import mmap

import torch
from torch import Tensor

# From this size on, glibc maps fresh pages for every block.
FRESH_BYTES = 32 * 2**20


def empty_result(like: Tensor, *shape: int) -> Tensor:
    """Of the same type and device, and channels-last if maps. A large one asks for huge pages."""
    layout = torch.channels_last if len(shape) == 4 else torch.contiguous_format
    empty = torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=layout)
    if empty.is_cpu and empty.nbytes >= FRESH_BYTES and (advice := getattr(mmap, "MADV_HUGEPAGE", None)):
        skipped = -empty.data_ptr() % mmap.PAGESIZE
        start, length = ctypes.c_void_p(empty.data_ptr() + skipped), ctypes.c_size_t(empty.nbytes - skipped)
        ctypes.CDLL(None).madvise(start, length, advice)
    return empty
