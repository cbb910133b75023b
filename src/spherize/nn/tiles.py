"""A map cut into planar images, on which a planar window is right."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from spherize.nn.window import Window
from spherize.stencil import Stencil, needs_plain_operators


class Tiles(NamedTuple):
    images: Tensor  # (batch · tiles, C, h, w)
    window: Window  # its padding is what is left for the planar operation to add
    cut_by: Stencil | None = None  # where a map became several images, whose halos can have gaps

    @property
    def padding(self) -> tuple[int, int]:
        return self.window.rows.before, self.window.columns.before

    def cover(self) -> Tensor:
        """One map's images, as 1 where there is a pixel to read and 0 in the gaps."""
        assert self.cut_by is not None
        return self.cut_by(self.images.new_ones(1, 1, *self.cut_by.source[:2]))

    def join(self, results: Tensor) -> Tensor:
        """Maps again, from what a planar operation made of the images."""
        if self.cut_by is None:
            return results
        tiles = self.cut_by.target.tiles
        retile = _retile if needs_plain_operators() else _Retile.apply
        return retile(results, results.shape[0] // tiles, results.shape[2] * tiles)


def _retile(images: Tensor, count: int, height: int) -> Tensor:
    """Cut or stack images along their rows."""
    channels, _, width = images.shape[1:]
    return images.permute(0, 2, 3, 1).reshape(count, height, width, channels).permute(0, 3, 1, 2)


class _Retile(torch.autograd.Function):
    """`_retile`, without telling autograd that it is a view.

    An in-place activation on a view costs two more copies in the backward pass, and nothing else holds the
    input.
    """

    @staticmethod
    def forward(ctx: Any, images: Tensor, count: int, height: int) -> Tensor:
        ctx.count, _, ctx.height, _ = images.shape
        return _retile(images, count, height).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Retile.apply(gradient, ctx.count, ctx.height), None, None
