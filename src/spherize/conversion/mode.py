"""Replacing spatial functions while a converted module runs, however it calls them.

`torch.compile` traces all of this, so it keeps no state but that of the modes on PyTorch's own stack.
"""

import sys
import traceback
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.overrides import TorchFunctionMode
from torch.utils import checkpoint

from spherize._ops.healpix import HealpixOps
from spherize._ops.tensors import is_recomputing, map_tensors, tensors_in
from spherize._torch_internals import (
    HigherOrderOperator,
    constant_when_compiled,
    innermost_function_mode,
    saved_tensors_hooks,
)
from spherize.conversion import rules
from spherize.conversion.arguments import Places, known_others, run_with_maps, stated_others
from spherize.conversion.call import Call
from spherize.conversion.dry_run import dry_run
from spherize.conversion.errors import name_layer_in
from spherize.conversion.info import ConversionInfo
from spherize.conversion.inspection import Inspector
from spherize.conversion.positions import excluded_tables
from spherize.conversion.windows import WINDOWS
from spherize.errors import InputError
from spherize.stencil import is_eager, needs_plain_operators, one_call

FX_WAY_OUT = (
    "torch.fx would trace the planar layers of a converted model; trace the planar model and convert the "
    "result, as in sz.convert(create_feature_extractor(model, nodes)), or use torch.export"
)
# By id, since torch 2.11's compiler can hand over only constants.
MODULES: WeakValueDictionary[int, nn.Module] = WeakValueDictionary()
_wrote_through_copy: WeakValueDictionary[int, nn.Module] = WeakValueDictionary()
# These give no tensor, and are a third of a network's calls.
_QUERIES = {Tensor.dim, Tensor.size, Tensor.__len__, Tensor.is_contiguous} | {
    getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device")
}


