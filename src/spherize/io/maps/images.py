"""JPEG, PNG, TIFF and WebP, each by a decoder that keeps all of its bits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from spherize.errors import InputError, decoding, naming
from spherize.io.maps.image_file import ImageFile, shrunk

_PNG_BITS = 24  # where the header has the bits of a sample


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
