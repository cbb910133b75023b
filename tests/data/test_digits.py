import gzip
import json
import struct

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import spherize as sz
from spherize.data.digits import draw_digits
from spherize.data.layouts import open_dataset
from spherize.transforms.augmentation import rotations


def idx(values):
    return (
        struct.pack(f">4B{values.ndim}I", 0, 0, 8, values.ndim, *values.shape)
        + values.astype("u1").tobytes()
    )


def strokes(labels):
    """Class 0 is a bar across, and class 1 a bar down."""
    images = np.random.default_rng(0).integers(0, 60, (len(labels), 28, 28), np.uint8)
    images[labels == 0, 12:16], images[labels == 1, :, 12:16] = 255, 255
    return images


@pytest.fixture
def mnist(tmp_path):
    folder = tmp_path / "mnist"
    folder.mkdir()
    labels = np.arange(200) % 2
    (folder / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(strokes(labels))))
    (folder / "train-labels-idx1-ubyte.gz").write_bytes(idx(labels))
    (folder / "t10k-images.idx3-ubyte").write_bytes(idx(strokes(labels[:21])))
    (folder / "t10k-labels-idx1-ubyte").write_bytes(idx(labels[:21]))
    return folder


def test_digits_are_a_data_set_too(mnist):
    digits = sz.data.FolderDataset(mnist, "test")
    assert (len(digits), digits.grid, digits.classes) == (21, sz.Healpix(4), ["0", "1"])
    assert (digits[3][0].shape, float(digits[3][0].max()) > 0.5, digits[3][1]) == ((1, 3072), True, 1)


@pytest.mark.parametrize("grid", [sz.Healpix(4), sz.Equirect(33)], ids=str)
def test_a_digit_is_drawn_stereographically(grid):
    image = np.random.default_rng(0).integers(0, 256, (28, 28), np.uint8)
    for pose in (np.eye(3), *rotations("so3", 2, np.random.default_rng(0))):
        x, y, z = np.moveaxis(grid.unit_vectors() @ pose, -1, 0)
        radius, bearing = np.tan(np.arccos(-x) / 2) / np.tan(np.radians(37)), np.arctan2(z, -y)
        places = 13.5 + 14 * radius * np.stack([-np.sin(bearing), np.cos(bearing)])
        expected = map_coordinates(image / 255, places, order=1, mode="grid-constant")
        np.testing.assert_allclose(draw_digits(image[None], pose[None], grid)[0, 0], expected, atol=1e-5)


def test_a_digit_reads_the_right_way_on_an_equirect_map():
    top_left = np.zeros((1, 28, 28), np.uint8)
    top_left[0, 4:10, 4:10] = 255
    drawn = draw_digits(top_left, np.eye(3)[None], sz.Equirect(32))[0, 0]
    assert drawn[:16, 16:32].sum() == pytest.approx(drawn.sum())


@pytest.mark.parametrize("options", [[], ["--method", "swhdc"]])
def test_training_on_either_grid(mnist, tmp_path, spherize, options):
    run = tmp_path / "run"
    assert spherize("train", mnist, "--out", run, "--epochs", 5, *options)[0] == 0
    test = json.loads((run / "metrics.json").read_text())["test"]
    assert (test["count"], test["accuracy"]) == (21, 1)
    assert [p["label"] for p in sz.load(run).predict(strokes(np.array([1, 0])))] == ["1", "0"]


def test_rotated_digits_score_the_same_again(mnist, tmp_path, spherize):
    run = tmp_path / "run"
    spherize("train", mnist, "--out", run, "--epochs", 1, "--recipe", "stm-mnist-rotated")
    again = json.loads(spherize("evaluate", run, mnist, "--json")[1])
    assert again["loss"] == pytest.approx(json.loads((run / "metrics.json").read_text())["test"]["loss"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "lacks t10k-labels"),
        (b"<html>", "not an idx file"),
        (idx(np.ones(21))[:-1], "holds 20"),
        (idx(np.ones(5)), "5 labels for 21"),
        (gzip.compress(idx(np.ones(21)))[:-9], "damaged"),
    ],
)
def test_broken_files_are_named(mnist, content, message):
    path = mnist / "t10k-labels-idx1-ubyte"
    path.unlink()
    if content:
        path.write_bytes(content)
    with pytest.raises(sz.InputError, match=message):
        open_dataset(mnist)
