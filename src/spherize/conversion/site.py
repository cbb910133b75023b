"""What a module knows of the converted model that it is in."""

from typing import NamedTuple

from torch import nn

from spherize.nn.surface import Surface

SITE = "_spherize_site"


class Site(NamedTuple):
    """A module's place in a converted model. It has no surface where it was excluded."""

    name: str
    surface: Surface | None
    planar_tables: tuple[str, ...] = ()  # the paths from it to the excluded tensors
    maps: tuple[str, ...] | None = None  # the names of the arguments that are HEALPix maps, if stated


def site_of(module: nn.Module) -> Site | None:
    return module.__dict__.get(SITE)
