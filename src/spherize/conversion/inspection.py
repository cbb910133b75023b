"""Watching a model's first call for what no single function shows: that it counts on a flat image.

Later calls are not watched, so they pay nothing.
"""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from spherize.conversion.site import site_of
from spherize.errors import InputError, NoSphericalForm
from spherize.nn.face_layout import is_faces
from spherize.nn.faces import Faces
from spherize.nn.surface import Surface

Watcher = Callable[[Surface | None, Callable[..., Any], Any, Any, Any], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)

# By name, to cover methods, functions and operators alike.
_ELEMENTWISE = {
    "add",
    "radd",
    "iadd",
    "sub",
    "rsub",
    "isub",
    "mul",
    "rmul",
    "imul",
    "addcmul",
    "cat",
    "concat",
}
_COORDINATES = {"arange", "linspace"}
# A table that enters through a product looks like a weight in all but its name.
_POSITION_NAME = re.compile(r"pos(ition)?_?emb|rel(ative)?_?pos", re.IGNORECASE)
_PLANAR_OPERATORS = {"conv2d", "convolution", "deform_conv2d", "mkldnn_convolution", "im2col", "col2im"}
_VOLUME_WINDOWS = {"conv3d", "conv_transpose3d", "max_pool3d", "avg_pool3d"}
_FOURIER = {"fft_fft2", "fft_rfft2", "fft_fftn", "fft_rfftn"}

_passed: WeakKeyDictionary[nn.Module, set[tuple[str, bool]]] = WeakKeyDictionary()


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Tell `watcher` the surface, function, arguments, keywords and result of each call in a model."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def trial(model: nn.Module) -> Iterator[None]:
    """Calls in here leave the statistics of `model`, its mode and the CPU's random state as they were."""
    modes = {module: module.training for module in model.modules()}
    try:
        for module in modes:
            module.training = False
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            yield
    finally:
        for module, training in modes.items():
            module.training = training


def inspect_untraced(address: int, method: str, inputs: list[tuple[Any, ...]]) -> bool:
    """The compiler runs this once, for real, on zeros of the inputs' (*shape, dtype, device)."""
    module = ctypes.cast(address, ctypes.py_object).value  # torch 2.11 can hand over only constants
    if (method, False) not in _passed.get(module, ()):
        zeros = [torch.zeros(shape, dtype=dtype, device=device) for *shape, dtype, device in inputs]
        with trial(module):
            getattr(module, method)(*zeros)
    return True


# What `torch.compiler.assume_constant_result` does, without importing Dynamo.
vars(inspect_untraced)["_dynamo_marked_constant"] = True


def inspected(
    module: nn.Module, method: str, surface: Callable[[], Surface | None]
) -> AbstractContextManager[None]:
    """A context for a call of a method, in which `surface` gives that of the layer that is running."""
    has_passed = (method, module.training) in _passed.get(module, ())
    if has_passed and _watcher.get() is None and not torch.jit.is_tracing():  # which wants equal calls
        return nullcontext()
    return _inspection(module, method, surface)


@contextmanager
def _inspection(module: nn.Module, method: str, surface: Callable[[], Surface | None]) -> Iterator[None]:
    with _Inspector(module, surface):
        yield
    _passed.setdefault(module, set()).add((method, module.training))


