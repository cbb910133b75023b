"""Finding where a model tells its pixels their places on a flat image.

A tensor is fixed if it owes nothing to the input. A fixed tensor is a position table if it varies over the
pixels or the patches that it meets, and not by latitude alone.
"""

import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from spherize._ops.tensors import tensors_in
from spherize._torch_internals import memory_of
from spherize.conversion.aliases import written
from spherize.conversion.info import info_of
from spherize.conversion.tracker import LIKE_ANOTHER, Tracker, size_at
from spherize.errors import InputError, NoSphericalForm
from spherize.stencil import is_eager

# A fixed tensor has the names of the model's tensors that it was made from, and this one for coordinates.
_COUNTED = ""

# By name, to cover methods, functions and operators alike.
_JOINS = {"cat", "concat", "concatenate"}
_ELEMENTWISE = {"add", "radd", "iadd", "sub", "rsub", "isub", "mul", "rmul", "imul", "addcmul", *_JOINS}
_COORDINATES = {"arange", "linspace"}
_FILLS = {"zeros", "ones", "full", "tensor", "as_tensor"}
_FILLS_LIKE = {f"new_{name}" for name in _FILLS} | {f"{name}_like" for name in _FILLS}
_ATTENTION = {"scaled_dot_product_attention", "multi_head_attention_forward", "matmul", "bmm", "einsum"}
_REGROUPS = {"view", "reshape", "flatten", "unflatten", "unfold", "getitem", "pad", "gather", *_JOINS}
# A table that enters through a product looks like a weight in all but its name.
_POSITION_NAME = re.compile(r"pos(ition)?_?emb|rel(ative)?_?pos", re.IGNORECASE)
_USE_VIEWS = (
    "A trained model of this kind loses its sense of place on the sphere, so run it unconverted on "
    "perspective views, which sz.resample makes"
)


