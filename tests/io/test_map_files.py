"""Panoramas, masks, depth and FITS as people save them."""

import gc
import gzip
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import healpy
import numpy as np
import pytest
from astropy.io import fits
from PIL import Image, PngImagePlugin

import spherize as sz
from spherize.io.classes import read_classes

RANDOM = np.random.default_rng(0)
COLOURS = np.rint(127 + 120 * sz.Equirect(32).unit_vectors()).astype(np.uint8)
PHOTO, CLEAN = Image.fromarray(COLOURS), COLOURS.transpose(2, 0, 1) / 255
SKY = RANDOM.normal(size=(3, 768)).astype(np.float32)


def png(path, width, height, depth, colour_type, rows):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows), 1)
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )
    return path


def gpano(as_elements=False, **tags):
    if as_elements:
        return "".join(
            f"<GPano:{key}Pixels>{value}</GPano:{key}Pixels>" for key, value in tags.items()
        ).encode()
    return (
        "<rdf:Description " + " ".join(f'GPano:{key}Pixels="{value}"' for key, value in tags.items()) + "/>"
    ).encode()


@pytest.mark.parametrize(
    ("name", "mode", "tolerance"),
    [
        ("a.png", "RGB", 0),
        ("a.PNG", "RGBA", 0),
        ("a.tif", "RGB", 0),
        ("a.tiff", "CMYK", 0),
        ("a.webp", "RGB", 0.08),
        ("a.JPEG", "RGB", 0.08),
        ("a.jpg", "CMYK", 0.08),
        ("a.png", "P", 0.25),
    ],
)
def test_a_photo_equals_its_clean_twin(tmp_path, name, mode, tolerance):
    PHOTO.convert(mode).save(tmp_path / name, quality=95)
    np.testing.assert_allclose(
        sz.read_map(tmp_path / name, kind="photo").values, CLEAN, atol=tolerance + 1e-6
    )


