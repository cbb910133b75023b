"""The spherical layers as functions, with the arguments of their namesakes in `torch.nn.functional`."""

from collections.abc import Callable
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
    """SWHDC on an equirect map (B, C, H, W): out[y] = Σₙ max(0, 1 − |R − n|) Fₙ[y].

    Fₙ is the convolution with its horizontal dilation times n, around the circle, and
    R = min(max_dilation, 1 / sin φ) at output row y. A kernel of even width only wraps.

    >>> import torch
    >>> swhd_conv2d(torch.ones(1, 3, 16, 32), torch.ones(8, 3, 3, 3), stride=2, padding=1).shape
    torch.Size([1, 8, 8, 16])
    """
    return EquirectOps(max_dilation).conv2d(input, weight, bias, stride, padding, dilation, groups)


nested_to_faces, faces_to_nested = _FACES.from_nested, _FACES.to_nested

equirect_max_pool2d = _layer(_SEAM)(_SEAM.max_pool2d)
equirect_avg_pool2d = _layer(_SEAM)(_SEAM.avg_pool2d)
equirect_conv_transpose2d = _layer(_SEAM)(_SEAM.conv_transpose2d)
equirect_interpolate = _layer(_SEAM)(_SEAM.interpolate)

healpix_conv = _layer(_FACES)(_FACES.conv2d)
healpix_avg_pool = _layer(_FACES)(_FACES.avg_pool2d)
healpix_conv_transpose = _layer(_FACES)(_FACES.conv_transpose2d)
healpix_interpolate = _layer(_FACES)(_FACES.interpolate)


@_layer(_FACES)
def healpix_max_pool(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
) -> Any:
    """Max pooling of NESTED maps (B, C, 12·4^level). Pooling by 2 takes four consecutive pixels.

    >>> import torch
    >>> healpix_max_pool(torch.arange(48.0).view(1, 1, 48), 2)[0, 0, :3]
    tensor([ 3.,  7., 11.])
    """
    return _FACES.max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode)


def healpix_global_pool(input: Tensor, mode: Literal["mean", "max"] = "mean") -> Tensor:
    """The mean or the maximum of NESTED maps over the whole sphere: (B, C)."""
    nested_grid(input[None] if _FACES.needs_batch(input) else input)
    if mode not in ("mean", "max"):
        raise InputError(f"global pooling is 'mean' or 'max', not {mode!r}")
    return input.mean(-1) if mode == "mean" else input.amax(-1)