class PositionTables:
    def __init__(self, module: nn.Module, tracker: Tracker) -> None:
        own = _own_tensors(module)
        self.tracker, self.fixed = tracker, WeakIdKeyDictionary({x: (name,) for x, name in own})
        self.candidates = {id(x) for x, _ in own if nn.parameter.is_lazy(x) or x.dim() > 1}
        self.used: set[int] = set()
        self.queries: set[str] = set()  # the tensors that ask the image, as a detector's objects do
        self.counts: set[int] = set()  # of pixels or patches, however they were regrouped

    def is_fixed(self, name: str, tensors: list[Tensor]) -> bool:
        if name in _FILLS_LIKE or name in _COORDINATES or (name in _FILLS and not tensors):
            return True
        return bool(tensors) and all(
            x in self.fixed for x in tensors[: 1 if name in LIKE_ANOTHER else None]
        )

    def check(self, name: str, tensors: list[Tensor], args: Any, kwargs: dict[str, Any]) -> None:
        if name == "cumsum":
            self._refuse_counting(
                tensors[0], args[1] if len(args) > 1 else kwargs.get("dim", kwargs.get("axis"))
            )
        fixed = [x for x in tensors if x in self.fixed]
        if not fixed or self.is_fixed(name, tensors):
            return
        if name in _ELEMENTWISE:
            pairs = [(table, x.shape) for table in fixed for x in tensors if x not in self.fixed]
        elif name in ("matmul", "einsum"):
            pairs = [(x, x.shape) for x in fixed if _POSITION_NAME.search(self._name(x))]
        elif name == "scaled_dot_product_attention":
            pairs = [(x, x.shape) for x in fixed if x is kwargs.get("attn_mask", args[3:] and args[3])]
        else:
            return
        for table, other in pairs:
            if not self._holds_positions(table, other, name):
                continue
            what = (
                f"a fixed position table {tuple(table.shape)}, which belongs to a flat image. {_USE_VIEWS}"
            )
            if not (source := self._name(table)):
                raise NoSphericalForm(f"it computes {what}. Or train it again")
            raise InputError(
                f"{source!r} is {what}. To train it again with that table, pass exclude=[{source!r}] to "
                "sz.convert"
            )

    def follow(
        self,
        function: Callable[..., Any],
        name: str,
        tensors: list[Tensor],
        args: Any,
        kwargs: dict[str, Any],
        result: Any,
        is_excluded: bool,
    ) -> None:
        outputs = tensors_in([result])
        if outputs or name == "setitem":
            self.used.update(self.candidates.intersection(map(id, tensors)))
        if self.is_fixed(name, tensors) and not is_excluded:
            origins = [] if name in _FILLS_LIKE else [self.fixed.get(x, ()) for x in tensors]
            sources = dict.fromkeys([*sum(origins, ()), *[_COUNTED] * (name in _COORDINATES)])
            for y in [*outputs, *written(function, args, kwargs)]:
                self.fixed[y] = tuple(sources)
            return
        for y in outputs:
            if not (is_excluded and id(y) in self.candidates):
                self.fixed.pop(y, None)
        if is_eager(tensors[0]) if tensors else False:
            for memory in map(memory_of, written(function, args, kwargs)):
                for x in [x for x, made in self.fixed.items() if not any(made) and _has_memory(x, memory)]:
                    del self.fixed[x]
        elif name == "setitem":
            self.fixed.pop(args[0], None)
        if name in _ATTENTION and tensors[0] in self.fixed:
            self.queries.update(self.fixed[tensors[0]])
        if name in _REGROUPS and outputs and tensors:
            before, after = {size for x in tensors for size in _sizes(x)}, _sizes(outputs[0])
            if (before - after) & self._counts() or (name in _JOINS and before & self.counts):
                self.counts |= after - before

    def _name(self, x: Tensor) -> str:
        return next(filter(None, self.fixed[x]), "")

    def _counts(self) -> set[int]:
        return self.counts | {
            n for height, width in self.tracker.sizes for n in (height, width, height * width)
        } - {1}

    def _holds_positions(self, table: Tensor, other: torch.Size, operation: str) -> bool:
        sources = self.fixed[table]
        if table.layout != torch.strided or (self._name(table) and self.queries.issuperset(sources)):
            return False
        has_values = is_eager(table) and not table.is_meta
        if not sources and not has_values:
            return False
        shape, steps = tuple(table.shape), table.stride()
        varying = [
            dim
            for dim in range(-table.dim(), 0)
            if type(shape[dim]) is int and shape[dim] > 1 and steps[dim] > 0
        ]
        if has_values and not self._name(table):  # a learned one may start as zeros
            varying = [dim for dim in varying if (table != table.narrow(dim, 0, 1)).any()]
        if operation in _JOINS:  # coordinate channels
            return len(other) == 4 and shape[2:] == other[2:] and -1 in varying and other[2] > 1
        if any(len(other) < -dim or shape[dim] != other[dim] for dim in varying):
            return False
        if operation in ("matmul", "einsum"):
            return len(varying) > 1
        for rows, columns in ((-2, -1), (-3, -2)):
            if len(other) == 4 and (other[rows], other[columns]) in self.tracker.sizes:
                return columns in varying
        return (
            len(varying) > 1
            and -1 in varying
            and any(shape[dim] in self._counts() for dim in varying[: -1 if len(other) != 3 else None])
        )

    def _refuse_counting(self, x: Tensor, dim: Any) -> None:
        """DETR and its kin number a map's columns by summing a mask along them."""
        if (
            isinstance(dim, int)
            and x.dim() > 2
            and dim % x.dim() == x.dim() - 1
            and size_at(x) in self.tracker.sizes
        ):
            raise InputError(
                "it counts columns from the edge of a flat image, which makes a fixed position table. "
                + _USE_VIEWS
            )


def excluded_tables(module: nn.Module) -> list[Tensor]:
    info = info_of(module)
    return [attrgetter(path)(module) for path in info.planar_tables] if info else []


def registered_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Its own parameters and buffers."""
    return dict([*module.named_parameters("", False, False), *module.named_buffers("", False, False)])


def _own_tensors(model: nn.Module) -> list[tuple[Tensor, str]]:
    """The parameters, buffers and tensor attributes that are not excluded, with their names."""
    found, excluded = [], {id(x) for module in model.modules() for x in excluded_tables(module)}
    for path, module in model.named_modules(prefix=info.name if (info := info_of(model)) else ""):
        for key, x in (vars(module) | registered_tensors(module)).items():
            if isinstance(x, Tensor) and id(x) not in excluded:
                found.append((x, f"{path}.{key}".lstrip(".")))
    return found


def _sizes(x: Tensor) -> set[int]:
    return {size for size in x.shape if type(size) is int}


def _has_memory(x: Tensor, memory: int) -> bool:
    return x.layout == torch.strided and memory_of(x) == memory
