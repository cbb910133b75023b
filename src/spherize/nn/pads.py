"""A pad and the window after it are one operation.

The pad stays planar, so that shapes are what the model expects, and leaves a record for the window. The
record is kept on the tensor, where the compiler can follow it, and on its storage, since hooks and
checkpoints hand on a new tensor over the same memory.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn.parameter import UninitializedBuffer, UninitializedParameter

from spherize.nn.window import Window

_RECORD = "_spherize_pads"


class Pads(NamedTuple):
    """As `F.pad` takes them: a negative one crops."""

    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0

    def plus(self, other: "Pads") -> "Pads":
        return Pads(*[ours + theirs for ours, theirs in zip(self, other, strict=True)])

    @property
    def is_shift(self) -> bool:
        return self != NO_PADS and self.left + self.right == 0 == self.top + self.bottom

    def move(self, x: Tensor, window: Window) -> tuple[Tensor, Window]:
        """Take this padding off `x` and put it on `window`."""
        if self == NO_PADS:
            return x, window
        rows, columns = window.rows.padded(self.top, self.bottom), window.columns.padded(*self[:2])
        bare = x[..., self.top : x.shape[-2] - self.bottom, self.left : x.shape[-1] - self.right]
        return bare, Window(rows, columns, window.ceil_mode)


NO_PADS = Pads()


class _Records:
    exist = False  # most programs never pad, and need not look at every tensor


def recorded_pads(x: Any) -> Pads:
    if not (is_dynamo_compiling() or _Records.exist) or not _can_hold_record(x):
        return NO_PADS
    record = getattr(x, _RECORD, None)
    if record is None and _has_storage():
        record = getattr(x.untyped_storage(), _RECORD, None)
    return record[1] if record is not None and record[0] == x.shape[-2:] else NO_PADS


def record_pads(x: Tensor, pads: Pads) -> Tensor:
    if _can_hold_record(x):
        record = x.shape[-2:], pads
        if pads != NO_PADS and not is_dynamo_compiling():
            _Records.exist = True
        setattr(x, _RECORD, record)
        if _has_storage():
            setattr(x.untyped_storage(), _RECORD, record)
    return x


def carry_pads(args: Sequence[Any], result: Any) -> Any:
    """Pass the record on through a function, such as an activation, of maps that all have the same pads."""
    if not (is_dynamo_compiling() or _Records.exist) or not args or not isinstance(result, Tensor):
        return result
    inputs = args[0] if isinstance(args[0], (list, tuple)) and args[0] else args
    pads = recorded_pads(inputs[0])
    if pads == NO_PADS or result.shape[-2:] != (size := inputs[0].shape[-2:]):
        return result
    if all(recorded_pads(x) == pads for x in inputs if isinstance(x, Tensor) and x.shape[-2:] == size):
        return record_pads(result, pads)
    return record_pads(result, NO_PADS) if result is inputs[0] else result  # another map was added in place


def _can_hold_record(x: Any) -> bool:
    if not isinstance(x, Tensor) or isinstance(x, (UninitializedParameter, UninitializedBuffer)):
        return False
    return x.dim() in (3, 4) and x.layout == torch.strided


def _has_storage() -> bool:
    return not is_dynamo_compiling() and not torch._C._are_functorch_transforms_active()
