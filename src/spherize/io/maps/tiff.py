"""TIFF of any layout, type and number of bands. Pages of one size are bands too."""

import math
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from spherize.errors import InputError
from spherize.io.maps.image_file import ImageFile, shrunk
from spherize.io.maps.map import SOFTWARE
from spherize.memory import require

_NODATA = 42113  # GDAL's tag, as text
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)


class TiffFile(ImageFile):
    def __init__(self, file: BinaryIO) -> None:
        tiff = tifffile.TiffFile(file)
        series: list[Any] = list(tiff.series)
        first = max(series, key=lambda part: part.keyframe.imagelength * part.keyframe.imagewidth)
        self.page = page = first.keyframe
        twins = [part for part in series if _size(part) == _size(first)]
        self.parts = [part for part in twins if not part.keyframe.is_mask] or twins
        self.masks = [part for part in twins if part not in self.parts]
        super().__init__(*_size(first), page.tags.valueof("Orientation"))
        if first.dtype.kind not in "fiub" or not first.size:
            raise InputError(f"holds {first.dtype} {first.shape}, and a map is real numbers; save those")
        for piece in (piece for part in twins for piece in part.pages):
            if (
                max(map(sum, zip(piece.dataoffsets, piece.databytecounts, strict=True)))
                > tiff.filehandle.size
            ):
                raise EOFError("it ends before its pixels do")

        self.format = "JPEG" if page.compression in _JPEG else "TIFF"
        self.bits = int(np.max(page.bitspersample))
        packet = page.tags.valueof("XMP", b"")
        self.xmp = packet.encode() if isinstance(packet, str) else bytes(packet)
        self.has_other_colours = page.photometric not in (*_GREY, PHOTOMETRIC.RGB)

        self.bands = sum(part.size for part in self.parts) // (self.height * self.width)
        self.has_alpha = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHA
        counts = (4,) if page.photometric == PHOTOMETRIC.SEPARATED else (1, 3)
        self.is_picture = self.bands - self.has_alpha in counts

    @property
    def palette(self) -> list[int] | None:
        if self.page.photometric != PHOTOMETRIC.PALETTE:
            return None
        table = self.page.colormap.T  # of 16 bits, though some writers put 8 there
        return (table >> 8 if table.max() > 255 else table).ravel().tolist()

    def stored(self) -> NDArray[Any]:
        samples = self.height * self.width * self.bands + math.prod(self.page.chunks)  # and one tile
        size = samples * (self.parts[0].dtype.itemsize + 4)
        require(size, f"reading its {self.bands:,} band(s)", "shrink it, or save fewer bands")
        parts = [self._bands(part) for part in self.parts]
        values = np.concatenate(parts, axis=2) if parts[1:] else parts[0]
        if _NODATA in self.page.tags:
            nodata = float(self.page.tags.valueof(_NODATA).replace(",", "."))
            with np.errstate(over="ignore"):  # the lowest float32 is often spelled with too few digits
                values = np.ma.array(values, mask=values == nodata)
        for part in self.masks:
            values = np.ma.masked_where(np.broadcast_to(self._bands(part) == 0, values.shape), values)
        return values

    def _bands(self, part: Any) -> NDArray[Any]:
        values = np.moveaxis(part.asarray(), _axes(part), (0, 1)).reshape(*_size(part), -1)
        return self.upright(values.astype(np.uint8) if values.dtype == bool else values)

    def colours(self, width: int) -> NDArray[Any]:
        stored, space = self.stored(), self.page.photometric
        if stored.dtype.kind == "i":
            raise InputError(
                "holds signed integers, which are no colours; save it with 8 or 16 unsigned bits"
            )
        count = self.bands - self.has_alpha
        if not self.is_picture:
            if space != PHOTOMETRIC.RGB or self.bands != self.page.samplesperpixel:
                raise InputError(
                    f"has {self.bands} bands or pages, and a photo is grey or RGB; save it as one"
                )
            count = 3
        samples = np.ma.getdata(stored)
        if palette := self.palette:
            pixels = np.array(palette, np.uint8).reshape(-1, 3)[samples[..., 0]]
        else:
            pixels = self._full_range(samples[..., :count])
        white = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
        pixels = self._grey_or_rgb(pixels, white)
        if self.has_alpha or np.ma.is_masked(stored):
            alpha = self._full_range(samples[..., -1:]) if self.has_alpha else white
            if EXTRASAMPLE.ASSOCALPHA in self.page.extrasamples:
                straight = pixels / np.where(alpha == 0, white, alpha) * white
                pixels = straight if white == 1 else straight.clip(0, white).round().astype(pixels.dtype)
            absent = np.ma.getmaskarray(stored)[..., :count].all(axis=2, keepdims=True)
            pixels = np.concatenate([pixels, np.where(absent, 0, alpha).astype(pixels.dtype)], axis=2)
        if pixels.dtype != np.uint8:
            return pixels
        return shrunk(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), width)

    def _full_range(self, samples: NDArray[Any]) -> NDArray[Any]:
        """In 8 or 16 bits, or as floats up to 1."""
        if samples.dtype.kind == "f" or self.bits in (8, 16):
            return samples
        shares = samples / (2.0**self.bits - 1)
        return (
            shares
            if self.bits > 16
            else np.rint(shares * np.iinfo(samples.dtype).max).astype(samples.dtype)
        )

    def _grey_or_rgb(self, pixels: NDArray[Any], white: int) -> NDArray[Any]:
        space = self.page.photometric
        if space == PHOTOMETRIC.MINISWHITE:
            return white - pixels
        if space == PHOTOMETRIC.SEPARATED:
            light = (white - pixels[..., :3]) * (1 - pixels[..., 3:].astype(np.float32) / white)
            return light if white == 1 else light.round().astype(pixels.dtype)
        if not self.has_other_colours or (space == PHOTOMETRIC.YCBCR and self.format == "JPEG"):
            return pixels  # JPEG's decoder gives RGB
        mode = {PHOTOMETRIC.YCBCR: "YCbCr", PHOTOMETRIC.CIELAB: "LAB"}.get(space)
        if mode is None or pixels.dtype != np.uint8:
            raise InputError(f"has {self.bits}-bit colours in the space {space.name}; save it as RGB")
        return np.asarray(Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes()).convert("RGB"))


def _axes(part: Any) -> tuple[int, int]:
    """The rows' and the columns'. An array (H, W, bands) saved without a layout has a page a row."""
    if part.axes == "QYX" and part.shape[2] < part.shape[0] < part.shape[1]:
        return 0, 1
    return part.axes.index("Y"), part.axes.index("X")


def _size(part: Any) -> tuple[int, int]:
    rows, columns = _axes(part)
    return part.shape[rows], part.shape[columns]


def write_tiff(file: BinaryIO, pixels: NDArray[Any], has_alpha: bool, nodata: float | None) -> None:
    """`pixels` is (H, W, bands). With `nodata`, no other value is taken for missing when it is read."""
    bands = pixels.shape[2]
    tifffile.imwrite(
        file,
        pixels[..., 0] if bands == 1 else pixels,
        photometric="rgb" if bands - has_alpha == 3 else "minisblack",
        planarconfig=None if bands == 1 else "contig",
        extrasamples=["unassalpha"] if has_alpha else None,
        software=SOFTWARE,
        metadata=None,
        extratags=[] if nodata is None else [(_NODATA, "s", 0, str(nodata), True)],
    )
