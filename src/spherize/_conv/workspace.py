"""Memory for a convolution's intermediates, used again from layer to layer.

The C library hands large blocks back to the system, and each layer would then fault its own in anew.
"""

import math
from threading import get_ident
from typing import Literal

import torch
from torch import Tensor

from spherize.plan_cache import cached

Slot = Literal["samples", "products", "gradients"]

SLOT_BYTES = 2**24
MIN_BYTES = 2**19  # the C library keeps smaller blocks


def scratch(slot: Slot, like: Tensor, shape: tuple[int, ...]) -> Tensor | None:
    """Channels-last maps that last until this thread asks for the slot again, or None if there are none."""
    batch, channels, height, width = shape
    size = math.prod(shape) * like.element_size()
    if not (MIN_BYTES <= size <= SLOT_BYTES and like.is_cpu) or torch.is_grad_enabled():
        return None
    memory = _memory(get_ident(), slot)[:size].view(like.dtype)
    return memory.view(batch, height, width, channels).permute(0, 3, 1, 2)


@cached
def _memory(thread: int, slot: Slot) -> Tensor:
    with torch.inference_mode(False):  # it outlives the call
        return torch.empty(SLOT_BYTES, dtype=torch.uint8, device="cpu")
