"""Replacing spatial functions while a converted module runs, however it calls them.

`torch.compile` traces all of this, so it keeps no state but PyTorch's own stack of modes.
"""

import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch._ops import HigherOrderOperator
from torch.compiler import is_dynamo_compiling
from torch.overrides import TorchFunctionMode
from torch.utils import checkpoint

from spherize.conversion.blame import blamed
from spherize.conversion.inspection import inspect_untraced, inspected
from spherize.conversion.rules import WINDOWS, run_on
from spherize.conversion.site import Site
from spherize.errors import InputError
from spherize.nn.surface import Surface


class _Spherical(TorchFunctionMode):
    def __init__(self, surface: Surface | None) -> None:
        self.surface, self.began_recording = surface, _recording()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in WINDOWS and self.surface is not None and _recording() != self.began_recording:
            _refuse_bare_checkpoint()
        if isinstance(func, HigherOrderOperator):  # a compiled checkpoint, whose body would miss the mode
            args = [self._around(body) if callable(body) else body for body in args]
        return run_on(self.surface, func, args, kwargs or {})

    def _around(self, body: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return body(*args, **kwargs)

        return call


def _recording() -> Any:
    """How autograd records operations. A checkpoint of either kind changes that."""
    if is_dynamo_compiling():  # the compiler recomputes from its own graph
        return None
    return torch.is_grad_enabled(), torch._C._autograd._top_saved_tensors_default_hooks(False)


def _refuse_bare_checkpoint() -> None:
    """A checkpoint runs again in the backward pass, where only a module turns the mode on."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code is run_at.__code__:
            return
        if frame.f_code.co_filename == checkpoint.__file__:
            raise InputError(
                "a checkpointed function would be recomputed planar; checkpoint a method instead"
            )


def run_at(site: Site, method: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
    """Call a method of `module` under `site`'s rules."""
    for place in reversed(range(torch._C._len_torch_function_stack())):
        if isinstance(mode := torch._C._get_function_stack_at(place), _Spherical):
            break
    else:
        return _run_outermost(site, method, module, args, kwargs)
    outer = mode.surface
    if outer is site.surface or outer == site.surface:
        return method(module, *args, **kwargs)
    mode.surface = site.surface
    try:
        return _with_users_maps(site, lambda *a, **k: method(module, *a, **k), args, kwargs)
    finally:
        mode.surface = outer


def _run_outermost(
    site: Site, method: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any
) -> Any:
    if is_dynamo_compiling():
        from spherize.nn.compiling import example_shape

        if not kwargs and all(isinstance(x, Tensor) for x in args):
            inspect_untraced(
                id(module), method.__name__, [(*example_shape(x), x.dtype, x.device) for x in args]
            )

    def run(*args: Any, **kwargs: Any) -> Any:
        mode = _Spherical(site.surface)
        with mode:
            if is_dynamo_compiling():
                return method(module, *args, **kwargs)
            with blamed(module, site.name), inspected(module, method.__name__, lambda: mode.surface):
                return method(module, *args, **kwargs)

    is_whole_model = not site.name and method.__name__ == "forward" and len(args) > 0
    if site.surface and is_whole_model and site.surface.needs_batch(args[0]) and _begins_with_maps(module):
        return site.surface.call_on_one(run, args, kwargs)
    return _with_users_maps(site, run, args, kwargs)


def _begins_with_maps(model: nn.Module) -> bool:
    """Whether an input (C, pixels) is one map, where a generator would take it as a batch of codes."""
    return next((weight.dim() for weight in model.parameters() if weight.dim() > 1), 4) == 4


def _with_users_maps(site: Site, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Only the root of a converted model meets maps as users hold them."""
    if site.surface is None or site.name:
        return function(*args, **kwargs)
    return site.surface.call(function, args, kwargs)
