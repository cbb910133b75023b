"""Watching a model for what no single function shows: that it counts on a flat image.

Its first call is watched whole. A later one is watched from where it runs a line of code, or uses a tensor
of its own, that no earlier call did.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from spherize._ops.base import SphericalOps
from spherize._ops.face_layout import is_faces
from spherize._ops.healpix import HealpixOps
from spherize._ops.tensors import tensors_in
from spherize._torch_internals import is_operator, tree_flatten
from spherize.conversion.call import Call
from spherize.conversion.errors import is_in_compiled_graph
from spherize.conversion.positions import PositionTables
from spherize.conversion.tracker import name_of
from spherize.errors import NoSphericalForm

Watcher = Callable[[SphericalOps | None, Callable[..., Any], Any, Any, Any], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)

_PLANAR_OPERATORS = {"conv2d", "convolution", "deform_conv2d", "mkldnn_convolution", "im2col", "col2im"}
_VOLUME_WINDOWS = {"conv3d", "conv_transpose3d", "max_pool3d", "avg_pool3d"}
_FOURIER = {"fft_fft2", "fft_rfft2", "fft_fftn", "fft_rfftn"}


class _Passed:
    """What the calls of one method have shown so far."""

    def __init__(self) -> None:
        self.lines: set[Any] = set()
        self.unused: set[int] = set()  # the ids of the model's own tensors that could be tables
        self.used: set[int] = set()
        self.is_complete = False


_passed: WeakKeyDictionary[nn.Module, dict[tuple[str, bool], _Passed]] = WeakKeyDictionary()


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Tell `watcher` the operations, function, arguments, keywords and result of each call in a model."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


class Inspector:
    """For one call of a method."""

    def __init__(self, module: nn.Module, method: str, call: Call) -> None:
        methods = _passed.setdefault(module, {})
        self.passed = methods.get((method, module.training)) or methods.setdefault(
            (method, module.training), _Passed()
        )
        self.module, self.call, self.watcher = module, call, _watcher.get()
        self.lines: set[Any] = set()
        # A tracer wants equal calls.
        self.is_complete = not self.passed.is_complete or self.watcher is not None or torch.jit.is_tracing()
        self.tables = PositionTables(module, call.tracker) if self.is_complete else None
        # The lines that need no watching. An unused table could turn up in any of them.
        self.quiet_lines: Any = self.passed.lines if self.tables is None and not self.passed.unused else ()

    def is_watching(self, line: Any, args: Any) -> bool:
        if self.tables is None:
            if line in self.passed.lines and self.passed.unused.isdisjoint(map(id, args)):
                return False
            self.passed.is_complete, self.quiet_lines = False, ()
            self.tables = PositionTables(self.module, self.call.tracker)
        self.lines.add(line)
        return True

    def watch(self, run: Callable[..., Any], function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        ops, tables = self.call.ops, self.tables
        assert tables is not None
        name = name_of(function)
        tensors = tensors_in(args, kwargs)
        if ops is not None:
            tables.check(name, tensors, args, kwargs)
            if not tables.is_fixed(name, tensors):
                _refuse_planar_windows(ops, function, name, args, kwargs)
        result = run(self.call, function, args, kwargs)
        tables.follow(function, name, tensors, args, kwargs, result, is_excluded=ops is None)
        if self.watcher is not None:
            self.watcher(ops, function, args, kwargs, result)
        return result

    def finish(self) -> None:
        """After a call that raised nothing."""
        if self.tables is not None and self.is_complete:
            passed = self.passed
            passed.lines |= self.lines
            passed.used |= self.tables.used
            passed.unused, passed.is_complete = self.tables.candidates - passed.used, True


def _refuse_planar_windows(
    ops: SphericalOps, function: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]
) -> None:
    x, options = args[0] if args else None, [*args[1:], *kwargs.values()]
    if not isinstance(x, Tensor):
        return
    if name.removesuffix("_relu") in _PLANAR_OPERATORS:
        is_planar = is_operator(function)
    elif name in _VOLUME_WINDOWS:
        kernel = options[0].shape if isinstance(options[0], Tensor) else options[0]
        is_planar = max([kernel] if isinstance(kernel, int) else kernel[-2:]) > 1
    elif function is Tensor.unfold:
        dimension, size, step = options
        is_planar = x.dim() >= 4 and dimension % x.dim() >= 2 and size > step
    else:
        crosses_faces = name in _FOURIER or (name == "roll" and _rolls_pixels(x, options))
        is_planar = crosses_faces and isinstance(ops, HealpixOps) and is_faces(x)
    if is_planar and not is_in_compiled_graph():
        raise NoSphericalForm(f"`{name}` has no spherical form")


def _rolls_pixels(x: Tensor, options: list[Any]) -> bool:
    return any(dimension % x.dim() >= 2 for dimension in tree_flatten(options[1:])[0])
