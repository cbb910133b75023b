"""A pad and the window after it are one operation.

The pad stays planar, so that shapes are what the model expects, and leaves a record for the window. The
record is kept on the storage, since hooks and checkpoints hand on a new tensor over the same memory.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_RECORD = "_spherize_pads"


class Pads(NamedTuple):
    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0


_NONE = Pads()


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """`F.pad`, with a record."""
    padded, amounts = F.pad(input, list(pad), mode, value), Pads(*map(int, pad[:4]))
    if min(amounts) >= 0:
        _record(padded, Pads(*map(sum, zip(amounts, recorded_pads(input), strict=True))))
    return padded


def recorded_pads(x: Tensor) -> Pads:
    if not _can_hold_record(x):
        return _NONE
    size, pads = getattr(x.untyped_storage(), _RECORD, (None, _NONE))
    return pads if size == x.shape[-2:] else _NONE


def carry_pads(args: Sequence[Any], result: Any) -> Any:
    """Pass the record on through a function of one map that keeps its size, such as an activation."""
    if args and _can_hold_record(result) and any(pads := recorded_pads(args[0])):
        size = args[0].shape[-2:]
        if (
            sum(isinstance(x, Tensor) and x.shape[-2:] == size for x in args) == 1
            and result.shape[-2:] == size
        ):
            _record(result, pads)
        elif result is args[0]:  # another map was added in place
            _record(result, _NONE)
    return result


def _can_hold_record(x: Any) -> bool:
    return isinstance(x, Tensor) and x.layout == torch.strided and x.dim() in (3, 4)


def _record(x: Tensor, pads: Pads) -> None:
    if _can_hold_record(x):
        setattr(x.untyped_storage(), _RECORD, (x.shape[-2:], pads))