def test_a_transparent_pixel_is_missing_and_a_wrong_suffix_does_no_harm(tmp_path):
    alpha = np.where(np.arange(64) < 5, 0, 200).astype(np.uint8)
    Image.fromarray(np.dstack([COLOURS, np.tile(alpha, (32, 1))])).save(tmp_path / "a.jpg", "PNG")
    np.testing.assert_allclose(
        sz.read_map(tmp_path / "a.jpg").values, np.where(alpha, CLEAN, np.nan), atol=1e-6
    )


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
@pytest.mark.parametrize(
    ("orientation", "stored"), [(3, "ROTATE_180"), (6, "ROTATE_90"), (2, "FLIP_LEFT_RIGHT")]
)
def test_an_orientation_is_applied_once(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    PHOTO.transpose(Image.Transpose[stored]).save(tmp_path / f"a.{suffix}", exif=exif, quality=95)
    np.testing.assert_allclose(sz.read_map(tmp_path / f"a.{suffix}").values, CLEAN, atol=0.08)


def test_deep_files_keep_their_range(tmp_path):
    deep = RANDOM.integers(1, 65535, (8, 16, 3)).astype(np.uint16)
    colour = png(tmp_path / "colour.png", 16, 8, 16, 2, [row.astype(">u2").tobytes() for row in deep])
    np.testing.assert_allclose(sz.read_map(colour).values * 65535, deep.transpose(2, 0, 1), atol=0.01)
    for name, values in (
        ("grey.png", deep[..., 0]),
        ("grey.tif", deep[..., 0]),
        ("float.tif", deep[..., 0] * np.float32(-1e5)),
    ):
        Image.fromarray(values).save(tmp_path / name)
        np.testing.assert_array_equal(sz.read_map(tmp_path / name).values[0], values)
    np.testing.assert_allclose(
        sz.read_map(tmp_path / "grey.png", kind="photo").values[0] * 65535, deep[..., 0], atol=0.01
    )
    np.save(tmp_path / "last.npy", deep)
    np.testing.assert_array_equal(sz.read_map(tmp_path / "last.npy").values, deep.transpose(2, 0, 1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff"])
def test_pillows_limit_neither_applies_nor_changes(tmp_path, monkeypatch, suffix):
    PHOTO.resize((1024, 512), Image.Resampling.NEAREST).save(tmp_path / f"a.{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    np.testing.assert_allclose(
        sz.read_map(tmp_path / f"a.{suffix}", sz.Equirect(32)).values, CLEAN, atol=0.03
    )
    assert Image.MAX_IMAGE_PIXELS == 100


@pytest.mark.parametrize("as_elements", [False, True])
@pytest.mark.parametrize("scale", [1, 10], ids=["as made", "resized since"])
def test_a_partial_panorama_is_placed(tmp_path, as_elements, scale):
    sizes = {
        "FullPanoWidth": 64,
        "FullPanoHeight": 32,
        "CroppedAreaImageWidth": 40,
        "CroppedAreaImageHeight": 20,
    }
    tags = {
        key: scale * value for key, value in (sizes | {"CroppedAreaLeft": 30, "CroppedAreaTop": 4}).items()
    }
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", gpano(as_elements, **tags).decode())
    columns, expected = np.arange(30, 70) % 64, np.full_like(CLEAN, np.nan)
    expected[:, 4:24, columns] = CLEAN[:, 4:24, columns]
    for name in ("a.png", "a.jpg"):
        Image.fromarray(COLOURS[4:24, columns]).save(
            tmp_path / name, pnginfo=text, xmp=gpano(as_elements, **tags), quality=95
        )
        np.testing.assert_allclose(sz.read_map(tmp_path / name).values, expected, atol=0.08)


def test_another_shape_needs_its_coverage(tmp_path):
    Image.fromarray(COLOURS[8:24]).save(tmp_path / "a.png")
    with pytest.raises(sz.InputError, match=r"a\.png.*not 2:1.*--coverage"):
        sz.read_map(tmp_path / "a.png")
    values = sz.read_map(tmp_path / "a.png", coverage="360x90").values
    np.testing.assert_allclose(values[:, 8:24], CLEAN[:, 8:24], atol=1e-6)
    assert np.isnan(values[:, :8]).all()


def test_missing_depth_is_never_blended(tmp_path):
    depth = np.full((32, 64), 3000, np.uint16)
    depth[::3, ::5], depth[1::7, 1::2] = 0, 65535
    Image.fromarray(depth).save(tmp_path / "a.png")
    np.testing.assert_allclose(sz.read_map(tmp_path / "a.png", sz.Healpix(2)).values, 3000, rtol=1e-6)


@pytest.mark.parametrize("nest", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"fits_IDL": False}, {"dtype": np.float64}, {"partial": True}], ids=str
)
@pytest.mark.parametrize("name", ["a.fits", "a.FITS.gz"])
def test_a_sky_equals_healpys_reading(tmp_path, nest, options, name):
    sky = np.tile(SKY, 16)
    sky[:, 100:300] = healpy.UNSEEN
    healpy.write_map(
        tmp_path / "plain.fits", sky if nest else healpy.reorder(sky, n2r=True), nest=nest, **options
    )
    content = (tmp_path / "plain.fits").read_bytes()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    expected = healpy.read_map(tmp_path / "plain.fits", None, nest=True)
    np.testing.assert_array_equal(
        sz.read_map(tmp_path / name).values, np.where(expected < -1e30, np.nan, expected)
    )


def test_real_skies_equal_healpys_reading(real_data):
    for path in (real_data / "wmap").glob("*.fits"):
        expected = np.atleast_2d(healpy.read_map(path, None, nest=True))
        np.testing.assert_array_equal(
            sz.read_map(path).values, np.where(expected < -1e30, np.nan, expected)
        )


def test_a_sky_is_written_as_it_came(tmp_path, spherize):
    sky = np.where(np.arange(768) < 40, healpy.UNSEEN, SKY[0]).astype(np.float64)
    healpy.write_map(tmp_path / "a.fits", sky, coord="G", column_names=["T"], column_units=["K"])
    assert (
        spherize("resample", tmp_path / "a.fits", "--out", tmp_path / "b.fits.gz", "--grid", "healpix:2")[0]
        == 0
    )
    values, header = healpy.read_map(tmp_path / "b.fits.gz", h=True)
    np.testing.assert_allclose(values, healpy.ud_grade(sky, 4))
    assert {"ORDERING": "RING", "COORDSYS": "G", "TTYPE1": "T", "TUNIT1": "K"}.items() <= dict(
        header
    ).items()


@pytest.mark.parametrize(
    ("cards", "cause"),
    [
        ({"ORDERING": None}, "no ORDERING"),
        ({"ORDERING": "NUNIQ"}, "multi-order"),
        ({"NSIDE": 6}, "power of two"),
        ({"NSIDE": 16}, "has 768 pixels"),
        ({"NSIDE": 2**14}, "the limit is 8192"),
    ],
)
def test_an_unclear_sky_is_refused(tmp_path, cards, cause):
    healpy.write_map(tmp_path / "a.fits", SKY[0], nest=True)
    for key, value in cards.items():
        fits.setval(tmp_path / "a.fits", key, value=value or "", ext=1)
    with pytest.raises(sz.InputError, match=rf"a\.fits.*{cause}"):
        sz.read_map(tmp_path / "a.fits")


def test_nest_is_nested(tmp_path):
    healpy.write_map(tmp_path / "a.fits", SKY[0], nest=True)
    fits.setval(tmp_path / "a.fits", "ORDERING", value="NEST", ext=1)
    np.testing.assert_array_equal(sz.read_map(tmp_path / "a.fits").values[0], SKY[0])


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    with pytest.raises(sz.InputError, match="100,000 × 50,000 pixels, and the limit"):
        sz.read_map(png(tmp_path / "a.png", 100_000, 50_000, 8, 2, []))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["png", "jpg", "tiff", "webp", "fits", "fits.gz", "npy"])
