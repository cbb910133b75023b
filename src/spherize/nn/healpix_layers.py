"""Layers for NESTED HEALPix maps (B, C, 12·4^level), with the arguments of their namesakes in `torch.nn`.

A map always covers the sphere, so `padding` can be left out. Each layer reorders its input and its output;
`sz.convert(model, "healpix")` does that once for a whole network.
"""

from typing import Any, Literal

from torch import Tensor, nn

from spherize.errors import InputError
from spherize.nn import functional


class HealpixConv(nn.Conv2d):
    """The Spherical Transformer's convolution, with the arguments of `nn.Conv2d`.

    A 3×3 kernel meets a pixel's neighbours row by row as W, NW, N; SW, itself, NE; and S, SE, E. The 24
    neighbours that are missing read zero. The method is by Du, Cao, Cai, Yan and Zhang.

    Args:
        in_channels: C, the channels of the input.
        out_channels: C_out, the channels of the result.
        kernel_size: The window's height and width.
        stride: A power of 2, where 2^j goes down j levels.
        padding: Where a strided window sits. A map always covers the sphere, so it can be left out.
        dilation: The step between a kernel's taps.
        groups: How many separate groups the channels form.
        bias: Whether to learn a bias.
        padding_mode: Only "zeros".
        device: Where the weights lie.
        dtype: The type of the weights.

    Shape:
        It takes NESTED HEALPix maps (B, C, 12·4^level), and gives NESTED maps (B, C_out, 12·4^level /
        stride²).

    Examples:
        >>> import torch
        >>> HealpixConv(3, 8, 3, stride=2)(torch.ones(1, 3, 768)).shape
        torch.Size([1, 8, 192])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] = 1,
        padding: int | tuple[int, int] | str = 0,
        dilation: int | tuple[int, int] = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: Any = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )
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
    """`nn.ConvTranspose2d` for HEALPix maps.

    Args:
        in_channels: C, the channels of the input.
        out_channels: C_out, the channels of the result.
        kernel_size: The window's height and width.
        stride: A power of 2, where 2^j goes up j levels.
        padding: Where a strided window sits. A map always covers the sphere, so it can be left out.
        output_padding: Has no effect, since the result covers the sphere.
        groups: How many separate groups the channels form.
        bias: Whether to learn a bias.
        dilation: The step between a kernel's taps.
        padding_mode: Only "zeros".
        device: Where the weights lie.
        dtype: The type of the weights.

    Shape:
        It takes NESTED HEALPix maps (B, C, 12·4^level), and gives NESTED maps (B, C_out, 12·4^level ·
        stride²).

    Examples:
        >>> import torch
        >>> HealpixConvTranspose(3, 8, 2, 2)(torch.ones(1, 3, 768)).shape
        torch.Size([1, 8, 3072])
    """

    def forward(self, input: Tensor) -> Tensor:  # type: ignore[override]
        padding: Any = self.padding
        return functional.healpix_conv_transpose(
            input, self.weight, self.bias, self.stride, padding, 0, self.groups, self.dilation
        )


class HealpixMaxPool(nn.MaxPool2d):
    """`nn.MaxPool2d` for HEALPix maps. Pooling by 2 takes four consecutive pixels.

    Args:
        kernel_size: The window's height and width.
        stride: A power of 2, where 2^j goes down j levels; by default `kernel_size`.
        padding: Where a strided window sits. A map always covers the sphere, so it can be left out.
        dilation: The step between a kernel's taps.
        return_indices: Only False. `convert` runs models that unpool.
        ceil_mode: Has no effect, since windows tile the sphere.

    Shape:
        It takes NESTED HEALPix maps (B, C, 12·4^level), and gives NESTED maps (B, C, 12·4^level / stride²).

    Examples:
        >>> import torch
        >>> HealpixMaxPool(2)(torch.ones(1, 3, 768)).shape
        torch.Size([1, 3, 192])
    """

    def forward(self, input: Tensor) -> Tensor:
        if self.return_indices:
            raise InputError("HealpixMaxPool gives no indices; sz.convert(model, 'healpix') runs unpooling")
        return functional.healpix_max_pool(
            input, self.kernel_size, self.stride, self.padding, self.dilation
        )


class HealpixAvgPool(nn.AvgPool2d):
    """`nn.AvgPool2d` for HEALPix maps, where a missing neighbour counts as padding.

    Args:
        kernel_size: The window's height and width.
        stride: A power of 2, where 2^j goes down j levels; by default `kernel_size`.
        padding: Where a strided window sits. A map always covers the sphere, so it can be left out.
        ceil_mode: Has no effect, since windows tile the sphere.
        count_include_pad: Whether padding and missing neighbours count in a mean.
        divisor_override: What to divide by, in place of the window's size.

    Shape:
        It takes NESTED HEALPix maps (B, C, 12·4^level), and gives NESTED maps (B, C, 12·4^level / stride²).

    Examples:
        >>> import torch
        >>> HealpixAvgPool(2)(torch.ones(1, 3, 768)).shape
        torch.Size([1, 3, 192])
    """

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
    """`nn.Upsample` for HEALPix maps, with weights that are renormalised over missing neighbours.

    Args:
        size: The side of the result's faces, a power of 2.
        scale_factor: A power of 2, in place of `size`. Each doubling goes up a level.
        mode: "nearest", "nearest-exact", "area", "bilinear" or "bicubic".
        align_corners: Has no effect, since a sphere has no corners.
        recompute_scale_factor: Has no effect.

    Shape:
        It takes NESTED HEALPix maps (B, C, 12·4^level), and gives NESTED maps (B, C, 12·side²).

    Examples:
        >>> import torch
        >>> HealpixUpsample(scale_factor=2)(torch.ones(1, 3, 768)).shape
        torch.Size([1, 3, 3072])
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.healpix_interpolate(input, self.size, self.scale_factor, self.mode)


class HealpixGlobalPool(nn.Module):
    """The mean or the maximum over the whole sphere.

    Args:
        mode: "mean" or "max".

    Shape:
        It takes NESTED HEALPix maps (B, C, 12·4^level), and gives (B, C).

    Examples:
        >>> import torch
        >>> HealpixGlobalPool()(torch.ones(1, 3, 768)).shape
        torch.Size([1, 3])
    """

    def __init__(self, mode: Literal["mean", "max"] = "mean") -> None:
        super().__init__()
        self.mode = mode

    def forward(self, input: Tensor) -> Tensor:
        return functional.healpix_global_pool(input, self.mode)
