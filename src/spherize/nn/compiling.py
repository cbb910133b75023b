"""What `torch.compile` must be told. Importing Dynamo is slow, so only traced code imports this.

Dynamo cannot trace the planning of a stencil. So each operation of a surface enters its graph as one call,
which the next stage runs on fake tensors and records operator by operator.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._dynamo.variables.torch import get_overridable_functions
from torch.fx.experimental.symbolic_shapes import guard_scalar, has_static_value

from spherize.nn.pads import Pads, record_pads, recorded_pads


def in_graph(surface: Any, operation: str, x: Tensor, args: Any, kwargs: Any) -> Any:
    """Call a method of `surface`, passing on what is not a tensor as constants."""
    kind, fields = (
        type(surface).__name__,
        tuple(getattr(surface, name) for name in type(surface).__match_args__),
    )
    return _operate(kind, fields, operation, tuple(recorded_pads(x)), x, args, kwargs)


def example_shape(x: Tensor) -> list[Any]:
    """A shape of plain numbers, found without fixing the batch size of the graph."""
    batch = [size if has_static_value(size) else 2 for size in x.shape[:1]]
    return [guard_scalar(size) for size in (*batch, *x.shape[1:])]


@torch.compiler.allow_in_graph
def _operate(kind: str, fields: Any, operation: str, pads: Any, x: Tensor, args: Any, kwargs: Any) -> Any:
    from spherize.nn.surface import Surface

    with torch._C.DisableTorchFunction():
        for size in x.shape[1:]:
            int(size)  # a plan holds for one size, and this tells the compiler so
        if any(pads):
            record_pads(x, Pads(*map(int, pads)))
        return getattr(Surface.kinds[kind](*fields), operation)(x, *args, **kwargs)


# Dynamo shows none of these to a torch function mode, so they would stay planar.
torch.compiler.allow_in_graph(F.pad)
get_overridable_functions().update((F.upsample, F.upsample_nearest, F.upsample_bilinear))
