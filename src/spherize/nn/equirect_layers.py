"""Layers for equirect maps (B, C, H, W), with the arguments of their namesakes in `torch.nn`."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from spherize._ops.equirect import EquirectOps
from spherize.nn import functional


class SWHDConv2d(nn.Conv2d):
    """`nn.Conv2d` whose horizontal dilation grows toward the poles, up to `max_dilation` times.

    Columns wrap. `padding_mode` says how rows are padded, where "circular" pads with zeros, since the
    poles do not meet. See `functional.swhd_conv2d`.

    >>> SWHDConv2d(3, 8, 3, padding=1)
    SWHDConv2d(3, 8, kernel_size=(3, 3), stride=(1, 1), padding=(1, 1), max_dilation=4)
    """

    def __init__(self, *args: Any, max_dilation: int = 4, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.max_dilation = EquirectOps(max_dilation).max_dilation

    def forward(self, input: Tensor) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode not in ("zeros", "circular"):
            left, right, top, bottom = self._reversed_padding_repeated_twice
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
    """`nn.MaxPool2d` that wraps in longitude."""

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
    """`nn.AvgPool2d` that wraps in longitude."""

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
    """`nn.ConvTranspose2d` that wraps in longitude."""

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        stride, padding, kernel, dilation = (
            list(map(int, size)) for size in (self.stride, self.padding, self.kernel_size, self.dilation)
        )
        extra = self._output_padding(input, output_size, stride, padding, kernel, 2, dilation)
        return functional.equirect_conv_transpose2d(
            input, self.weight, self.bias, stride, padding, extra, self.groups, dilation
        )


class EquirectUpsample(nn.Upsample):
    """`nn.Upsample` that wraps in longitude."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.equirect_interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )
