"""Telling users which layer failed, and the way out."""

import re
import traceback
from collections.abc import Iterable
from types import FrameType

from torch import nn

from spherize._torch_internals import is_compiled_code
from spherize.conversion.info import info_of
from spherize.errors import InputError, NoSphericalForm
from spherize.memory import exhausted_memory

# PyTorch has no error class for sizes that do not fit.
_MISFIT = re.compile(
    r"shape|size of tensor|sizes of tensors|height|width|divisible|equal size", re.IGNORECASE
)


class Misfit(InputError, RuntimeError):
    """A layer that was built for maps of one size met another."""


def name_layer_in(error: Exception, module: nn.Module, name: str) -> None:
    """Name the innermost layer of `module` in `error`, since a rule does not know its caller.

    The errors of spherize, and PyTorch's about sizes, are raised anew. The model's own only get a note.
    """
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    layer = innermost_layer(layer_names(module, name), reversed(frames))
    place, raiser = f"in layer {layer!r}: " if layer else "", frames[-1].f_globals.get("__name__", "")
    is_ours, is_torch = (raiser.partition(".")[0] == package for package in ("spherize", "torch"))
    if is_ours and isinstance(error, InputError):
        is_planar = layer and isinstance(error, NoSphericalForm)
        way_out = f"; to keep it planar, pass exclude=[{layer!r}] to sz.convert" if is_planar else ""
        raise InputError(f"{place}{error}{way_out}") from None
    is_of_sizes = type(error) in (RuntimeError, AssertionError) and _MISFIT.search(str(error))
    if (is_ours or is_torch) and is_of_sizes and not exhausted_memory(error):
        raise Misfit(
            f"{place}{str(error).rstrip('.')}. The layer does not fit the size of these maps: build it for "
            "that size, pool globally before it, or give the model the size that it was built for"
        ) from error
    error.add_note(f"Raised in {f'layer {layer!r} of ' if layer else ''}a model that sz.convert made.")


def layer_names(module: nn.Module, name: str) -> dict[int, str]:
    return {id(layer): path for path, layer in module.named_modules(prefix=name)}


def innermost_layer(names: dict[int, str], frames: Iterable[FrameType]) -> str:
    """The first of the named layers whose method runs in `frames`."""
    owners = (id(frame.f_locals.get("self")) for frame in frames)
    return next((names[owner] for owner in owners if owner in names), "")


def is_in_compiled_graph() -> bool:
    """Whether the caller is the graph of a compiled part, whose planar operators are of our own making."""
    for frame, _ in traceback.walk_stack(None):
        if is_compiled_code(frame):
            return True
        if isinstance(frame.f_locals.get("self"), nn.Module) and info_of(frame.f_locals["self"]):
            break
    return False
