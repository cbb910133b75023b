"""The tensors in a call of a spherical layer or model."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from spherize._torch_internals import is_in_backward, tree_flatten, tree_unflatten


def is_channels_last(x: object) -> bool:
    """True for maps in channels-last memory that are not, like one-channel ones, contiguous too."""
    return isinstance(x, Tensor) and x.dim() == 4 and x.stride(1) == 1 and not x.is_contiguous()


def is_recomputing() -> bool:
    """Whether a backward pass runs. A checkpoint then calls a method from inside the network."""
    return not torch.compiler.is_dynamo_compiling() and is_in_backward()


def map_tensors(function: Callable[[Tensor], Tensor], tree: Any) -> Any:
    """Apply `function` within lists, tuples, dicts and dataclasses. What it leaves alone is not rebuilt."""
    if isinstance(tree, Tensor):
        return function(tree)
    leaves, structure = tree_flatten(tree)
    mapped = [_map_leaf(function, leaf) for leaf in leaves]
    unchanged = all(new is old for new, old in zip(mapped, leaves, strict=True))
    return tree if unchanged else tree_unflatten(mapped, structure)


def tensors_in(args: Any, kwargs: Any = None) -> list[Tensor]:
    """Those of a call, in the order in which `map_tensors` meets them."""
    if not kwargs and all(isinstance(x, Tensor) for x in args):
        return list(args)
    found: list[Tensor] = []

    def note(x: Tensor) -> Tensor:
        found.append(x)
        return x

    map_tensors(note, (args, kwargs))
    return found


def _map_leaf(function: Callable[[Tensor], Tensor], leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return function(leaf)
    if (
        leaf is None
        or isinstance(leaf, type)
        or not dataclasses.is_dataclass(leaf)
        or not hasattr(leaf, "__dict__")
    ):
        return leaf
    fields = map_tensors(function, vars(leaf))
    if fields is not vars(leaf):
        leaf = copy.copy(leaf)
        vars(leaf).update(fields)
    return leaf
