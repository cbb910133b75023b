"""Spatial operations on any grid, in terms of one thing: a map's tiles with a halo around each.

The methods take the arguments of their namesakes in `torch.nn.functional`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from spherize._conv import dense
from spherize._conv.algorithms import convolve
from spherize._conv.tiles import Tiles
from spherize._conv.window import Axis, Size, Window, pair, shape_of, size_of
from spherize._ops.kinds import KINDS
from spherize._ops.max_pool import max_pool2d
from spherize._ops.pads import recorded_pads, with_pads
from spherize._ops.tensors import map_tensors
from spherize.errors import InputError

Method = TypeVar("Method", bound=Callable[..., Any])


def operation(method: Method) -> Method:
    """Make a method one step to `torch.compile`."""

    @wraps(method)
    def call(self: "SphericalOps", input: Tensor, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_dynamo_compiling():
            return method(self, input, *args, **kwargs)
        from spherize._ops.compiling import in_graph

        return in_graph(self, method.__name__, input, args, kwargs)

    return cast(Method, call)


def batched(method: Method) -> Method:
    """An operation that takes (C, H, W) too, as `torch.nn.functional` does."""

    @wraps(method)
    def call(self: "SphericalOps", input: Tensor, *args: Any, **kwargs: Any) -> Any:
        if input.dim() == 4:
            return method(self, input, *args, **kwargs)
        batch = with_pads(self.as_batch(input), recorded_pads(input))
        result = method(self, batch, *args, **kwargs)
        return tuple(part[0] for part in result) if isinstance(result, tuple) else result[0]

    return operation(cast(Method, call))


class SphericalOps(ABC):
    """How a (B, C, H, W) tensor lies on the sphere, and so what a window reads past its edges."""

    def __init_subclass__(cls) -> None:
        KINDS[cls.__name__] = cls

    @abstractmethod
    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Call a function of maps in this layout, with maps and results as users hold them."""

    @abstractmethod
    def as_batch(self, x: Tensor) -> Tensor:
        """A batch of one, from a tensor that does not have four dimensions."""

    @abstractmethod
    def absorb_pads(self, x: Tensor, window: Window) -> tuple[Tensor, Window]:
        """Move the padding that is recorded on `x` into `window`, since the two are one operation."""

    @abstractmethod
    def tiles(self, x: Tensor, window: Window) -> Tiles:
        """Surround `x` with what `window` reads."""

    @abstractmethod
    def transposed(
        self, x: Tensor, window: Window, planar: tuple[int, int]
    ) -> tuple[Window, tuple[int, int]]:
        """A transposed convolution's window and the size of its tiles, which on the plane is `planar`."""

    @abstractmethod
    def resize(self, x: Tensor, resize: "Resize") -> Tensor:
        """`interpolate`, with its arguments gathered."""

    @abstractmethod
    def treatment(self, kernel: tuple[int, int] | None) -> str:
        """The name of what a convolution with this kernel becomes, or with None, any other window."""

    def pool_tiles(self, x: Tensor, window: Window) -> Tiles:
        return self.tiles(x, window)

    def absorb_kernel_pads(self, x: Tensor, window: Window) -> tuple[Tensor, Window]:
        return self.absorb_pads(x, window)

    def check_bins(self, pooled: Tensor) -> None:  # noqa: B027
        """Refuse the result of an adaptive pool if its bins have no meaning here."""

    def needs_batch(self, x: Any) -> bool:
        """Whether `x` is one map, as users hold it, that `call` takes only in a batch."""
        return False

    def call_on_one(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        results = self.call(function, (args[0][None], *args[1:]), kwargs)
        return map_tensors(lambda y: y.squeeze(0), results)

    @operation
    def shift(self, input: Tensor, pads: tuple[int, ...]) -> Tensor:
        """Padding that crops as much as it adds, which is a 1×1 window off the centre."""
        left, right, top, bottom = pads
        window = Window(Axis(1).padded(top, bottom), Axis(1).padded(left, right))
        tiles = self.tiles(*self.absorb_pads(input, window))
        rows = tiles.window.rows
        return tiles.join(F.pad(tiles.images, (0, 0, rows.before, rows.after)))

    @batched
    def conv2d(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
    ) -> Tensor:
        """Convolution, whose taps read across the edges of the map."""
        if weight.dim() != 4 or input.shape[1] != weight.shape[1] * groups:
            raise InputError(
                f"a weight {shape_of(weight)} in {groups} group(s) does not fit the channels of an "
                f"input {shape_of(input)}"
            )
        x, window = self.absorb_kernel_pads(input, Window.of(weight.shape[2:], stride, padding, dilation))
        y = self.convolve(x, weight, bias, window, groups)
        return y if window.kernel == (1, 1) or groups > 1 else dense.fusable(y)

    def convolve(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int
    ) -> Tensor:
        return convolve(x, weight, bias, groups, self.tiles(x, window))

    @batched
    def max_pool2d(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Max pooling across the edges of the map. Indices point into the input, as on the plane."""
        x, window = self.absorb_pads(input, Window.of(kernel_size, stride, padding, dilation, ceil_mode))
        tiles = self.pool_tiles(x, window)
        images = tiles.images
        if tiles.are_several:
            images = images.add_(tiles.cover().log().repeat(x.shape[0], 1, 1, 1))  # −∞ in the gaps
        options = (
            tiles.window.kernel,
            tiles.window.stride,
            tiles.padding,
            window.dilation,
            tiles.window.ceil_mode,
        )
        if not return_indices:
            return tiles.join((max_pool2d if tiles.cut_by else F.max_pool2d)(images, *options))
        values, places = F.max_pool2d(images, *options, return_indices=True)
        pixels = torch.arange(math.prod(size_of(input)), dtype=torch.float64).view(1, 1, *size_of(input))
        pixels, _ = self.absorb_pads(with_pads(pixels, recorded_pads(input)), window)
        sources = self.pool_tiles(pixels, window).images.long().to(x.device).repeat(x.shape[0], 1, 1, 1)
        indices = sources.flatten(1).gather(1, places.flatten(1)).view(places.shape)
        return tiles.join(values), tiles.join(indices)

    def max_pool2d_with_indices(self, *args: Any, **kwargs: Any) -> Any:
        kwargs["return_indices"] = True
        return self.max_pool2d(*args[:6], **kwargs)

    def lp_pool2d(
        self,
        input: Tensor,
        norm_type: float,
        kernel_size: Size,
        stride: Size | None = None,
        ceil_mode: bool = False,
    ) -> Tensor:
        powers = with_pads(input.pow(norm_type), recorded_pads(input))
        sums = self.avg_pool2d(powers, kernel_size, stride, 0, ceil_mode, divisor_override=1)
        return (sums.sign() * sums.abs().relu()).pow(1 / norm_type)  # the gradient at 0 is then 0

    @batched
    def avg_pool2d(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """Average pooling across the edges of the map. A missing neighbour counts as padding."""
        x, window = self.absorb_pads(input, Window.of(kernel_size, stride, padding, 1, ceil_mode))
        tiles = self.pool_tiles(x, window)
        options = (
            tiles.window.kernel,
            tiles.window.stride,
            tiles.padding,
            tiles.window.ceil_mode,
            count_include_pad,
        )
        means = tiles.join(F.avg_pool2d(tiles.images, *options, divisor_override))
        if not tiles.are_several or count_include_pad or divisor_override:
            return means
        return means / tiles.join(F.avg_pool2d(tiles.cover(), *options))

    @batched
    def conv_transpose2d(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        dilation: Size = 1,
    ) -> Tensor:
        """Transposed convolution, whose outputs spread across the edges of the map."""
        window, extra = Window.of(weight.shape[2:], stride, padding, dilation), pair(output_padding)
        rows, columns = window.rows, window.columns
        planar = (
            rows.reach(input.shape[2]) - 2 * rows.before + extra[0],
            columns.reach(input.shape[3]) - 2 * columns.before + extra[1],
        )
        (rows, columns, _), (height, width) = self.transposed(input, window, planar)
        if (rows.span, columns.span) == window.stride and not window.is_padded and extra == (0, 0):
            # No two outputs overlap.
            return dense.conv_transpose2d(input, weight, bias, stride, 0, 0, groups, dilation)
        # The inputs past each edge whose outputs can fall inside it.
        margins = [-(-max(axis.span - 1, axis.before, 1) // axis.stride) for axis in (rows, columns)]
        tiles = self.surround(input, *margins)
        full = dense.conv_transpose2d(
            tiles.images, weight, bias, window.stride, 0, extra, groups, window.dilation
        )
        top, left = margins[0] * rows.stride + rows.before, margins[1] * columns.stride + columns.before
        return tiles.join(full[:, :, top : top + height, left : left + width])

    def surround(self, x: Tensor, rows: int, columns: int) -> Tiles:
        """Tiles with a halo of `rows` above and below, and `columns` on each side."""
        window = Window.of((2 * rows + 1, 2 * columns + 1), 1, (rows, columns), 1)
        tiles = self.tiles(*self.absorb_pads(x, window))
        if rest := tiles.padding[0]:
            return Tiles(F.pad(tiles.images, (0, 0, rest, rest)), tiles.window)
        return tiles

    @operation
    def interpolate(
        self,
        input: Tensor,
        size: Size | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
        antialias: bool = False,
    ) -> Tensor:
        """Resizing across the edges of the map, between half-pixel centres in the directions that close."""
        resize = Resize(size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)
        return self.resize(input, resize) if input.dim() == 4 else resize.planar(input)


class Resize(NamedTuple):
    """The arguments of `F.interpolate`."""

    size: Size | None
    scale_factor: float | Sequence[float] | None
    mode: str
    align_corners: bool | None
    recompute_scale_factor: bool | None
    antialias: bool

    @property
    def blends(self) -> bool:
        """Whether an output reads pixels other than those that it overlaps."""
        return self.mode not in ("nearest", "nearest-exact", "area")

    def planar(self, x: Tensor) -> Tensor:
        return F.interpolate(x, *self)

    def output_size(self, x: Tensor) -> tuple[int, int]:
        if (self.size is None) == (self.scale_factor is None):
            raise InputError("resizing takes either a size or a scale_factor")
        if self.size is not None:
            return pair(self.size)
        scales: Any = self.scale_factor
        down, across = scales if isinstance(scales, Sequence) else (scales, scales)
        height, width = size_of(x)
        return math.floor(height * float(down)), math.floor(width * float(across))

    def to(self, x: Tensor, height: int, width: int) -> Tensor:
        """Resize between half-pixel centres, which alone suit a closed surface."""
        return F.interpolate(x, (height, width), mode=self.mode, antialias=self.antialias)
