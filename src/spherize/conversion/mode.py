"""Replacing spatial functions while a converted module runs, however it calls them."""

import threading
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import CheckpointFunction

from spherize.conversion.rules import rules_for
from spherize.errors import InputError, NoSphericalForm
from spherize.nn.pads import carry_pads
from spherize.nn.surface import Surface


class Site(NamedTuple):
    """A module's place in a converted model. It has no surface where it was excluded."""

    name: str
    surface: Surface | None


class _Thread(threading.local):
    mode: "_Spherical | None" = None


_thread = _Thread()


class _Spherical(TorchFunctionMode):
    def __init__(self, site: Site) -> None:
        self.site, self.began_with_gradients = site, torch.is_grad_enabled()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        # PyTorch turns the mode off in here. A module that runs meanwhile, as in a checkpoint that a
        # call of `autograd.grad` recomputes, has to turn on its own.
        _thread.mode = None
        try:
            rule = rules_for(self.site.surface).get(func)
            if rule is None:
                return carry_pads(args, func(*args, **kwargs or {}))
            if self.began_with_gradients and not torch.is_grad_enabled() and func is not torch.Tensor.view:
                _refuse_bare_checkpoint()
            return rule(*args, **kwargs or {})
        except InputError as error:
            if not self.site.name:
                raise
            message = f"in layer {self.site.name!r}: {error}"
            if isinstance(error, NoSphericalForm):
                message += f"; to keep it planar, pass exclude=[{self.site.name!r}] to sz.convert"
            raise InputError(message) from None
        finally:
            _thread.mode = self


def _refuse_bare_checkpoint() -> None:
    """A reentrant checkpoint runs again in the backward pass, where only a module turns the mode on."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code is run_at.__code__:
            return
        if frame.f_code is CheckpointFunction.forward.__code__:
            raise InputError(
                "a checkpointed function would be recomputed planar; checkpoint a method instead"
            )


def run_at(site: Site, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call `method` under `site`'s rules."""
    mode = _thread.mode
    if mode is None:
        return _run_outermost(site, method, args, kwargs)
    outer, mode.site = mode.site, site
    try:
        if site.surface and not site.name and outer.surface != site.surface:  # a model within another
            return site.surface.call(method, args, kwargs)
        return method(*args, **kwargs)
    finally:
        mode.site = outer


def _run_outermost(site: Site, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    def run(*args: Any, **kwargs: Any) -> Any:
        _thread.mode = mode = _Spherical(site)
        try:
            with mode:
                return method(*args, **kwargs)
        finally:
            _thread.mode = None

    if site.surface is None or site.name:  # only the root meets users' maps
        return run(*args, **kwargs)
    return site.surface.call(run, args, kwargs)
