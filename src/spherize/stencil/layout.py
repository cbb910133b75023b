"""How the rows of a stencil lie in a tensor."""

from __future__ import annotations

import math
from typing import NamedTuple

from torch import Tensor


class Layout(NamedTuple):
    """One side of a stencil: a (batch · tiles, depth · channels, height, width) tensor.

    Its rows are numbered as channels-last memory holds them: by tile, y, x, then depth.
    """

    height: int
    width: int
    depth: int = 1
    tiles: int = 1

    @property
    def rows(self) -> int:
        return math.prod(self)

    def flatten(self, maps: Tensor) -> Tensor:
        """As (batch, rows, channels)."""
        batch, channels = maps.shape[0] // self.tiles, maps.shape[1] // self.depth
        return maps.permute(0, 2, 3, 1).reshape(batch, self.rows, channels)

    def unflatten(self, rows: Tensor) -> Tensor:
        shape = (rows.shape[0] * self.tiles, self.height, self.width, self.depth * rows.shape[2])
        return rows.reshape(shape).permute(0, 3, 1, 2)

    def shape_from(self, source: Layout, maps: Tensor) -> tuple[int, ...]:
        """The shape that `maps` in the `source` layout have in this one."""
        height, width, depth, tiles = self
        return maps.shape[0] // source.tiles * tiles, maps.shape[1] // source.depth * depth, height, width
