"""What the decoders of images have in common."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from spherize.errors import InputError
from spherize.grids.equirect import MAX_HEIGHT, MAX_WIDTH

_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations


class ImageFile(ABC):
    """An image whose header has been read. Its size is that of the upright picture."""

    format: str
    bits: int = 8  # of one sample
    xmp: bytes = b""
    has_other_colours: bool = False  # whether it stores CMYK, Lab or the like
    is_picture: bool = True  # whether its bands are grey or colours, then alpha if any

    def __init__(self, height: int, width: int, orientation: Any) -> None:
        self.orientation = orientation
        self.height, self.width = (width, height) if orientation in _SIDEWAYS else (height, width)
        if self.width > MAX_WIDTH or self.height > MAX_HEIGHT:
            raise InputError(
                f"is {self.width:,} × {self.height:,} pixels, and the limit is {MAX_WIDTH:,} × "
                f"{MAX_HEIGHT:,}; shrink it"
            )

    @property
    @abstractmethod
    def palette(self) -> list[int] | None:
        """R, G and B for each index, if the image holds indices."""

    @abstractmethod
    def stored(self) -> NDArray[Any]:
        """The numbers in the file (H, W, bands). It is a masked array if the file marks what is missing."""

    @abstractmethod
    def colours(self, width: int) -> NDArray[Any]:
        """Grey or RGB, then alpha if any: (H, W, bands). It may be shrunk, to no less than `width`."""

    def upright(self, pixels: NDArray[Any]) -> NDArray[Any]:
        pixels = pixels.swapaxes(0, 1) if self.orientation in _SIDEWAYS else pixels
        pixels = pixels[::-1] if self.orientation in (3, 4, 7, 8) else pixels
        return pixels[:, ::-1] if self.orientation in (2, 3, 6, 7) else pixels


def shrunk(image: Image.Image, width: int) -> NDArray[Any]:
    """(H, W, bands), by a whole factor and to no less than `width`."""
    if (factor := image.width // width) > 1:
        image = image.resize((image.width // factor, max(image.height // factor, 1)), Image.Resampling.BOX)
    return np.atleast_3d(np.asarray(image))
