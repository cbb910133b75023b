"""What a module knows of the converted model that it is in."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import nn

from spherize._ops.base import SphericalOps
from spherize._ops.equirect import EquirectOps
from spherize._ops.healpix import HealpixOps
from spherize._ops.tangent import TangentOps

INFO = "_spherize_site"  # stored pickles have this name

METHODS: dict[str, Callable[[int], SphericalOps]] = {
    "swhdc": EquirectOps,
    "tangent": lambda max_dilation: TangentOps(),
    "wrap": lambda max_dilation: EquirectOps(1),
    "healpix": lambda max_dilation: HealpixOps(),
}


class ConversionInfo(NamedTuple):
    """A module's place in a converted model. It has no `ops` where it was excluded."""

    name: str
    ops: SphericalOps | None
    planar_tables: tuple[str, ...] = ()  # the paths from it to the excluded tensors
    maps: tuple[str, ...] | None = None  # the names of the arguments that are HEALPix maps, if stated

    def to_plain(self) -> dict[str, Any]:
        """As values that name no class, for a pickle."""
        max_dilation = int(getattr(self.ops, "max_dilation", 1))
        method = next((name for name, make in METHODS.items() if make(max_dilation) == self.ops), None)
        own = {"name": self.name, "planar_tables": self.planar_tables, "maps": self.maps}
        return own | {"method": method, "max_dilation": max_dilation}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "ConversionInfo":
        ops = METHODS[plain["method"]](plain["max_dilation"]) if plain["method"] else None
        return cls(plain["name"], ops, plain["planar_tables"], plain["maps"])


def info_of(module: nn.Module) -> ConversionInfo | None:
    return module.__dict__.get(INFO)
