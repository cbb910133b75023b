"""TIFF in every layout, and images of other depths than 8 bits."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import spherize as sz

RANDOM = np.random.default_rng(0)
GRID = sz.Equirect(16)
LAYOUTS = [
    {"byteorder": ">", "compression": "zlib", "predictor": True},
    {"compression": "lzw", "tile": (16, 16)},
    {"compression": "zstd", "bigtiff": True, "rowsperstrip": 3},
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout["compression"])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
def test_a_tiff_equals_its_array(tmp_path, layout, dtype):
    for bands in (1, 2, 3, 4, 7):
        values = RANDOM.uniform(1 if dtype[0] == "u" else -100, 120, (bands, 16, 32)).astype(dtype)
        last, grey = values.transpose(1, 2, 0), {"photometric": "minisblack"}
        forms = [(values, grey), (last, grey)]
        if bands > 1:
            forms += [
                (values, grey | {"planarconfig": "separate"}),
                (last, grey | {"planarconfig": "contig"}),
            ]
        for array, form in forms:
            tifffile.imwrite(tmp_path / "a.tif", array, **form, **layout)
            np.testing.assert_array_equal(sz.read_map(tmp_path / "a.tif", kind="values").values, values)


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("f4", "-9999"), ("f4", "-3.4028234663852886e+38"), ("f4", "0.1"), ("i2", "-32768")],
)
def test_a_tiffs_own_mark_is_missing_and_zero_is_not(tmp_path, dtype, nodata):
    values = RANDOM.integers(0, 5, (16, 32)).astype(dtype)
    values[:4] = float(nodata)
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(42113, "s", 0, nodata, True)])
    expected = np.where(np.arange(16)[:, None] < 4, np.nan, values)
    np.testing.assert_array_equal(sz.read_map(tmp_path / "a.tif").values[0], expected)


def test_a_tiffs_mask_applies_and_its_overview_does_not(tmp_path):
    values, there = RANDOM.normal(size=(16, 32)), RANDOM.random((16, 32)) > 0.3
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(values, metadata=None)
        file.write(there, photometric="mask", subfiletype=4, metadata=None)
        file.write(values[::2, ::2], subfiletype=1, metadata=None)
    np.testing.assert_array_equal(
        sz.read_map(tmp_path / "a.tif").values[0], np.where(there, values, np.nan)
    )


@pytest.mark.parametrize("kind", [None, "photo"])
def test_float_colours_are_read_and_written(tmp_path, kind):
    values = RANDOM.uniform(0, 15, (16, 32, 3)).astype(np.float32)
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb")
    hdr = sz.read_map(tmp_path / "a.tif", kind=kind)
    np.testing.assert_array_equal(hdr.values, values.transpose(2, 0, 1))
    sz.write_map(tmp_path / "b.tif", hdr)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.tif"), values)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("1", {"compression": "group4"}),
        ("P", {}),
        ("LA", {}),
        ("YCbCr", {}),
        ("RGB", {"compression": "jpeg"}),
    ],
)
def test_a_tiff_photo_has_the_colours_that_were_saved(tmp_path, mode, options):
    image = Image.fromarray(np.rint(127 + 120 * GRID.unit_vectors()).astype(np.uint8)).convert(mode)
    image.save(tmp_path / "a.tif", **options)
    values = sz.read_map(tmp_path / "a.tif", kind="photo").values.transpose(1, 2, 0)
    expected = np.asarray(image.convert("RGB")) / 255
    np.testing.assert_allclose(
        np.broadcast_to(values, expected.shape), expected, atol=0.06 * bool(options) + 1e-6
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_pillow_turns_a_png(tmp_path, orientation):
    values = RANDOM.integers(0, 255, (32, 16) if orientation > 4 else (16, 32), np.uint8)
    tifffile.imwrite(
        tmp_path / "a.tif", values.astype("f8") + 1, extratags=[(274, "H", 1, orientation, True)]
    )
    (image := Image.fromarray(values)).getexif()[274] = orientation
    np.testing.assert_array_equal(
        sz.read_map(tmp_path / "a.tif").values[0] - 1, ImageOps.exif_transpose(image)
    )


@pytest.mark.parametrize(("suffix", "read"), [("png", imagecodecs.imread), ("tif", tifffile.imread)])
@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_16_bit_photos_are_written_whole(tmp_path, suffix, read, bands):
    deep = RANDOM.integers(1, 65535, (16, 32, bands), np.uint16)
    if bands % 2 == 0:
        deep[..., -1], deep[0] = 65535, 0
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep))
    sz.write_map(tmp_path / f"b.{suffix}", sz.read_map(tmp_path / "a.png", kind="photo"))
    np.testing.assert_array_equal(np.atleast_3d(read(tmp_path / f"b.{suffix}")), deep)


@pytest.mark.parametrize("bits", [2, 4])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_shallow_mask_has_its_indices(tmp_path, bits, suffix):
    labels = RANDOM.integers(0, 2**bits, (2, 4), np.uint8).repeat(8, 0).repeat(8, 1)
    rows = np.packbits(np.unpackbits(labels[..., None], axis=2)[..., -bits:].reshape(16, -1), axis=1)
    path = tmp_path / f"a.{suffix}"
    if suffix == "png":
        pixels = zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes())
        chunks = b"IHDR" + struct.pack(">II5B", 32, 16, bits, 0, 0, 0, 0), b"IDAT" + pixels, b"IEND"
        body = b"".join((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)
        path.write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    else:
        tifffile.imwrite(path, rows, metadata=None, extratags=[])
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages[0].tags["BitsPerSample"].overwrite(bits)
            file.pages[0].tags["ImageWidth"].overwrite(32)
    for kind in (None, "labels"):
        np.testing.assert_array_equal(sz.read_map(path, kind=kind).values[0], labels)
    np.testing.assert_allclose(sz.read_map(path, kind="photo").values[0], labels / (2**bits - 1), atol=1e-6)


def test_a_tiff_mask_keeps_its_palette(tmp_path):
    labels, table = RANDOM.integers(0, 9, (16, 32), np.uint8), RANDOM.integers(0, 256, (256, 3), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", labels, colormap=257 * table.T)
    mask = sz.read_map(tmp_path / "a.tif", kind="labels")
    np.testing.assert_array_equal(mask.values[0], labels)
    assert mask.palette == table.ravel().tolist()


def test_zeros_that_are_written_are_read_again(tmp_path):
    values = RANDOM.poisson(0.5, (1, 16, 32)).astype(np.uint16)
    np.save(tmp_path / "a.npy", values)
    sz.write_map(tmp_path / "a.tif", counts := sz.read_map(tmp_path / "a.npy"))
    np.testing.assert_array_equal(sz.read_map(tmp_path / "a.tif").values, values)
    with pytest.raises(sz.InputError, match=r"cannot keep.*\.tiff"):
        sz.write_map(tmp_path / "a.png", counts)


def test_a_tiff_that_is_cut_short_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RANDOM.random((16, 32)), compression="zlib", rowsperstrip=4)
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:-100])
    with pytest.raises(sz.InputError, match="ends before its pixels"):
        sz.read_map(tmp_path / "a.tif")
