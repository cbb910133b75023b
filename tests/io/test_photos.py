"""Cylindrical, tilted and stereo photos, and what a grey image is taken for."""

import numpy as np
import pytest
from PIL import Image

import spherize as sz
from spherize.inference.tasks.dense import like_source
from spherize.io.maps.map import Options
from spherize.io.maps.map_file import read_as

RANDOM = np.random.default_rng(0)


def save(path, pixels, **tags):
    xmp = "<rdf:Description " + " ".join(f'GPano:{key}="{value}"' for key, value in tags.items()) + "/>"
    Image.fromarray(pixels).save(path, "WEBP", lossless=True, xmp=xmp.encode())
    return path


def area(across, down, left, top, full=360):
    return {
        "CroppedAreaImageWidthPixels": across,
        "CroppedAreaImageHeightPixels": down,
        "FullPanoWidthPixels": full,
        "FullPanoHeightPixels": full // 2,
        "CroppedAreaLeftPixels": left,
        "CroppedAreaTopPixels": top,
    }


def shades(heights):
    return np.rint(127.5 + 127.5 * heights).astype(np.uint8)


def seen_heights(height, pitch, roll):
    """Each pixel's z in the world, by GPano's Rx(pitch) Ry(roll) with x right, y ahead and z up."""
    latitude = np.pi * (0.5 - (np.arange(height)[:, None] + 0.5) / height)
    heading = np.pi * ((np.arange(2 * height) + 0.5) / height - 1)
    x, y, z = np.cos(latitude) * np.sin(heading), np.cos(latitude) * np.cos(heading), np.sin(latitude)
    pitch, roll = np.radians([pitch, roll])
    return np.sin(pitch) * y + np.cos(pitch) * (np.cos(roll) * z - np.sin(roll) * x)


@pytest.mark.parametrize(("top", "north", "south"), [(-40, 35, -35), (-70, 51, -10), (10, -10, -58)])
@pytest.mark.parametrize("scale", [1, 7], ids=["as made", "resized since"])
def test_a_cylinder_lies_at_its_latitudes(tmp_path, top, north, south, scale):
    heights = np.sin(np.arctan(-(top + np.arange(80) + 0.5) * 2 * np.pi / 360))[:, None].repeat(200, 1)
    tags = area(*(scale * pixels for pixels in (200, 80, 80, top, 360)))
    photo = sz.read_map(
        save(tmp_path / "a.webp", shades(heights), ProjectionType="cylindrical", **tags), kind="photo"
    )
    expected = np.full((180, 360), np.nan)
    rows = slice(90 - north, 90 - south)
    expected[rows, 80:280] = photo.grid.unit_vectors()[rows, 80:280, 2]
    np.testing.assert_allclose(2 * photo.values[0] - 1, expected, atol=0.01)
    back = like_source(sz.Map(photo.grid.unit_vectors()[None, ..., 2], photo.grid), photo)
    np.testing.assert_allclose(back.values[0], heights, atol=1e-3)


@pytest.mark.parametrize(("pitch", "roll"), [(0, 180), (30, 0), (0, 25), (-50, 110.5)])
def test_a_tilted_photo_is_levelled_with_its_mask_and_depth(tmp_path, pitch, roll):
    heights, level = seen_heights(32, pitch, roll), seen_heights(32, 0, 0)
    pose = {"PosePitchDegrees": pitch, "PoseRollDegrees": roll, "PoseHeadingDegrees": 77}
    path = save(tmp_path / "a.webp", shades(heights), **pose)
    photo = sz.read_map(path, kind="photo")
    np.testing.assert_allclose(2 * photo.values[0] - 1, level, atol=0.02)

    Image.fromarray((heights > 0).astype(np.uint8)).save(tmp_path / "mask.png")
    mask, is_clear = read_as(tmp_path / "mask.png", "labels", Options(), path), np.abs(level) > 0.1
    np.testing.assert_array_equal(mask.values[0][is_clear], level[is_clear] > 0)
    Image.fromarray((heights + 2).astype(np.float32)).save(tmp_path / "depth.tif")
    np.save(tmp_path / "depth.npy", heights + 2)
    for name in ("depth.tif", "depth.npy"):
        depth = read_as(tmp_path / name, "values", Options(), path)
        np.testing.assert_allclose(depth.values[0], level + 2, atol=0.02)
    np.testing.assert_allclose(like_source(depth, photo).values[0], heights + 2, atol=0.02)


def test_an_array_of_depth_lies_where_its_partial_photo_does(tmp_path):
    path = save(tmp_path / "a.webp", np.zeros((20, 200), np.uint8), **area(200, 20, 10, 30))
    np.save(tmp_path / "a.npy", np.pad(np.ones((19, 200), np.uint16), ((0, 1), (0, 0))))
    expected = np.full((180, 360), np.nan)
    expected[30:49, 10:210] = 1
    np.testing.assert_array_equal(
        read_as(tmp_path / "a.npy", "values", Options(), path).values[0], expected
    )


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"ProjectionType": "cylindrical"}, "cylinder.*--coverage"),
        ({"ProjectionType": "fisheye"}, "fisheye"),
        ({"PoseRollDegrees": "nan"}, "PoseRollDegrees"),
        (area(64, 32, 0, -16), "CroppedAreaTopPixels"),
    ],
)
def test_metadata_that_places_nothing_is_refused(tmp_path, tags, cause):
    with pytest.raises(sz.InputError, match=rf"a\.webp.*{cause}"):
        sz.read_map(save(tmp_path / "a.webp", np.zeros((32, 64), np.uint8), **tags))


@pytest.mark.parametrize("tags", [{}, area(64, 32, 0, 0, 64)], ids=["bare", "tagged"])
@pytest.mark.parametrize("coverage", [None, "360x180"])
@pytest.mark.parametrize(("axis", "name"), [(0, "top-bottom"), (1, "side-by-side")])
def test_stereo_is_named(tmp_path, tags, coverage, axis, name):
    eye = shades(seen_heights(32, 40, 20))
    path = save(tmp_path / "a.webp", np.concatenate([eye, np.roll(eye, 1, 1)], axis), **tags)
    with pytest.raises(sz.InputError, match=f"{name} stereo; crop") as refusal:
        sz.read_map(path, coverage=coverage)
    assert "--coverage" not in str(refusal.value)


def test_a_square_photo_may_still_state_its_coverage(tmp_path):
    pixels = shades(seen_heights(32, 40, 20))[:, ::2]
    with pytest.raises(sz.InputError, match=r"stereo.*--coverage"):
        sz.read_map(path := save(tmp_path / "a.webp", pixels))
    np.testing.assert_allclose(
        sz.read_map(path, kind="photo", coverage="360x180").values[0] * 255, pixels, 1e-6
    )


@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_dark_photo_is_never_taken_for_labels(tmp_path, noise, mode):
    pixels = 20 + 10 * seen_heights(128, 20, 0) + RANDOM.normal(0, noise, (128, 256))
    Image.fromarray(pixels.astype(np.uint8)).convert(mode).save(tmp_path / "a.png")
    if noise and mode == "RGB":
        assert sz.read_map(tmp_path / "a.png").kind == "photo"
    else:
        with pytest.raises(sz.InputError, match="--kind photo"):
            sz.read_map(tmp_path / "a.png")


def test_a_mask_of_many_classes_is_still_labels(tmp_path):
    labels = RANDOM.integers(0, 40, (8, 16), np.uint8).repeat(8, 0).repeat(8, 1)
    Image.fromarray(labels).save(tmp_path / "a.png")
    np.testing.assert_array_equal(sz.read_map(tmp_path / "a.png").values[0], labels)
