"""JPEG, PNG, TIFF and WebP, each by a decoder that keeps all of its bits."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from spherize.errors import InputError, decoding, naming
from spherize.grids.equirect import MAX_HEIGHT, MAX_WIDTH

_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
_PNG_BITS = 24  # where the header has the bits of a sample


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


class _PillowFile(ImageFile):
    def __init__(self, image: Any, file: BinaryIO, bits: int = 8) -> None:
        self.image, self.file, self.format, self.bits = image, file, image.format, bits
        has_tag = image.format != "PNG" or "exif" in image.info  # a PNG would be decoded to look for it
        orientation = image.getexif().get(ExifTags.Base.Orientation) if has_tag else None
        super().__init__(image.height, image.width, orientation)
        packet = image.info.get("xmp", b"")
        self.xmp = packet.encode() if isinstance(packet, str) else bytes(packet)

    @property
    def palette(self) -> list[int] | None:
        return self.image.getpalette() if self.image.mode == "P" else None

    def stored(self) -> NDArray[Any]:
        if self.bits == 16:  # Pillow would keep only the high byte of a colour
            from imagecodecs import png_decode

            self.file.seek(0)
            return self.upright(np.atleast_3d(png_decode(self.file.read())))
        ImageOps.exif_transpose(self.image, in_place=True)
        values = np.atleast_3d(self.image).astype(np.uint8, copy=False)
        is_stretched = self.image.mode == "L" and self.bits < 8  # Pillow makes the highest value white
        return values // (255 // (2**self.bits - 1)) if is_stretched else values

    def colours(self, width: int) -> NDArray[Any]:
        if self.bits == 16:
            return self.stored()
        image, scale = self.image, min(width / self.width, 1)
        image.draft(None, (max(round(image.width * scale), 1), max(round(image.height * scale), 1)))
        ImageOps.exif_transpose(image, in_place=True)
        mode = ("L" if Image.getmodebase(image.mode) == "L" else "RGB") + "A" * image.has_transparency_data
        return shrunk(image if image.mode == mode else image.convert(mode), width)


def shrunk(image: Image.Image, width: int) -> NDArray[Any]:
    """(H, W, bands), by a whole factor and to no less than `width`."""
    if (factor := image.width // width) > 1:
        image = image.resize((image.width // factor, max(image.height // factor, 1)), Image.Resampling.BOX)
    return np.atleast_3d(np.asarray(image))


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile]:
    """Whatever is wrong with the file is an `InputError` that names it."""
    with naming(path), path.open("rb") as file, decoding("cannot be decoded", "copy or save it again"):
        yield _opened(file)


def _opened(file: BinaryIO) -> ImageFile:
    """Not by `Image.open`, whose limit on pixels can be lifted only for the whole program."""
    start = file.read(32)
    file.seek(0)
    if start.startswith(b"\xff\xd8\xff"):
        return _PillowFile(JpegImagePlugin.JpegImageFile(file), file)
    if start.startswith(b"\x89PNG"):
        return _PillowFile(PngImagePlugin.PngImageFile(file), file, start[_PNG_BITS])
    if start.startswith(b"RIFF") and start[8:12] == b"WEBP":
        return _PillowFile(WebPImagePlugin.WebPImageFile(file), file)
    if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        from spherize.io.maps.tiff import TiffFile

        return TiffFile(file)
    raise InputError("is not a JPEG, PNG, TIFF or WebP image" if start else "is empty")