class _Inspector(TorchFunctionMode):
    def __init__(self, module: nn.Module, surface: Callable[[], Surface | None]) -> None:
        self.surface = surface
        # Each tensor that owes nothing to the input, and the name of the one that it was made from.
        self.fixed = WeakIdKeyDictionary(_own_tensors(module))

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if torch.compiler.is_dynamo_compiling():  # a part of the model is compiled
            return func(*args, **kwargs or {})
        kwargs, surface = kwargs or {}, self.surface()
        name = getattr(func, "__name__", "").split(".")[0].strip("_")
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        fixed = [x for x in tensors if x in self.fixed]
        is_fixed = len(fixed) == len(tensors) and (bool(fixed) or name in _COORDINATES)
        if surface is not None and not is_fixed:
            _refuse_planar_windows(surface, func, name, args, kwargs)
            if name in _ELEMENTWISE:
                self._refuse_tables(fixed, [x.shape for x in tensors if x not in self.fixed], name)
            elif name in ("matmul", "einsum"):
                tables = [x for x in fixed if _POSITION_NAME.search(self.fixed[x])]
                self._refuse_tables(tables, [x.shape for x in tables], name)
            elif name == "scaled_dot_product_attention":
                masks = [x for x in fixed if x is kwargs.get("attn_mask", args[3:] and args[3])]
                self._refuse_tables(masks, [x.shape for x in masks], name)
        result = func(*args, **kwargs)
        for y in tree_leaves(result):
            if isinstance(y, Tensor) and is_fixed:
                self.fixed[y] = next(filter(None, map(self.fixed.get, fixed)), "")
            elif isinstance(y, Tensor) and name not in ("to", "type_as", "expand_as", "view_as"):
                self.fixed.pop(y, None)
            elif isinstance(y, Tensor) and args[0] in self.fixed:  # only its type or shape is the other's
                self.fixed[y] = self.fixed[args[0]]
        if watch := _watcher.get():
            watch(surface, func, args, kwargs, result)
        return result

    def _refuse_tables(self, fixed: list[Tensor], others: list[torch.Size], operation: str) -> None:
        for table in fixed:
            if not any(_holds_positions(table, other, operation) for other in others):
                continue
            what = f"a fixed position table {tuple(table.shape)}, which belongs to a flat image"
            if not (name := self.fixed[table]):
                raise NoSphericalForm(f"it computes {what}")
            raise InputError(f"{name!r} is {what}; to keep it so, pass exclude=[{name!r}] to sz.convert")


def _holds_positions(table: Tensor, other: torch.Size, operation: str) -> bool:
    """Whether a fixed tensor varies over the pixels or tokens that it meets, and not just by channel."""
    varies = [size > 1 and step > 0 for size, step in zip(table.shape, table.stride(), strict=True)]
    if operation in ("cat", "concat"):  # coordinate channels
        return len(other) == 4 and table.shape[2:] == other[2:] and varies[-1] and other[2] > 1
    sizes = zip(reversed(table.shape), [*reversed(other), *[1] * table.dim()], strict=False)
    return sum(varies) > 1 and varies[-1] and all(size in (1, theirs) for size, theirs in sizes)


def _own_tensors(model: nn.Module) -> dict[Tensor, str]:
    """The parameters, buffers and tensor attributes that are not excluded."""
    found: dict[Tensor, str] = {}
    for path, module in model.named_modules(prefix=site.name if (site := site_of(model)) else ""):
        excluded = site.planar_tables if (site := site_of(module)) else ()
        for key, x in (vars(module) | module._parameters | module._buffers).items():
            if isinstance(x, Tensor) and key not in excluded:
                found[x] = f"{path}.{key}".lstrip(".")
    return found


def _refuse_planar_windows(
    surface: Surface, function: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]
) -> None:
    x, options = args[0] if args else None, [*args[1:], *kwargs.values()]
    if not isinstance(x, Tensor):
        return
    if name in _PLANAR_OPERATORS:
        is_planar = isinstance(function, torch._ops.OperatorBase | torch._ops.OpOverloadPacket)
    elif name in _VOLUME_WINDOWS:
        kernel = options[0].shape if isinstance(options[0], Tensor) else options[0]
        is_planar = max([kernel] if isinstance(kernel, int) else kernel[-2:]) > 1
    elif function is Tensor.unfold:
        dimension, size, step = options
        is_planar = x.dim() >= 4 and dimension % x.dim() >= 2 and size > step
    else:
        crosses_faces = name in _FOURIER or (name == "roll" and _rolls_pixels(x, options))
        is_planar = crosses_faces and isinstance(surface, Faces) and is_faces(x)
    if is_planar:
        raise NoSphericalForm(f"`{name}` has no spherical form")


def _rolls_pixels(x: Tensor, options: list[Any]) -> bool:
    return any(dimension % x.dim() >= 2 for dimension in tree_leaves(options[1:]))
