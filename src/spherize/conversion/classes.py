"""Subclasses whose methods run on the sphere.

Changing a module's class, and not its `forward` attribute, keeps copying and `DataParallel` working.
"""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, NoReturn

from torch import nn

from spherize.conversion.mode import run_at
from spherize.errors import InputError
from spherize.nn.calls import uncompiled

SITE = "_spherize_site"
_PLANAR = "_spherize_planar_class"


@cache
def spherical_class(planar: Any) -> type[nn.Module]:
    """A subclass of the same name."""
    if _PLANAR in vars(planar):
        return planar
    members: dict[str, Any] = {
        name: _on_sphere(method)
        for name in dir(planar)
        if name == "forward" or not (name.startswith("__") or hasattr(nn.Module, name))
        if inspect.isfunction(method := inspect.getattr_static(planar, name, None))
    }
    if becomes := getattr(
        planar, "cls_to_become", None
    ):  # a lazy layer changes its class at its first call
        members["cls_to_become"] = spherical_class(becomes)
    members |= {
        _PLANAR: planar,
        "__module__": planar.__module__,
        "__qualname__": planar.__qualname__,
        "__reduce_ex__": _reduce,
        "__prepare_scriptable__": _refuse_script,
    }
    return type(planar)(planar.__name__, (planar,), members)


def _on_sphere(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        site = vars(self).get(SITE)
        if site is None:  # made by its class, as a slice of a Sequential is; its layers have their own
            return method(self, *args, **kwargs)
        return uncompiled(run_at)(site, method, (self, *args), kwargs)

    return call


def _reduce(module: nn.Module, protocol: int) -> tuple[Any, ...]:
    return empty_module, (getattr(module, _PLANAR),), module.__getstate__()


def empty_module(planar: Any) -> nn.Module:
    """What unpickling fills in. Users' pickles name this, `Site` and the surfaces: none may move."""
    spherical = spherical_class(planar)
    return spherical.__new__(spherical)


def _refuse_script(module: nn.Module) -> NoReturn:
    raise InputError(
        "torch.jit.script would compile the planar layers of a converted model; call it directly"
    )