class _Spherical(TorchFunctionMode):
    def __init__(self, call: Call, inspector: Inspector | None) -> None:
        self.call, self.inspector, self.began_recording = call, inspector, None
        if not is_dynamo_compiling():  # the compiler recomputes from its own graph
            self.began_recording = _recording()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        call, kwargs = self.call, kwargs or {}
        if is_dynamo_compiling():
            if isinstance(func, HigherOrderOperator):  # a checkpoint, whose body would miss the mode
                args = [self._around(body) if callable(body) else body for body in args]
                result = func(*args, **kwargs)
                call.tracker.carry_past([x for x in args if isinstance(x, Tensor)], result)
                return result
            return rules.run(call, func, args, kwargs)
        if func in _QUERIES:
            return func(*args, **kwargs)
        has_rule, inspector, caller = func in rules.FUNCTIONS, self.inspector, sys._getframe(1)
        if has_rule and func in WINDOWS and call.ops is not None and _recording() != self.began_recording:
            _refuse_bare_checkpoint()
        line = id(caller.f_code) + caller.f_lasti, func
        if (
            inspector is not None
            and line not in inspector.quiet_lines
            and inspector.is_watching(line, args)
        ):
            result = inspector.watch(rules.run, func, args, kwargs)
        elif has_rule or call.tables or call.tracker.is_active:
            result = rules.run(call, func, args, kwargs)
        else:
            result = func(*args, **kwargs)
        if (aliases := call.aliases) is not None:
            if aliases.mark:
                aliases.pass_on_layout(args, result)
            if aliases.links:
                aliases.repeat_writes(func, args, kwargs)
        return result

    def _around(self, body: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with _Spherical(self.call.fork(), None):
                return body(*args, **kwargs)

        return call


def _recording() -> Any:
    """How autograd records operations. A checkpoint of either kind changes that."""
    return torch.is_grad_enabled(), saved_tensors_hooks()


def _refuse_bare_checkpoint() -> None:
    """A checkpoint runs again in the backward pass, where only a module turns the mode on."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code is run_at.__code__:
            return
        if frame.f_code.co_filename == checkpoint.__file__:
            raise InputError(
                "a checkpointed function would be recomputed planar; checkpoint a method instead"
            )


def run_at(
    info: ConversionInfo, method: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any
) -> Any:
    """Call a method of `module` under `info`'s rules."""
    if (mode := innermost_function_mode(_Spherical)) is None:
        with one_call():
            return _run_outermost(info, method, module, args, kwargs)
    call = mode.call
    if info.planar_tables:
        call.tables += [x for x in excluded_tables(module) if not any(x is y for y in call.tables)]
    outer = call.ops
    if outer is info.ops or outer == info.ops:
        return method(module, *args, **kwargs)
    call.ops = info.ops
    try:
        if info.ops is None or info.name:
            return method(module, *args, **kwargs)
        return info.ops.call(lambda *a, **k: method(module, *a, **k), args, kwargs)
    finally:
        call.ops = outer


def _run_outermost(
    info: ConversionInfo, method: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any
) -> Any:
    ops, name, others = info.ops, method.__name__, None
    if is_dynamo_compiling():
        from spherize._ops.compiling import example_of

        keeps_layout, others = inspect_untraced(id(module), name, example_of(args), example_of(kwargs))
    elif any(isinstance(x, torch.fx.Proxy) for x in (*args, *kwargs.values())):
        raise InputError(FX_WAY_OUT)
    else:
        keeps_layout = needs_plain_operators() or not all(
            is_eager(x) for x in args if isinstance(x, Tensor)
        )

    def run(*args: Any, **kwargs: Any) -> Any:
        if keeps_layout and isinstance(ops, HealpixOps) and not info.name:
            args, kwargs = map_tensors(lambda x: x.contiguous(), (args, kwargs))
        call = Call(ops, tensors_in(args, kwargs), keeps_layout)
        if info.planar_tables:
            call.tables += excluded_tables(module)
        if is_dynamo_compiling():
            with _Spherical(call, None):
                result = method(module, *args, **kwargs)
            call.tracker.release(result)
            return result
        inspector, result = None if is_recomputing() else Inspector(module, name, call), None
        try:
            with _Spherical(call, inspector):
                result = method(module, *args, **kwargs)
        except Exception as error:
            name_layer_in(error, module, info.name)
            raise
        finally:
            call.tracker.release(result)
        if inspector is not None:
            inspector.finish()
        if call.aliases is not None and call.aliases.had_write:
            _wrote_through_copy[id(module)] = module
        return result

    # Only the root of a converted model meets maps as users hold them.
    if ops is None or info.name:
        return run(*args, **kwargs)
    if not isinstance(ops, HealpixOps):
        return ops.call(run, args, kwargs)

    def run_on_faces(args: Any, kwargs: Any, others: Places) -> Any:
        return ops.call_with(run, args, kwargs, others)

    is_one = name == "forward" and len(args) > 0 and ops.needs_batch(args[0]) and _begins_with_maps(module)
    if is_one:
        args = (args[0][None], *args[1:])
    if info.maps is not None and name == "forward":
        result = run_on_faces(args, kwargs, stated_others(method, info.maps, args, kwargs))
    elif others is not None:
        result = run_on_faces(args, kwargs, others)
    else:
        result = run_with_maps(module, name, run_on_faces, args, kwargs)
    return map_tensors(lambda y: y.squeeze(0), result) if is_one else result


def _begins_with_maps(model: nn.Module) -> bool:
    """Whether an input (C, pixels) is one map, where a generator would take it as a batch of codes."""
    return next((weight.dim() for weight in model.parameters() if weight.dim() > 1), 4) == 4


@constant_when_compiled
def inspect_untraced(number: int, method: str, args: Any, kwargs: Any) -> tuple[bool, Places]:
    """The compiler runs this for real, on made-up inputs, whenever it traces a method.

    Returns whether the graph must keep the planar layout, and the places of the tensors that are no maps.
    """
    from spherize._ops.compiling import from_example

    module = MODULES[number]
    try:
        inputs = from_example(args), from_example(kwargs)
    except LookupError:
        return True, ()
    with dry_run(module, evaluating=False):
        getattr(module, method)(*inputs[0], **inputs[1])
    return number in _wrote_through_copy, known_others(module, method, tensors_in(*inputs))
