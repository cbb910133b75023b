"""The spherical layers as functions, with the arguments of their namesakes in `torch.nn.functional`."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Literal, TypeVar, cast

from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from spherize._conv.window import Size
from spherize._ops.base import SphericalOps
from spherize._ops.equirect import EquirectOps
from spherize._ops.face_layout import nested_grid
from spherize._ops.healpix import HealpixOps
from spherize.errors import InputError
from spherize.stencil import one_call

__all__ = [
    "equirect_avg_pool2d",
    "equirect_conv_transpose2d",
    "equirect_interpolate",
    "equirect_max_pool2d",
    "faces_to_nested",
    "healpix_avg_pool",
    "healpix_conv",
    "healpix_conv_transpose",
    "healpix_global_pool",
    "healpix_interpolate",
    "healpix_max_pool",
    "nested_to_faces",
    "swhd_conv2d",
]

Function = TypeVar("Function", bound=Callable[..., Any])
_SEAM, _FACES = EquirectOps(), HealpixOps()


def _layer(ops: SphericalOps) -> Callable[[Function], Function]:
    """Take and give maps as users hold them, and be one operation to a converted model around it."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def call(input: Tensor, *args: Any, **kwargs: Any) -> Any:
            if has_torch_function((input,)):
                return handle_torch_function(call, (input,), input, *args, **kwargs)
            run = ops.call_on_one if ops.needs_batch(input) else ops.call
            with one_call():
                return run(lambda x: function(x, *args, **kwargs), (input,), {})

        return cast(Function, call)

    return decorate


@_layer(_SEAM)
def swhd_conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
    max_dilation: int = 4,
) -> Tensor:
    """A convolution of equirect maps whose kernel widens toward the poles (SWHDC).

    Row y of the result is Σₙ max(0, 1 − |R − n|) Fₙ[y], where Fₙ is the convolution with n times its
    horizontal dilation, around the circle, and R = min(N, 1 / sin φ) at that row's colatitude φ. A kernel
    of even width only wraps. The method is by Stringhini, da Silveira and Jung.

    Args:
        input: Equirect maps (B, C, H, W), or one map (C, H, W).
        weight: The kernels (C_out, C / groups, kH, kW).
        bias: One number for each output channel.
        stride: The step between windows, in pixels.
        padding: As on the plane. Rows are padded, and columns wrap around.
        dilation: The step between a kernel's taps.
        groups: How many separate groups the channels form.
        max_dilation: How many times wider a kernel may grow toward the poles: N in the equation.

    Returns:
        Maps (B, C_out, H', W'), with the planar height and at least ⌈W / stride⌉ columns.

    Examples:
        >>> import torch
        >>> swhd_conv2d(torch.ones(1, 3, 16, 32), torch.ones(8, 3, 3, 3), stride=2, padding=1).shape
        torch.Size([1, 8, 8, 16])
    """
    return EquirectOps(max_dilation).conv2d(input, weight, bias, stride, padding, dilation, groups)


@_layer(_SEAM)
def equirect_conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """A transposed convolution whose outputs spread across the seam.

    Args:
        input: Equirect maps (B, C, H, W), or one map (C, H, W).
        weight: The kernels (C, C_out / groups, kH, kW).
        bias: One number for each output channel.
        stride: How many times larger the result is.
        padding: What is cut from each side of the result, as on the plane.
        output_padding: What is added to one side of the result, as on the plane.
        groups: How many separate groups the channels form.
        dilation: The step between a kernel's taps.

    Returns:
        Maps (B, C_out, H', W') of the planar size.

    Examples:
        >>> import torch
        >>> equirect_conv_transpose2d(torch.ones(1, 3, 16, 32), torch.ones(3, 8, 4, 4), None, 2, 1).shape
        torch.Size([1, 8, 32, 64])
    """
    return _SEAM.conv_transpose2d(input, weight, bias, stride, padding, output_padding, groups, dilation)


