"""What each of PyTorch's spatial functions becomes on a surface."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor

from spherize.errors import NoSphericalForm
from spherize.nn import dense
from spherize.nn.pads import pad
from spherize.nn.surface import Surface
from spherize.nn.window import Size

Rules = dict[Callable[..., Any], Callable[..., Any]]

# These read neighbours as on the plane and have no rule, so running them would be silently wrong.
_PLANAR_ONLY = (
    F.unfold,
    F.fold,
    F.grid_sample,
    F.fractional_max_pool2d,
    F.fractional_max_pool2d_with_indices,
    torch.convolution,
)
_ADAPTIVE_POOLS = (F.adaptive_avg_pool2d, F.adaptive_max_pool2d, F.adaptive_max_pool2d_with_indices)


@cache
def rules_for(surface: Surface | None) -> Rules:
    """The functions to replace. With no surface, a layer stays planar."""
    rules: Rules = {Tensor.view: _view, F.conv2d: dense.conv2d}
    if surface is None:
        return rules
    return (
        rules
        | {function: partial(_refuse, function.__name__) for function in _PLANAR_ONLY}
        | {pool: partial(surface.adaptive_pool, pool) for pool in _ADAPTIVE_POOLS}
        | {
            F.pad: pad,
            F.conv2d: surface.conv2d,
            F.conv_transpose2d: surface.conv_transpose2d,
            F.max_pool2d: surface.max_pool2d,
            torch.max_pool2d: surface.max_pool2d,
            F.max_pool2d_with_indices: partial(_max_pool2d_with_indices, surface),
            F.avg_pool2d: surface.avg_pool2d,
            F.lp_pool2d: partial(_lp_pool2d, surface),
            F.interpolate: surface.interpolate,
        }
    )


def _view(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Maps are channels-last inside a converted model, where the model's author could count on `view`."""
    if "dtype" in kwargs or (args and isinstance(args[0], torch.dtype)):
        return x.view(*args, **kwargs)
    return x.reshape(*args, *kwargs.values())


def _max_pool2d_with_indices(surface: Surface, *args: Any, **kwargs: Any) -> Any:
    kwargs["return_indices"] = True
    return surface.max_pool2d(*args, **kwargs)


def _lp_pool2d(
    surface: Surface,
    input: Tensor,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    sums = surface.avg_pool2d(input.pow(norm_type), kernel_size, stride, 0, ceil_mode, divisor_override=1)
    return (sums.sign() * sums.abs().relu()).pow(1 / norm_type)  # the gradient at 0 is then 0


def _refuse(name: str, *args: Any, **kwargs: Any) -> NoReturn:
    raise NoSphericalForm(f"`{name}` has no spherical form")
