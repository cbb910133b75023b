"""Subclasses whose methods run on the sphere.

Changing a module's class, and not its `forward` attribute, keeps copying and `DataParallel` working.
"""

import inspect
import sys
from collections.abc import Callable
from functools import cache, wraps
from types import MethodType
from typing import Any, NoReturn

from torch import fx, nn
from torch.nn.utils import parametrize

from spherize._old_pickles import old_names
from spherize.conversion.info import INFO, ConversionInfo, info_of
from spherize.conversion.mode import FX_WAY_OUT, MODULES, run_at
from spherize.errors import InputError

__getattr__ = old_names(__name__)

_PLANAR = "_spherize_planar_class"


def place(module: nn.Module, info: ConversionInfo) -> nn.Module:
    """Make the methods of `module` run under `info`'s rules."""
    vars(module)[INFO], MODULES[id(module)] = info, module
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
            f"the `forward` of {info.name or 'the model'!r} was replaced by something that is not its "
            "method, and a copy would still run the original; convert the model before patching it"
        )
    return module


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
        "__new__": _new,
        "_get_name": _get_name,
    }
    if issubclass(planar, nn.Conv2d | nn.ConvTranspose2d):
        members["qconfig"] = property(_qconfig, _set_qconfig, lambda module: vars(module).pop("qconfig"))
    if issubclass(planar, fx.GraphModule):
        members |= _graph_members(planar)
    is_builtin = type(planar) is type and planar.__module__.startswith("torch.nn.")
    metaclass: Any = _Equivalent if is_builtin else type(planar)
    return metaclass(planar.__name__, (planar,), members)


class _Equivalent(type):
    """A class that equals its planar base, since tools such as `fuse_modules` look a layer up by type."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is vars(cls).get(_PLANAR, cls)

    def __hash__(cls) -> int:
        return id(cls) if _PLANAR not in vars(cls) else hash(vars(cls)[_PLANAR])


def _graph_members(planar: Any) -> dict[str, Any]:
    """A traced module keeps its code in its class, and makes a new class whenever it is copied."""

    def as_planar(module: nn.Module, method: str, *args: Any) -> Any:
        spherical, module.__class__, info = type(module), planar, vars(module).pop(INFO)
        try:
            return getattr(module, method)(*args)
        finally:
            module.__class__, vars(module)[INFO] = spherical, info

    def forward(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        return planar.forward(module, *args, **kwargs)

    return {
        "forward": _on_sphere(wraps(planar.forward)(forward)),
        "recompile": lambda module: as_planar(module, "recompile"),
        "__copy__": lambda module: place(as_planar(module, "__copy__"), vars(module)[INFO]),
        "__deepcopy__": lambda module, memo: place(
            as_planar(module, "__deepcopy__", memo), vars(module)[INFO]
        ),
        "__reduce_ex__": lambda module, protocol: (
            restore_module,
            (as_planar(module, "__reduce__"), vars(module)[INFO].to_plain()),
        ),
    }


def _new(cls: Any, *args: Any, **kwargs: Any) -> nn.Module:
    new = getattr(cls, _PLANAR).__new__
    module = new(cls) if new is object.__new__ else new(cls, *args, **kwargs)
    MODULES[id(module)] = module
    return module


def _qconfig(module: nn.Module) -> Any:
    if "qconfig" not in vars(module):
        raise AttributeError("qconfig")
    return vars(module)["qconfig"]


def _set_qconfig(module: nn.Module, qconfig: Any) -> None:
    """Preparing for quantisation gives one to each layer. A dynamic one leaves convolutions alone."""
    if qconfig is not None and type(qconfig.activation()).__name__ != "PlaceholderObserver":
        raise InputError(
            "static quantisation would put planar convolutions in a converted model; export it with "
            "torch.onnx.export and quantise that graph, or use quantize_dynamic for its linear layers"
        )
    vars(module)["qconfig"] = qconfig


def _on_sphere(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        info = info_of(self)
        if info is None:  # made by its class, as a slice of a Sequential is; its layers have their own
            infos = [own for own in map(info_of, self.modules()) if own is not None]
            if not infos:
                return method(self, *args, **kwargs)
            info = ConversionInfo(infos[0].name.rpartition(".")[0] or "slice", infos[0].ops)
        return run_at(info, method, self, args, kwargs)

    # The compiler counts recompilations by code object.
    call.__code__ = call.__code__.replace(co_name=method.__qualname__)
    return wraps(method)(call)


def _reduce(module: nn.Module, protocol: int) -> tuple[Any, ...]:
    state, info = module.__getstate__(), info_of(module)
    state = {key: x for key, x in state.items() if key != INFO} if isinstance(state, dict) else state
    return restore_module, (getattr(module, _PLANAR), info and info.to_plain()), state


def restore_module(planar: Any, conversion: dict[str, Any] | None = None) -> nn.Module:
    """Begin a converted module from a pickle. It is the only name of spherize's that such a pickle holds.

    `pickle` and `torch.load` call it, and then fill the module in. Programs have no need to.

    Args:
        planar: The module's class before conversion; or, for a traced module, the function that makes it
            and that function's arguments.
        conversion: How it was converted, as plain values.

    Returns:
        The module, without its parameters and submodules unless it is a traced one.

    Examples:
        >>> import pickle
        >>> import torch
        >>> import spherize as sz
        >>> stored = pickle.dumps(sz.convert(torch.nn.MaxPool2d(3)))
        >>> b"restore_module" in stored, pickle.loads(stored).kernel_size
        (True, 3)
    """
    info = ConversionInfo.from_plain(conversion) if conversion else None
    if isinstance(planar, tuple) and info:
        return place(planar[0](*planar[1]), info)
    spherical = spherical_class(planar)
    module = spherical.__new__(spherical)
    if info:
        vars(module)[INFO] = info
    return module


restore_module.__module__ = "spherize"


def _get_name(module: nn.Module) -> str:
    """It is all that `torch.fx` asks of a model before it rewrites the `forward` that takes `**kwargs`."""
    if sys._getframe(1).f_code is fx.Tracer.trace.__code__:
        raise InputError(FX_WAY_OUT)
    return getattr(module, _PLANAR)._get_name(module)


def _refuse_script(module: nn.Module) -> NoReturn:
    raise InputError(
        "torch.jit.script would compile the planar layers of a converted model; use torch.export"
    )
