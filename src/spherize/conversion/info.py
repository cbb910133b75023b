"""What a module knows of the converted model that it is in."""

from typing import NamedTuple

from torch import nn

from spherize._ops.base import SphericalOps

INFO = "_spherize_site"


class ConversionInfo(NamedTuple):
    """A module's place in a converted model. It has no surface where it was excluded."""

    name: str
    ops: SphericalOps | None
    planar_tables: tuple[str, ...] = ()  # the paths from it to the excluded tensors
    maps: tuple[str, ...] | None = None  # the names of the arguments that are HEALPix maps, if stated


def info_of(module: nn.Module) -> ConversionInfo | None:
    return module.__dict__.get(INFO)
