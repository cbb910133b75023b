"""Making tensors share memory as they would on the plane.

Maps are channels-last inside a converted model. So `view` and `flatten` must copy where they would not on
the plane, and a permuted map can be contiguous where it would not be. Only a write can tell the difference,
so such a copy stays linked to its original, and a write to either is repeated on the other.
"""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from spherize._ops.tensors import is_channels_last, tensors_in
from spherize._torch_internals import has_other_views, memory_of

Function = Callable[..., Any]


def functions_named(names: str) -> frozenset[Function]:
    """Each as a function of `torch` and as a method."""
    owners = [(owner, name) for owner in (torch, Tensor) for name in names.split()]
    return frozenset(getattr(owner, name) for owner, name in owners if hasattr(owner, name))


VIEWS = (Tensor.view, Tensor.view_as)
_RESHAPES = functions_named("reshape reshape_as flatten ravel contiguous view view_as")
_STRIDED = functions_named(
    "__getitem__ narrow select chunk split unbind squeeze unsqueeze unflatten "
    "permute transpose swapaxes swapdims movedim moveaxis"
)
FOLLOWED = _RESHAPES | _STRIDED | functions_named("to clone")
_WRITING_OPERATORS = {"setitem", "iadd", "isub", "imul", "itruediv", "idiv", "ifloordiv", "imod", "ipow"}
_OWN_LAYOUT, _marks = "_spherize_own_layout", count(1)


class _Link(NamedTuple):
    original: Tensor
    copy: Tensor
    remake: Callable[[], Tensor] | None  # the copy's values; none if the two are apart on the plane too


