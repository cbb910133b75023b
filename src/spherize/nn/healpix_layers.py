"""Layers for NESTED HEALPix maps (B, C, 12·4^level), with the arguments of their namesakes in `torch.nn`.

A map always covers the sphere, so `padding` can be left out. Each layer reorders its input and its output;
`sz.convert(model, "healpix")` does that once for a whole network.
"""

from typing import Any, Literal

from torch import Tensor, nn

from spherize.errors import InputError
from spherize.nn import functional


class HealpixConv(nn.Conv2d):
    """The Spherical Transformer's convolution. A 3×3 kernel meets a pixel's neighbours like this:

        W   NW    N
        SW  self  NE
        S   SE    E

    >>> import torch
    >>> HealpixConv(3, 8, 3, stride=2)(torch.ones(1, 3, 768)).shape
    torch.Size([1, 8, 192])
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.padding_mode != "zeros":
            raise InputError(
                f"padding_mode={self.padding_mode!r} has no meaning on HEALPix, where a kernel reads its "
                "true neighbours and the 24 missing ones are zero; leave it out"
            )

    def forward(self, input: Tensor) -> Tensor:
        return functional.healpix_conv(
            input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class HealpixConvTranspose(nn.ConvTranspose2d):
    """`nn.ConvTranspose2d`, where a stride of 2^j goes up j levels."""

    def forward(self, input: Tensor) -> Tensor:  # type: ignore[override]
        padding: Any = self.padding
        return functional.healpix_conv_transpose(
            input, self.weight, self.bias, self.stride, padding, 0, self.groups, self.dilation
        )


class HealpixMaxPool(nn.MaxPool2d):
    """`nn.MaxPool2d`, without indices. `HealpixMaxPool(2)` takes four consecutive pixels."""

    def forward(self, input: Tensor) -> Tensor:
        if self.return_indices:
            raise InputError("HealpixMaxPool gives no indices; sz.convert(model, 'healpix') runs unpooling")
        return functional.healpix_max_pool(
            input, self.kernel_size, self.stride, self.padding, self.dilation
        )


class HealpixAvgPool(nn.AvgPool2d):
    """`nn.AvgPool2d`, where a missing neighbour counts as padding."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.healpix_avg_pool(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            False,
            self.count_include_pad,
            self.divisor_override,
        )


class HealpixUpsample(nn.Upsample):
    """`nn.Upsample` by a power of 2. Bilinear weights are renormalised over missing neighbours."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.healpix_interpolate(input, self.size, self.scale_factor, self.mode)


class HealpixGlobalPool(nn.Module):
    """The mean or the maximum over the whole sphere: (B, C)."""

    def __init__(self, mode: Literal["mean", "max"] = "mean") -> None:
        super().__init__()
        self.mode = mode

    def forward(self, input: Tensor) -> Tensor:
        return functional.healpix_global_pool(input, self.mode)
