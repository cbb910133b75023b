"""A table of what became of each spatial operation."""

import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from spherize._conv.algorithms import recording_choices
from spherize._conv.window import pair, shape_of
from spherize._ops.base import SphericalOps
from spherize._ops.pads import NO_PADS, Pads
from spherize.conversion.dry_run import dry_run
from spherize.conversion.errors import innermost_layer, layer_names
from spherize.conversion.info import info_of
from spherize.conversion.inspection import watching
from spherize.conversion.rules import ADAPTIVE_POOLS, SHUFFLES
from spherize.conversion.windows import WINDOWS
from spherize.errors import InputError

_UNCHANGED = (*ADAPTIVE_POOLS, *SHUFFLES)


class Operation(NamedTuple):
    layer: str
    operation: str
    became: str
    input: tuple[int, ...]
    output: tuple[int, ...]
    algorithm: str = ""


class Description(str):
    """The table as text. `operations` has its rows."""

    operations: list[Operation]

    def __repr__(self) -> str:
        return str(self)


def describe(model: nn.Module, *example: Any, **keywords: Any) -> Description:
    """Run a converted model on an example, changing nothing in it, and list its spatial operations.

    Args:
        model: What `convert` returned, or a module that holds it.
        *example: The arguments of a call.
        **keywords: Its keyword arguments.

    Returns:
        A table as text, with its rows in `.operations`. Each has the `layer`, the `operation`, what it
        `became`, the shapes of its `input` and `output`, and for a convolution the `algorithm` that
        computes it in inference on such an input.

    Examples:
        >>> import torch
        >>> import spherize as sz
        >>> net = sz.convert(nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.MaxPool2d(3, 2, 1)))
        >>> sz.describe(net, torch.ones(1, 3, 16, 32))
        layer  operation       became        input           output          algorithm
        0      conv2d 3×3      swhdc, N = 4  (1, 3, 16, 32)  (1, 8, 16, 32)  shift-blend
        1      max_pool2d 3×3  wrap          (1, 8, 16, 32)  (1, 8, 8, 16)
    """
    if not isinstance(model, nn.Module) or not any(map(info_of, model.modules())):
        raise InputError("describe needs a model that sz.convert made")
    names = layer_names(model, "")
    operations: list[Operation] = []

    def note(
        ops: SphericalOps | None, function: Callable[..., Any], args: Any, kwargs: Any, y: Any
    ) -> None:
        if outcome := _outcome(ops, function, [*args, *kwargs.values()]):
            layer = innermost_layer(names, (frame for frame, _ in traceback.walk_stack(None)))
            x, y = args[0] if args else kwargs["input"], y if isinstance(y, Tensor) else y[0]
            algorithm = str(choices[-1] if choices else "planar" * (function is F.conv2d))
            operations.append(Operation(layer, *outcome, shape_of(x), shape_of(y), algorithm))
        choices.clear()

    with dry_run(model), watching(note), recording_choices() as choices:
        model(*example, **keywords)
    cells = [Operation._fields, *([row.layer or "(model)", *map(str, row[1:])] for row in operations)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    table = Description("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))
    table.operations = operations
    return table


def _outcome(
    ops: SphericalOps | None, function: Callable[..., Any], args: list[Any]
) -> tuple[str, str] | None:
    """What a call was and what it became, if it is spatial."""
    if function in _UNCHANGED:
        name, became = function.__name__, "unchanged"
    elif function is F.pad and args[0].dim() > 2 and (pads := Pads(*args[1][:4])) != NO_PADS:
        name, became = "pad", "a shift across the edges" if pads.is_shift else "part of the next window"
    elif function in WINDOWS and args[0].dim() in (3, 4):
        name, kernel = WINDOWS[function], None
        if name != "interpolate":
            size = args[2 if name == "lp_pool2d" else 1]
            kernel = pair(size.shape[2:] if isinstance(size, Tensor) else size)
        became = ops.treatment(kernel if name == "conv2d" else None) if ops else ""
        if kernel:
            name, became = f"{name} {kernel[0]}×{kernel[1]}", "unchanged" if kernel == (1, 1) else became
    else:
        return None
    return name, became if ops else "planar (excluded)"
