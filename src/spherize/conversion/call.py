"""The state of one call of a converted model."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from spherize._ops.base import SphericalOps
from spherize._ops.healpix import HealpixOps
from spherize._ops.tensors import is_channels_last
from spherize.conversion.aliases import FOLLOWED, VIEWS, Aliases, Function, view_or_copy
from spherize.conversion.tracker import Tracker


class Call:
    """A graph cannot repeat a write. It `keeps_layout`: its maps lie in memory as they do on the plane."""

    def __init__(self, ops: SphericalOps | None, inputs: list[Tensor], keeps_layout: bool) -> None:
        self.ops = ops  # that of the layer that is running
        self.tracker, self.keeps_layout = Tracker(inputs), keeps_layout
        self.is_contiguous = isinstance(ops, HealpixOps) or not any(is_channels_last(x) for x in inputs)
        self.aliases = None if keeps_layout or is_dynamo_compiling() else Aliases(self.is_contiguous)
        self.tables: list[Tensor] = []  # the excluded ones, and what was made from them alone

    def fork(self) -> "Call":
        """For the body of a compiled checkpoint, which may change nothing outside it."""
        call = Call(self.ops, [], self.keeps_layout)
        call.is_contiguous, call.tables = self.is_contiguous, list(self.tables)
        call.tracker = self.tracker.fork()
        return call

    def planar(self, function: Function, args: Any, kwargs: Any) -> Any:
        """Call a function that is the same on the sphere."""
        if self.aliases is not None and not is_dynamo_compiling():
            if function in FOLLOWED:
                return self.aliases.call(function, args, kwargs)
        elif function is VIEWS[0] or function is VIEWS[1]:
            return view_or_copy(function, *args, **kwargs)
        return function(*args, **kwargs)

    def in_place_of(self, view: Tensor, make: Callable[[], Tensor]) -> Tensor:
        """A new tensor that stands for a view, so that a write to one reaches the other."""
        if self.aliases is None or is_dynamo_compiling():
            return make()
        return self.aliases.link(view, make(), make)
