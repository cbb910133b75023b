"""The geometry of a convolution or a pool."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from spherize.errors import InputError
from spherize.grids.grid import Integers

Size = int | Sequence[int]


class Axis(NamedTuple):
    """A window along the rows or along the columns."""

    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def planar_outputs(self, size: int, ceil_mode: bool = False) -> int:
        """How many outputs PyTorch gives for `size` inputs."""
        room = size + self.before + self.after - self.span
        if not ceil_mode:
            return room // self.stride + 1
        outputs = -(-room // self.stride) + 1
        return outputs - ((outputs - 1) * self.stride >= size + self.before)

    def reach(self, outputs: int) -> int:
        """How many inputs, padding included, `outputs` windows cover."""
        return (outputs - 1) * self.stride + self.span

    def centres(self, outputs: int) -> Integers:
        """The input under each window's middle tap."""
        return np.arange(outputs) * self.stride - self.before + self.span // 2

    def offsets(self) -> Integers:
        """How far each tap lies from the middle one."""
        return (np.arange(self.kernel) - self.kernel // 2) * self.dilation

    def padded(self, before: int, after: int) -> "Axis":
        return self._replace(before=self.before + before, after=self.after + after)


class Window(NamedTuple):
    rows: Axis
    columns: Axis
    ceil_mode: bool = False

    @classmethod
    def of(
        cls, kernel: Size, stride: Size | None, padding: Size | str, dilation: Size, ceil_mode: bool = False
    ) -> "Window":
        """From the arguments of `F.conv2d` or `F.max_pool2d`."""
        kernel, dilation, padding = (
            pair(kernel),
            pair(dilation),
            padding if isinstance(padding, str) else pair(padding),
        )
        return cls._of(
            kernel,
            kernel if stride is None or stride in ([], ()) else pair(stride),
            padding,
            dilation,
            ceil_mode,
        )

    @classmethod
    @lru_cache(maxsize=1024)
    def _of(
        cls, kernel: Size, stride: Size, padding: Size | str, dilation: Size, ceil_mode: bool
    ) -> "Window":
        axes = [Axis(*sizes) for sizes in zip(pair(kernel), pair(stride), pair(dilation), strict=True)]
        if min(min(axis[:3]) for axis in axes) < 1:
            raise InputError(f"kernel {kernel}, stride {stride} and dilation {dilation} must be positive")
        if padding == "same" and pair(stride) == (1, 1):
            pads = [((axis.span - 1) // 2, axis.span // 2) for axis in axes]
        elif padding == "valid":
            pads = [(0, 0), (0, 0)]
        elif not isinstance(padding, str) and min(pair(padding)) >= 0:
            pads = [(pad, pad) for pad in pair(padding)]
        else:
            raise InputError(f"padding is 0 or more, 'valid', or 'same' with stride 1; got {padding!r}")
        return cls(axes[0].padded(*pads[0]), axes[1].padded(*pads[1]), ceil_mode)

    @property
    def is_padded(self) -> bool:
        return any(axis.before or axis.after for axis in (self.rows, self.columns))

    @property
    def kernel(self) -> tuple[int, int]:
        return self.rows.kernel, self.columns.kernel

    @property
    def stride(self) -> tuple[int, int]:
        return self.rows.stride, self.columns.stride

    @property
    def dilation(self) -> tuple[int, int]:
        return self.rows.dilation, self.columns.dilation


def pair(size: Any) -> tuple[int, int]:
    if type(size) is tuple and len(size) == 2 and type(size[0]) is type(size[1]) is int:
        return size
    if not isinstance(size, (tuple, list)):
        return int(size), int(size)
    if len(size) not in (1, 2):
        raise InputError(f"expected one size or two, got {size}")
    return int(size[0]), int(size[-1])


def size_of(x: Tensor) -> tuple[int, int]:
    """A map's height and width, as plain numbers even while it is traced."""
    shape = x.shape
    return int(shape[-2]), int(shape[-1])


def shape_of(x: Tensor) -> tuple[int, ...]:
    """For messages, where `torch.Size([...])` is noise."""
    return tuple(x.shape)
