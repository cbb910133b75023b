"""A pad and the window after it are one operation.

The pad stays planar, so that shapes are what the model expects. While a converted model runs, the padded
tensor carries its `Extent`, from which the window learns where the sphere lies in it.
"""

from typing import Any, NamedTuple

from torch import Tensor

from spherize._conv.window import Window

EXTENT = "_spherize_extent"


class Pads(NamedTuple):
    """As `F.pad` takes them: a negative one crops."""

    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0

    def plus(self, other: "Pads") -> "Pads":
        return Pads(*[ours + theirs for ours, theirs in zip(self, other, strict=True)])

    @property
    def is_shift(self) -> bool:
        return self != NO_PADS and self.left + self.right == 0 == self.top + self.bottom

    def move(self, x: Tensor, window: Window) -> tuple[Tensor, Window]:
        """Take this padding off `x` and put it on `window`."""
        if self == NO_PADS:
            return x, window
        rows, columns = window.rows.padded(self.top, self.bottom), window.columns.padded(*self[:2])
        bare = x[..., self.top : x.shape[-2] - self.bottom, self.left : x.shape[-1] - self.right]
        return bare, Window(rows, columns, window.ceil_mode)


NO_PADS = Pads()


class Extent(NamedTuple):
    """How far a tensor reaches past the sphere on each side, or falls short of it."""

    pads: Pads = NO_PADS
    is_filled: bool = False  # whether the columns past the seam repeat the circle, and are no filler
    dims: tuple[int, int] = (-2, -1)  # those of its rows and columns
    is_presumed: bool = False  # whether nothing but a pad says that it is a map

    @property
    def spare_columns(self) -> int:
        return self.pads.left + self.pads.right


def get_extent(x: Any) -> Extent | None:
    fields = getattr(x, EXTENT, None)
    return (
        None if fields is None else Extent(Pads(*fields[:4]), fields[4], (fields[5], fields[6]), fields[7])
    )


def set_extent(x: Tensor, extent: Extent | None) -> None:
    """As a flat tuple, since torch 2.11 cannot carry a named one across a graph break."""
    fields = None if extent is None else (*extent.pads, extent.is_filled, *extent.dims, extent.is_presumed)
    setattr(x, EXTENT, fields)


def recorded_pads(x: Any) -> Pads:
    extent = get_extent(x)
    return NO_PADS if extent is None else Pads(*[max(pad, 0) for pad in extent.pads])


def with_pads(x: Tensor, pads: Pads) -> Tensor:
    """A view of `x` for the next window alone."""
    if pads == NO_PADS:
        return x
    view = x.view_as(x)
    set_extent(view, Extent(pads))
    return view
