"""Max pooling that does not keep its input, which here is a copy with a halo."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spherize.stencil import is_eager


def max_pool2d(images: Tensor, *options: Any) -> Tensor:
    if is_eager(images) and images.requires_grad and torch.is_grad_enabled():
        return _MaxPool.apply(images, options)
    return F.max_pool2d(images, *options)


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, options: Any) -> Tensor:
        values, places = F.max_pool2d(images, *options, return_indices=True)
        ctx.save_for_backward(places)
        ctx.options, ctx.layout = options, (images.shape, images.stride())
        return values

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        unread = gradient.new_empty_strided(*ctx.layout)  # PyTorch asks for the input, and uses its layout
        return torch.ops.aten.max_pool2d_with_indices_backward(
            gradient, unread, *ctx.options, *ctx.saved_tensors
        ), None
