"""Spherical layers work in channels-last memory, and hand back the format that they were given."""

import torch
from torch import Tensor


def is_channels_last(x: object) -> bool:
    """True for a map in channels-last memory that is not, like a one-channel one, contiguous too."""
    return isinstance(x, Tensor) and x.dim() == 4 and x.stride(1) == 1 and not x.is_contiguous()


def formatted(x: Tensor, channels_last: bool) -> Tensor:
    """`x` as PyTorch would return it: callers who never asked for channels-last may `view` it."""
    if channels_last and x.dim() == 4:
        return x.contiguous(memory_format=torch.channels_last)
    return x.contiguous()
