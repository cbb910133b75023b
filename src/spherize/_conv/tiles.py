"""A map cut into planar images, on which a planar window is right."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from spherize._conv.window import Window
from spherize.stencil import Stencil, needs_plain_operators


class Tiles(NamedTuple):
    maps: Tensor
    window: Window  # its padding is what is left for the planar operation to add
    cut_by: Stencil | None = None  # from the maps to the images, if those differ

    @property
    def images(self) -> Tensor:
        """(batch · tiles, C, h, w), made anew at each use."""
        return self.cut_by(self.maps) if self.cut_by else self.maps

    @property
    def halo(self) -> Stencil:
        assert self.cut_by is not None
        return self.cut_by

    @property
    def output_height(self) -> int:
        return self.window.rows.planar_outputs(self.halo.target.height)

    @property
    def output_width(self) -> int:
        return self.window.columns.planar_outputs(self.halo.target.width)

    @property
    def are_several(self) -> bool:
        """Whether a map becomes several images, whose halos can have gaps."""
        return self.cut_by is not None and self.cut_by.target.tiles > 1

    @property
    def padding(self) -> tuple[int, int]:
        return self.window.rows.before, self.window.columns.before

    def cover(self) -> Tensor:
        """One map's images, as 1 where there is a pixel to read and 0 in the gaps."""
        return self.halo(self.maps.new_ones(1, 1, *self.halo.source[:2]))

    def join(self, results: Tensor) -> Tensor:
        """Maps again, from what a planar operation made of the images."""
        if self.cut_by is None or not self.are_several:
            return results
        tiles = self.cut_by.target.tiles
        count, channels, height, width = results.shape[0] // tiles, *results.shape[1:]
        if not needs_plain_operators():
            return _Retile.apply(results, count, tiles * height)
        by_map = results.reshape(count, tiles, channels, height * width)  # runtimes move whole planes fast
        return by_map.transpose(1, 2).reshape(count, channels, tiles * height, width)


class _Retile(torch.autograd.Function):
    """Cut or stack images along their rows.

    Autograd is not told that this is a view: an in-place activation on a view costs two more copies in
    the backward pass, and nothing else holds the input.
    """

    @staticmethod
    def forward(ctx: Any, images: Tensor, count: int, height: int) -> Tensor:
        ctx.count, channels, ctx.height, width = images.shape
        rows = images.permute(0, 2, 3, 1).reshape(count, height, width, channels)
        return rows.permute(0, 3, 1, 2).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Retile.apply(gradient, ctx.count, ctx.height), None, None