def test_damage_gives_a_map_or_an_input_error(tmp_path, suffix):
    path, random = tmp_path / f"a.{suffix}", np.random.default_rng(1)
    sz.write_map(
        path,
        sz.Map(SKY, sz.Healpix(3))
        if "fits" in suffix
        else sz.Map(CLEAN, sz.Equirect(32), "photo", "uint8"),
    )
    whole, refused = path.read_bytes(), 0
    for trial in range(80):
        content = bytearray(whole[: random.integers(len(whole))] if trial % 4 == 0 else whole)
        for place in random.integers(0, 4500 if suffix == "fits" else 200, 3 * bool(trial % 4)):
            content[place % len(content)] = random.integers(256)
        path.write_bytes(content)
        try:
            found = sz.read_map(path)
            assert found.values.shape[1:] == found.grid.shape
        except sz.InputError:
            refused += 1
    assert refused >= 15


@pytest.mark.parametrize("kind", ["palette", "grey", "colour", "depth"])
def test_the_command_keeps_labels_and_depth(tmp_path, spherize, kind):
    labels = np.where(COLOURS[..., 0] > 127, 3, 7).astype(np.uint8)
    image = Image.fromarray(
        {"colour": np.dstack([labels, 0 * labels, labels]), "depth": labels * np.uint16(9000)}.get(
            kind, labels
        )
    )
    if kind == "palette":
        image.putpalette(list(RANDOM.bytes(768)))
    image.save(tmp_path / "a.png")
    assert (
        spherize(
            "resample",
            tmp_path / "a.png",
            "--out",
            tmp_path / "b.png",
            "--grid",
            "cubemap:8",
            "--rotate",
            0,
            30,
            0,
        )[0]
        == 0
    )
    assert (
        spherize(
            "resample",
            tmp_path / "b.png",
            "--from",
            "cubemap:8",
            "--out",
            tmp_path / "c.png",
            "--grid",
            "equirect:8",
        )[0]
        == 0
    )
    result = Image.open(tmp_path / "c.png")
    assert (result.mode, result.size, result.getpalette()) == (image.mode, (16, 8), image.getpalette())
    found, given = np.unique(result), np.unique(image)
    assert list(found[[0, -1]]) == list(given[[0, -1]]) if kind == "depth" else list(found) == list(given)


@pytest.mark.parametrize(
    "text",
    [
        "wall #ff0000\nlow table #00ff80\n",
        "\ufeff# classes\r\n\r\n#FF0000 wall\r\n#00FF80  low table  # in front of sofas\r\n",
        "255 0 0\twall\n0 255 128\tlow table",
        "name,r,g,b\nwall,255,0,0\nlow table,0,255,128\n",
        "1: low table (0, 255, 128)\n0: wall (255, 0, 0)\n",
        "0 wall 255 0 0\n1 low table 0 255 128\n",
        "0 255 0 0 wall\n1 0 255 128 low table\n",
        'wall;"255,0,0"\n"low table";"0,255,128"\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_classes_as_people_type_them(tmp_path, text, encoding):
    (tmp_path / "classes.txt").write_bytes(
        (text if encoding == "utf-8" else text.lstrip("\ufeff")).encode(encoding)
    )
    assert read_classes(tmp_path / "classes.txt") == (["wall", "low table"], {0xFF0000: 0, 0x00FF80: 1})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"a\nb\na", "line 3 repeats"),
        (b"a", "fewer than two"),
        (b"a 1 2 300\nb", "line 1"),
        (b"caf\xe9\nb", "UTF-8"),
    ],
)
def test_unclear_classes_are_refused(tmp_path, text, cause):
    (tmp_path / "classes.txt").write_bytes(text)
    with pytest.raises(sz.InputError, match=cause):
        read_classes(tmp_path / "classes.txt")


def test_arrays_are_read_on_threads_while_the_collector_switches_between_them(tmp_path):
    """Python 3.11 raises a `SystemError` if a thread parses while another one's parser is paused."""
    np.save(path := tmp_path / "map.npy", np.full((1, 4, 8), 3, np.float32))

    def read(depth):
        return read(depth - 1) if depth else float(sz.read_map(path).values.mean())

    threshold = gc.get_threshold()
    gc.callbacks.append(lambda *event: time.sleep(0))
    gc.set_threshold(5, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(read, list(range(8)) * 20)) == {3}
    finally:
        gc.callbacks.pop()
        gc.set_threshold(*threshold)
