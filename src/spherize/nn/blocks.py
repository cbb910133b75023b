"""Running a layer on a few images at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

# A larger intermediate falls out of the CPU's cache, and glibc maps fresh pages for it at every call.
CPU_BLOCK_BYTES = 24 * 2**20

Layer = Callable[[Tensor], Tensor]


def in_blocks(layer: Layer, x: Tensor, values_per_image: int) -> Tensor:
    """`layer(x)`, where the layer's largest intermediate has that many values an image."""
    block = max(1, CPU_BLOCK_BYTES // (values_per_image * x.element_size()))
    # A traced graph must hold for any batch size.
    if not x.is_cpu or not isinstance(x.shape[0], int) or x.shape[0] <= block:
        return layer(x)
    return torch.cat([layer(images) for images in x.split(block)])
