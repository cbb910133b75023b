"""What `torch.compile` must be told. Importing Dynamo is slow, so only traced code imports this.

Dynamo cannot trace the planning of a stencil. So each spherical operation enters its graph as one call,
which the next stage runs on fake tensors and records operator by operator.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar, has_static_value

from spherize._ops.kinds import KINDS
from spherize._ops.pads import Pads, recorded_pads, with_pads
from spherize._torch_internals import show_modes_when_compiled, without_function_modes


def in_graph(ops: Any, operation: str, x: Tensor, args: Any, kwargs: Any) -> Any:
    """Call a method of `ops`, passing on what is not a tensor as constants."""
    kind, fields = (
        type(ops).__name__,
        tuple(getattr(ops, name) for name in type(ops).__match_args__),
    )
    return _operate(kind, fields, operation, tuple(recorded_pads(x)), x, args, kwargs)


def example_of(value: Any) -> Any:
    """A call's arguments as constants, found without fixing the batch size of the graph."""
    if isinstance(value, Tensor):
        batch = [size if has_static_value(size) else 2 for size in value.shape[:1]]
        return (
            "tensor",
            [guard_scalar(size) for size in (*batch, *value.shape[1:])],
            value.dtype,
            value.device,
        )
    if type(value) in (tuple, list):
        return type(value).__name__, [example_of(part) for part in value]
    if type(value) is dict:
        return "dict", [(key, example_of(part)) for key, part in value.items()]
    if isinstance(value, (bool, int, float)):
        return "constant", guard_scalar(value)
    return ("constant", value) if value is None or isinstance(value, str) else ("unknown",)


def from_example(example: Any) -> Any:
    """Arguments like those described, with random values. A `LookupError` says that some were unknown."""
    kind, *parts = example
    if kind == "tensor":
        shape, dtype, device = parts
        return torch.rand(shape, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    if kind == "dict":
        return {key: from_example(part) for key, part in parts[0]}
    if kind in ("tuple", "list"):
        return (tuple if kind == "tuple" else list)(map(from_example, parts[0]))
    return parts[0]


@torch.compiler.allow_in_graph
def _operate(kind: str, fields: Any, operation: str, pads: Any, x: Tensor, args: Any, kwargs: Any) -> Any:
    with without_function_modes():
        for size in x.shape[1:]:
            int(size)  # a plan holds for one size, and this tells the compiler so
        x = with_pads(x, Pads(*map(int, pads)))
        return getattr(KINDS[kind](*fields), operation)(x, *args, **kwargs)


# Dynamo shows none of these to a torch function mode, so they would stay planar.
torch.compiler.allow_in_graph(F.pad)
show_modes_when_compiled(F.upsample, F.upsample_nearest, F.upsample_bilinear)