@_layer(_SEAM)
def equirect_max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Max pooling that wraps in longitude.

    Args:
        input: Equirect maps (B, C, H, W), or one map (C, H, W).
        kernel_size: The window's height and width.
        stride: The step between windows; by default `kernel_size`.
        padding: As on the plane. Rows are padded, and columns wrap around.
        dilation: The step between a kernel's taps.
        ceil_mode: Whether to keep a last window that hangs over the edge.
        return_indices: Whether to return the places of the maxima too.

    Returns:
        Maps (B, C, H', W'), with the planar height and at least ⌈W / stride⌉ columns. With
        `return_indices`, also the indices into the input.

    Examples:
        >>> import torch
        >>> equirect_max_pool2d(torch.tensor([[[9.0, 1, 2, 3]]]), (1, 3), 1, (0, 1))
        tensor([[[9., 9., 3., 9.]]])
    """
    return _SEAM.max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@_layer(_SEAM)
def equirect_avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Average pooling that wraps in longitude.

    Args:
        input: Equirect maps (B, C, H, W), or one map (C, H, W).
        kernel_size: The window's height and width.
        stride: The step between windows; by default `kernel_size`.
        padding: As on the plane. Rows are padded, and columns wrap around.
        ceil_mode: Whether to keep a last window that hangs over the edge.
        count_include_pad: Whether padding and missing neighbours count in a mean.
        divisor_override: What to divide by, in place of the window's size.

    Returns:
        Maps (B, C, H', W'), with the planar height and at least ⌈W / stride⌉ columns.

    Examples:
        >>> import torch
        >>> equirect_avg_pool2d(torch.tensor([[[9.0, 0, 0, 0]]]), (1, 3), 1, (0, 1))
        tensor([[[3., 3., 0., 3.]]])
    """
    return _SEAM.avg_pool2d(
        input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


@_layer(_SEAM)
def equirect_interpolate(
    input: Tensor,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizing that blends across the seam.

    Args:
        input: Equirect maps (B, C, H, W).
        size: The result's height and width.
        scale_factor: How many times larger the result is, in place of `size`.
        mode: "nearest", "nearest-exact", "area", "bilinear" or "bicubic".
        align_corners: As on the plane, for rows. Columns always use half-pixel centres.
        recompute_scale_factor: As in `F.interpolate`.
        antialias: Whether shrinking first smooths.

    Returns:
        Maps (B, C, H', W') of the size asked for.

    Examples:
        >>> import torch
        >>> equirect_interpolate(torch.ones(1, 3, 16, 32), scale_factor=2, mode="bilinear").shape
        torch.Size([1, 3, 32, 64])
    """
    return _SEAM.interpolate(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )


@_layer(_FACES)
def healpix_conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """The Spherical Transformer's convolution of HEALPix maps.

    A 3×3 kernel meets a pixel's neighbours row by row as W, NW, N; SW, itself, NE; and S, SE, E. The 24
    neighbours that are missing read zero. The method is by Du, Cao, Cai, Yan and Zhang.

    Args:
        input: NESTED HEALPix maps (B, C, 12·4^level), or one map (C, 12·4^level).
        weight: The kernels (C_out, C / groups, kH, kW).
        bias: One number for each output channel.
        stride: A power of 2, where 2^j goes down j levels.
        padding: Where a strided window sits. A map always covers the sphere, so it can be left out.
        dilation: The step between a kernel's taps.
        groups: How many separate groups the channels form.

    Returns:
        NESTED maps (B, C_out, 12·4^level / stride²).

    Examples:
        >>> import torch
        >>> healpix_conv(torch.ones(1, 3, 768), torch.ones(8, 3, 3, 3), stride=2).shape
        torch.Size([1, 8, 192])
    """
    return _FACES.conv2d(input, weight, bias, stride, padding, dilation, groups)


@_layer(_FACES)
def healpix_conv_transpose(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """A transposed convolution of HEALPix maps.

    Args:
        input: NESTED HEALPix maps (B, C, 12·4^level), or one map (C, 12·4^level).
        weight: The kernels (C, C_out / groups, kH, kW).
        bias: One number for each output channel.
        stride: A power of 2, where 2^j goes up j levels.
        padding: Where a strided window sits. A map always covers the sphere, so it can be left out.
        output_padding: Has no effect, since the result covers the sphere.
        groups: How many separate groups the channels form.
        dilation: The step between a kernel's taps.

    Returns:
        NESTED maps (B, C_out, 12·4^level · stride²).

    Examples:
        >>> import torch
        >>> healpix_conv_transpose(torch.ones(1, 3, 768), torch.ones(3, 8, 2, 2), stride=2).shape
        torch.Size([1, 8, 3072])
    """
    return _FACES.conv_transpose2d(input, weight, bias, stride, padding, output_padding, groups, dilation)


@_layer(_FACES)
def healpix_max_pool(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
) -> Any:
    """Max pooling of HEALPix maps. Pooling by 2 takes four consecutive pixels.

    Args:
        input: NESTED HEALPix maps (B, C, 12·4^level), or one map (C, 12·4^level).
        kernel_size: The window's height and width.
        stride: A power of 2, where 2^j goes down j levels; by default `kernel_size`.
        padding: Where a strided window sits. A map always covers the sphere, so it can be left out.
        dilation: The step between a kernel's taps.
        ceil_mode: Has no effect, since windows tile the sphere.

    Returns:
        NESTED maps (B, C, 12·4^level / stride²).

    Examples:
        >>> import torch
        >>> healpix_max_pool(torch.arange(48.0).view(1, 1, 48), 2)[0, 0, :3]
        tensor([ 3.,  7., 11.])
    """
    return _FACES.max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode)


@_layer(_FACES)
def healpix_avg_pool(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Average pooling of HEALPix maps. Pooling by 2 takes four consecutive pixels.

    Args:
        input: NESTED HEALPix maps (B, C, 12·4^level), or one map (C, 12·4^level).
        kernel_size: The window's height and width.
        stride: A power of 2, where 2^j goes down j levels; by default `kernel_size`.
        padding: Where a strided window sits. A map always covers the sphere, so it can be left out.
        ceil_mode: Has no effect, since windows tile the sphere.
        count_include_pad: Whether padding and missing neighbours count in a mean.
        divisor_override: What to divide by, in place of the window's size.

    Returns:
        NESTED maps (B, C, 12·4^level / stride²).

    Examples:
        >>> import torch
        >>> healpix_avg_pool(torch.arange(48.0).view(1, 1, 48), 2)[0, 0, :3]
        tensor([1.5000, 5.5000, 9.5000])
    """
    return _FACES.avg_pool2d(
        input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


@_layer(_FACES)
def healpix_interpolate(
    input: Tensor,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizing of HEALPix maps, with weights that are renormalised over missing neighbours.

    Args:
        input: NESTED HEALPix maps (B, C, 12·4^level), or one map (C, 12·4^level).
        size: The side of the result's faces, a power of 2.
        scale_factor: A power of 2, in place of `size`. Each doubling goes up a level.
        mode: "nearest", "nearest-exact", "area", "bilinear" or "bicubic".
        align_corners: Has no effect, since a sphere has no corners.
        recompute_scale_factor: Has no effect.
        antialias: Whether shrinking first smooths.

    Returns:
        NESTED maps (B, C, 12·side²).

    Examples:
        >>> import torch
        >>> healpix_interpolate(torch.ones(1, 3, 768), scale_factor=2, mode="bilinear").shape
        torch.Size([1, 3, 3072])
    """
    return _FACES.interpolate(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )


def healpix_global_pool(input: Tensor, mode: Literal["mean", "max"] = "mean") -> Tensor:
    """The mean or the maximum of HEALPix maps over the whole sphere.

    Args:
        input: NESTED HEALPix maps (B, C, 12·4^level), or one map (C, 12·4^level).
        mode: "mean" or "max".

    Returns:
        (B, C), or (C,) for one map.

    Examples:
        >>> import torch
        >>> healpix_global_pool(torch.ones(1, 3, 768)).shape
        torch.Size([1, 3])
    """
    nested_grid(input[None] if _FACES.needs_batch(input) else input)
    if mode not in ("mean", "max"):
        raise InputError(f"global pooling is 'mean' or 'max', not {mode!r}")
    return input.mean(-1) if mode == "mean" else input.amax(-1)


def nested_to_faces(input: Tensor) -> Tensor:
    """Lay HEALPix maps out as twelve square faces, as the layers of a converted model see them.

    Args:
        input: NESTED maps (B, C, 12·n²).

    Returns:
        Maps (B, C, 12·n, n), channels-last.

    Examples:
        >>> import torch
        >>> nested_to_faces(torch.ones(1, 3, 768)).shape
        torch.Size([1, 3, 96, 8])
    """
    return _FACES.from_nested(input)


def faces_to_nested(input: Tensor) -> Tensor:
    """Undo `nested_to_faces`.

    Args:
        input: Maps in the faces layout (B, C, 12·n, n).

    Returns:
        NESTED maps (B, C, 12·n²).

    Examples:
        >>> import torch
        >>> faces_to_nested(torch.ones(1, 3, 96, 8)).shape
        torch.Size([1, 3, 768])
    """
    return _FACES.to_nested(input)