class Aliases:
    """For one call. `is_contiguous` says that its inputs were, so that maps would be on the plane."""

    def __init__(self, is_contiguous: bool) -> None:
        self.is_contiguous, self.had_write = is_contiguous, False
        self.links: list[_Link] = []
        self.planar_strides: Any = None  # of views of maps
        self.mark = 0  # on the maps that are channels-last on the plane too, once there are any

    def call(self, function: Function, args: Any, kwargs: Any) -> Any:
        """One of the `FOLLOWED` functions."""
        if not self.is_contiguous and function not in VIEWS:
            return function(*args, **kwargs)
        x = args[0] if args else kwargs["input"]
        if not isinstance(x, Tensor) or x.layout != torch.strided:
            return function(*args, **kwargs)
        if function in _RESHAPES:
            result = self._reshaped(
                function, x, args[1:], {k: v for k, v in kwargs.items() if k != "input"}
            )
        else:
            result = function(*args, **kwargs)
            if function in _STRIDED and args and (twin := self._twin(x)) is not None:
                self._follow(function, twin, args[1:], kwargs, x, result)
                return result
        is_asked_for = kwargs.get("memory_format") == torch.channels_last
        if is_asked_for or (is_channels_last(result) and not is_channels_last(x) and self._twin(x) is None):
            self._note_own_layout(result)
        return result

    def _note_own_layout(self, y: Tensor) -> None:
        """The model itself made `y` channels-last."""
        if self.is_contiguous:
            self.mark = self.mark or next(_marks)
            setattr(y, _OWN_LAYOUT, self.mark)

    def pass_on_layout(self, args: Any, result: Any) -> None:
        """Planar layers give the layout that they are given."""
        for x in args[0] if args and type(args[0]) in (list, tuple) else args[:2]:
            if getattr(x, _OWN_LAYOUT, None) == self.mark and is_channels_last(result):
                setattr(result, _OWN_LAYOUT, self.mark)

    def link(self, original: Tensor, copy: Tensor, remake: Callable[[], Tensor] | None) -> Tensor:
        """A view of `copy`, so that the link can tell when nothing else holds it."""
        self.links = [link for link in self.links if has_other_views(link.copy)]
        self.links.append(_Link(original, copy, remake))
        return copy.view_as(copy)

    def repeat_writes(self, function: Function, args: Any, kwargs: Any) -> None:
        for x in written(function, args, kwargs):
            pending, links = [memory_of(x)], [link for link in self.links if has_other_views(link.copy)]
            while pending:
                memory, rest = pending.pop(), []
                for link in links:
                    if memory not in (memory_of(link.original), memory_of(link.copy)):
                        rest.append(link)
                    elif (target := self._repeat(link, memory, x.requires_grad)) is not None:
                        pending.append(memory_of(target))
                links = rest

    def _repeat(self, link: _Link, memory: int, is_recorded: bool) -> Tensor | None:
        self.had_write = True
        if link.remake is None:
            return None
        source, target = (
            (link.copy, link.original) if memory == memory_of(link.copy) else (link.remake(), link.copy)
        )
        if target.requires_grad and not is_recorded:  # through `data` or `detach`
            target.data.copy_(source.data)
        else:
            target.copy_(source)
        return target

    def _reshaped(self, function: Function, x: Tensor, args: Any, kwargs: Any) -> Any:
        if function in VIEWS:
            try:
                result, is_shared = function(x, *args, **kwargs), True
            except RuntimeError:
                if x.is_contiguous():
                    raise
                return function(self.link(x, x.contiguous(), lambda: x), *args, **kwargs)
            twin = self._twin(x)
        else:
            result, twin = function(x, *args, **kwargs), self._twin(x)
            is_shared = memory_of(result) == memory_of(x)
        if twin is None or result.dtype != x.dtype:
            return result
        planar = _viewed(twin, result.shape, function)
        if planar is not None and is_shared:
            self._note(result, planar)
        elif planar is not None:
            return self.link(x, result.view(x.shape), lambda: x).view(result.shape)
        elif is_shared and function not in VIEWS:
            return self.link(x, result.clone(memory_format=torch.contiguous_format), None)
        return result

    def _follow(self, function: Function, twin: Tensor, args: Any, kwargs: Any, x: Tensor, y: Any) -> None:
        views = [y] if isinstance(y, Tensor) else y
        if views and memory_of(views[0]) == memory_of(x) and not tensors_in(args, kwargs):
            planar = function(twin, *args, **kwargs)
            for view, its_twin in zip(views, [planar] if isinstance(y, Tensor) else planar, strict=True):
                self._note(view, its_twin)

    def _note(self, view: Tensor, twin: Tensor) -> None:
        if self.planar_strides is None:
            self.planar_strides = WeakIdKeyDictionary()
        self.planar_strides[view] = twin

    def _twin(self, x: Tensor) -> Tensor | None:
        """A tensor without values that has the strides `x` would have on the plane, if those are known."""
        if not self.is_contiguous or getattr(x, _OWN_LAYOUT, None) == self.mark:
            return None
        if self.planar_strides is not None and (twin := self.planar_strides.get(x)) is not None:
            return twin if twin.shape == x.shape else None
        if is_channels_last(x) and x.is_contiguous(memory_format=torch.channels_last):
            return torch.empty(x.shape, device="meta")
        return None


def view_or_copy(function: Function, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """For graphs, where no write can be repeated."""
    if "dtype" in kwargs or (args and isinstance(args[0], torch.dtype)):
        return function(x, *args, **kwargs)
    return (x.reshape if function is Tensor.view else x.reshape_as)(*args, *kwargs.values())


def written(function: Function, args: Any, kwargs: Any) -> list[Tensor]:
    """The tensors whose values a call changes."""
    name = getattr(function, "__name__", "").partition(".")[0]
    if name.endswith("__"):
        writes = name.strip("_") in _WRITING_OPERATORS
    else:
        writes = kwargs.get("inplace") or (name.endswith("_") and name not in ("requires_grad_", "detach_"))
    if not writes and "out" not in kwargs:
        return []
    targets = (args or [*kwargs.values()])[:1] if writes else [kwargs["out"]]
    return [x for x in tensors_in(targets) if x.layout == torch.strided]


def _viewed(twin: Tensor, shape: torch.Size, function: Function) -> Tensor | None:
    """What `function` gives on the plane, unless that is a copy."""
    if function.__name__ in ("contiguous", "ravel") and not twin.is_contiguous():
        return None
    try:
        return twin.view(shape)
    except RuntimeError:
        return None
