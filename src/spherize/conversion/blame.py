"""Telling users which layer failed, and the way out."""

import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

from torch import nn

from spherize.errors import InputError, NoSphericalForm

# PyTorch and model libraries have no error class for sizes that do not fit.
_MISFIT = re.compile(r"shape|size of tensor|sizes of tensors|height|width|divisible", re.IGNORECASE)


class Misfit(InputError, RuntimeError):
    """A layer that was built for maps of one size met another."""


@contextmanager
def blamed(module: nn.Module, name: str) -> Iterator[None]:
    """Name the innermost layer of `module` in what goes wrong, since a rule does not know its caller."""
    try:
        yield
    except (RuntimeError, AssertionError, ValueError) as error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        layer = innermost_layer(layer_names(module, name), reversed(frames))
        place = f"in layer {layer!r}: " if layer else ""
        if isinstance(error, NoSphericalForm) and layer:
            way_out = f"to keep it planar, pass exclude=[{layer!r}] to sz.convert"
            raise InputError(f"{place}{error}; {way_out}") from None
        if isinstance(error, InputError):
            raise InputError(f"{place}{error}") from None
        if not _MISFIT.search(str(error)):
            raise
        raise Misfit(
            f"{place}{str(error).rstrip('.')}. The layer does not fit the size of these maps: build it for "
            "that size, pool globally before it, or give the model the size that it was built for"
        ) from error


def layer_names(module: nn.Module, name: str) -> dict[int, str]:
    return {id(layer): path for path, layer in module.named_modules(prefix=name)}


def innermost_layer(names: dict[int, str], frames: Iterable[FrameType]) -> str:
    """The first of the named layers whose method runs in `frames`."""
    owners = (id(frame.f_locals.get("self")) for frame in frames)
    return next((names[owner] for owner in owners if owner in names), "")
