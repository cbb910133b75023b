"""Which pixels SWHDC reads, and with what weights."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spherize._conv.window import Window
from spherize.grids.equirect import row_colatitudes
from spherize.grids.grid import Floats, Integers


def ideal_dilation(height: int, max_dilation: int) -> Floats:
    """Equation 3: R = min(N, 1 / sin φ), for each row."""
    return np.minimum(max_dilation, 1 / np.sin(row_colatitudes(height)))


def dilation_weights(height: int, max_dilation: int) -> tuple[Integers, Floats]:
    """Equation 4: the two whole dilations around each row's R, and their weights. Both are (height, 2)."""
    ideal = ideal_dilation(height, max_dilation)[:, None]
    dilations = ideal.astype(np.int64) + np.arange(2)
    return dilations, 1 - np.abs(ideal - dilations)


class Taps(NamedTuple):
    """Everything that decides which pixels a layer reads."""

    height: int
    width: int
    window: Window
    max_dilation: int
    output_width: int

    @property
    def output_height(self) -> int:
        return self.window.rows.planar_outputs(self.height)

    def rows(self) -> NDArray[Any]:
        """The row that each tap reads, negative in the padding: (output height, kernel height)."""
        axis = self.window.rows
        tops = np.arange(self.output_height) * axis.stride - axis.before
        rows = tops[:, None] + np.arange(axis.kernel) * axis.dilation
        return np.where(rows < self.height, rows, -1).astype(np.int32)

    def columns(self) -> tuple[NDArray[Any], Floats]:
        """The two columns that each tap blends, and their weights: (*output shape, kernel width, 2)."""
        axis = self.window.columns
        dilations, weights = dilation_weights(self.output_height, self.max_dilation)
        centres = axis.centres(self.output_width)
        shifts = axis.offsets()[:, None] * dilations[:, None, None]
        columns = centres.astype(np.int32)[:, None, None] + shifts.astype(
            np.int32
        )  # halves what is faulted in
        # The centre tap is the same at every dilation.
        is_centre = (axis.offsets() == 0)[:, None]
        return columns % self.width, np.where(is_centre, [1, 0], weights[:, None, None])
