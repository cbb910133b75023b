"""Subclasses whose methods run on the sphere.

Changing a module's class, and not its `forward` attribute, keeps copying and `DataParallel` working.
"""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from types import MethodType
from typing import Any, NoReturn

from torch import nn
from torch.nn.utils import parametrize

from spherize.conversion.mode import run_at
from spherize.conversion.site import SITE, Site, site_of
from spherize.errors import InputError

_PLANAR = "_spherize_planar_class"


def place(module: nn.Module, site: Site) -> None:
    """Make the methods of `module` run under `site`'s rules."""
    vars(module)[SITE] = site
    if parametrize.is_parametrized(module):
        # Its class is its own, and removing the last parametrization puts it back in the base class.
        own = type(module)
        planar: Any = own.__bases__[0]
        module.__class__ = type(own.__name__, (spherical_class(planar),), dict(vars(own)))
    else:
        planar = type(module)
        module.__class__ = spherical_class(planar)
    patched = vars(module).get("forward")
    if isinstance(patched, MethodType) and patched.__self__ is module:
        module.forward = MethodType(_on_sphere(patched.__func__), module)
    elif patched is not None:
        raise InputError(
            f"the `forward` of {site.name or 'the model'!r} was replaced by something that is not its "
            "method, and a copy would still run the original; convert the model before patching it"
        )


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
    # A lazy layer changes its class at its first call.
    if becomes := getattr(planar, "cls_to_become", None):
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
    def call(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        site = site_of(self)
        if site is None:  # made by its class, as a slice of a Sequential is; its layers have their own
            return method(self, *args, **kwargs)
        return run_at(site, method, self, args, kwargs)

    # The compiler counts recompilations by code object.
    call.__code__ = call.__code__.replace(co_name=method.__qualname__)
    return wraps(method)(call)


def _reduce(module: nn.Module, protocol: int) -> tuple[Any, ...]:
    return empty_module, (getattr(module, _PLANAR),), module.__getstate__()


def empty_module(planar: Any) -> nn.Module:
    """What unpickling fills in. Users' pickles name this, `Site` and the surfaces: none may move."""
    spherical = spherical_class(planar)
    return spherical.__new__(spherical)


def _refuse_script(module: nn.Module) -> NoReturn:
    raise InputError(
        "torch.jit.script would compile the planar layers of a converted model; use torch.export"
    )
