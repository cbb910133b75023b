"""JPEG, PNG, TIFF and WebP. Pillow decodes them; this keeps what Pillow would silently lose."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, PngImagePlugin, TiffImagePlugin, WebPImagePlugin

from spherize.errors import InputError, naming
from spherize.grids.equirect import MAX_HEIGHT, MAX_WIDTH

_FORMATS = (
    JpegImagePlugin.JpegImageFile,
    PngImagePlugin.PngImageFile,
    TiffImagePlugin.TiffImageFile,
    WebPImagePlugin.WebPImageFile,
)
_DAMAGE = (SyntaxError, EOFError, ValueError, TypeError, IndexError, KeyError, OverflowError, struct.error)
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations


class ImageFile:
    """An image whose header has been read. Its size is that of the upright picture."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.image = image = _opened(file)
        # TIFF's decoder turns the picture itself, and PNG's would decode it to look for the tag.
        has_tag = image.format != "TIFF" and (image.format != "PNG" or "exif" in image.info)
        self.is_sideways = has_tag and image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS
        self.width, self.height = image.size[::-1] if self.is_sideways else image.size
        if self.width > MAX_WIDTH or self.height > MAX_HEIGHT:
            raise InputError(
                f"is {self.width:,} × {self.height:,} pixels, and the limit is {MAX_WIDTH:,} × "
                f"{MAX_HEIGHT:,}; shrink it"
            )

    @property
    def xmp(self) -> bytes:
        packet = self.image.info.get("xmp", b"")
        return packet.encode() if isinstance(packet, str) else bytes(packet)

    @property
    def palette(self) -> list[int] | None:
        return self.image.getpalette() if self.image.mode == "P" else None

    def stored(self) -> NDArray[Any]:
        """The numbers in the file (H, W, bands): a palette's indices, and all 16 bits of a colour."""
        is_deep = any(";16" in _raw_mode(tile) for tile in self.image.tile)
        values = np.atleast_3d(_upright(self.image))
        if not is_deep or values.dtype != np.uint8:
            return values.astype(np.uint8) if values.dtype == bool else values
        if self.image.mode not in ("RGB", "RGBA") or "LA;" in _raw_mode(_opened(self.file).tile[0]):
            raise InputError("has 16-bit channels that are neither grey nor RGB; save it as one of those")
        # Pillow keeps only the high bytes. Told the other byte order, it keeps the low ones.
        again = _opened(self.file)
        again.tile = [_byte_swapped(tile) for tile in again.tile]
        return values.astype(np.uint16) << 8 | np.asarray(_upright(again))

    def colours(self, width: int) -> NDArray[Any]:
        """Grey or RGB, then alpha if any: (H, W, bands). It may be shrunk, to no less than `width`."""
        image = self.image
        if image.mode in ("I", "F") or any(";16" in _raw_mode(tile) for tile in image.tile):
            return self.stored()
        scale = min(width / self.width, 1)
        image.draft(None, (max(round(image.width * scale), 1), max(round(image.height * scale), 1)))
        upright = _upright(image)
        mode = ("L" if Image.getmodebase(image.mode) == "L" else "RGB") + "A" * image.has_transparency_data
        upright = upright if upright.mode == mode else upright.convert(mode)
        if (factor := upright.width // width) > 1:
            size = upright.width // factor, max(upright.height // factor, 1)
            upright = upright.resize(size, Image.Resampling.BOX)
        return np.atleast_3d(upright)


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile]:
    """Whatever goes wrong inside is an `InputError` that names the file."""
    with naming(path), path.open("rb") as file:
        try:
            yield ImageFile(file)
        except InputError:
            raise
        except (*_DAMAGE, OSError, MemoryError) as error:
            raise InputError(f"cannot be decoded ({error}); copy or save it again") from error


def _opened(file: BinaryIO) -> Any:
    """Not by `Image.open`, whose limit on pixels can be lifted only for the whole program."""
    file.seek(0)
    start = file.read(16)
    for kind in _FORMATS:
        accepts = Image.OPEN[str(kind.format)][1]
        if accepts and accepts(start):
            file.seek(0)
            return kind(file)
    raise InputError("is not a JPEG, PNG, TIFF or WebP image" if start else "is empty")


def _upright(image: Any) -> Any:
    if image.format == "TIFF":  # left to itself, it checks that limit again
        size = image.tag_v2[TiffImagePlugin.IMAGEWIDTH], image.tag_v2[TiffImagePlugin.IMAGELENGTH]
        image.im = Image.new(image.mode, size, None).im
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) else tile.args)


def _byte_swapped(tile: Any) -> Any:
    mode = _raw_mode(tile)
    other = mode[:-1] + ("L" if mode.endswith("B") else "B")
    return tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
