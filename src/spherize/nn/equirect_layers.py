"""Layers for equirect maps (B, C, H, W), with the arguments of their namesakes in `torch.nn`."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from spherize._ops.equirect import EquirectOps
from spherize._torch_internals import conv_pads, output_padding
from spherize.nn import functional


class SWHDConv2d(nn.Conv2d):
    """`nn.Conv2d` whose kernel widens toward the poles (SWHDC).

    Row y of the result is Σₙ max(0, 1 − |R − n|) Fₙ[y], where Fₙ is the convolution with n times its
    horizontal dilation, around the circle, and R = min(N, 1 / sin φ) at that row's colatitude φ. A kernel
    of even width only wraps. The method is by Stringhini, da Silveira and Jung.

    Args:
        in_channels: C, the channels of the input.
        out_channels: C_out, the channels of the result.
        kernel_size: The window's height and width.
        stride: The step between windows, in pixels.
        padding: As on the plane. Rows are padded, and columns wrap around.
        dilation: The step between a kernel's taps.
        groups: How many separate groups the channels form.
        bias: Whether to learn a bias.
        padding_mode: How rows are padded. "circular" pads with zeros, since the poles do not meet.
        device: Where the weights lie.
        dtype: The type of the weights.
        max_dilation: How many times wider a kernel may grow toward the poles: N in the equation.

    Shape:
        It takes equirect maps (B, C, H, W), and gives maps (B, C_out, H', W'), with the planar height and
        at least ⌈W / stride⌉ columns.

    Examples:
        >>> import torch
        >>> SWHDConv2d(3, 8, 3, padding=1)(torch.ones(1, 3, 16, 32)).shape
        torch.Size([1, 8, 16, 32])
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
        *,
        max_dilation: int = 4,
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
        self.max_dilation = EquirectOps(max_dilation).max_dilation

    def forward(self, input: Tensor) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode not in ("zeros", "circular"):
            left, right, top, bottom = conv_pads(self)
            input = F.pad(input, (0, 0, top, bottom), self.padding_mode)
            padding = (0, min(left, right))
        return functional.swhd_conv2d(
            input,
            self.weight,
            self.bias,
            self.stride,
            padding,
            self.dilation,
            self.groups,
            self.max_dilation,
        )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, max_dilation={self.max_dilation}"


class EquirectMaxPool2d(nn.MaxPool2d):
    """`nn.MaxPool2d` that wraps in longitude.

    Args:
        kernel_size: The window's height and width.
        stride: The step between windows; by default `kernel_size`.
        padding: As on the plane. Rows are padded, and columns wrap around.
        dilation: The step between a kernel's taps.
        return_indices: Whether to return the places of the maxima too.
        ceil_mode: Whether to keep a last window that hangs over the edge.

    Shape:
        It takes equirect maps (B, C, H, W), and gives maps (B, C, H', W'), with the planar height and at
        least ⌈W / stride⌉ columns.

    Examples:
        >>> import torch
        >>> EquirectMaxPool2d(3, 2, 1)(torch.ones(1, 3, 16, 32)).shape
        torch.Size([1, 3, 8, 16])
    """

    def forward(self, input: Tensor) -> Any:
        return functional.equirect_max_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class EquirectAvgPool2d(nn.AvgPool2d):
    """`nn.AvgPool2d` that wraps in longitude.

    Args:
        kernel_size: The window's height and width.
        stride: The step between windows; by default `kernel_size`.
        padding: As on the plane. Rows are padded, and columns wrap around.
        ceil_mode: Whether to keep a last window that hangs over the edge.
        count_include_pad: Whether padding and missing neighbours count in a mean.
        divisor_override: What to divide by, in place of the window's size.

    Shape:
        It takes equirect maps (B, C, H, W), and gives maps (B, C, H', W'), with the planar height and at
        least ⌈W / stride⌉ columns.

    Examples:
        >>> import torch
        >>> EquirectAvgPool2d(3, 2, 1)(torch.ones(1, 3, 16, 32)).shape
        torch.Size([1, 3, 8, 16])
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.equirect_avg_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


class EquirectConvTranspose2d(nn.ConvTranspose2d):
    """`nn.ConvTranspose2d` that wraps in longitude.

    Args:
        in_channels: C, the channels of the input.
        out_channels: C_out, the channels of the result.
        kernel_size: The window's height and width.
        stride: How many times larger the result is.
        padding: What is cut from each side of the result, as on the plane.
        output_padding: What is added to one side of the result, as on the plane.
        groups: How many separate groups the channels form.
        bias: Whether to learn a bias.
        dilation: The step between a kernel's taps.
        padding_mode: Only "zeros".
        device: Where the weights lie.
        dtype: The type of the weights.

    Shape:
        It takes equirect maps (B, C, H, W), and gives maps (B, C_out, H', W') of the planar size.

    Examples:
        >>> import torch
        >>> EquirectConvTranspose2d(3, 8, 4, 2, 1)(torch.ones(1, 3, 16, 32)).shape
        torch.Size([1, 8, 32, 64])
    """

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        padding: Any = self.padding
        extra = output_padding(self, input, output_size)
        return functional.equirect_conv_transpose2d(
            input, self.weight, self.bias, self.stride, padding, extra, self.groups, self.dilation
        )


class EquirectUpsample(nn.Upsample):
    """`nn.Upsample` that wraps in longitude.

    Args:
        size: The result's height and width.
        scale_factor: How many times larger the result is, in place of `size`.
        mode: "nearest", "nearest-exact", "area", "bilinear" or "bicubic".
        align_corners: As on the plane, for rows. Columns always use half-pixel centres.
        recompute_scale_factor: As in `F.interpolate`.

    Shape:
        It takes equirect maps (B, C, H, W), and gives maps (B, C, H', W') of the size asked for.

    Examples:
        >>> import torch
        >>> EquirectUpsample(scale_factor=2, mode="bilinear")(torch.ones(1, 3, 16, 32)).shape
        torch.Size([1, 3, 32, 64])
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.equirect_interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )
