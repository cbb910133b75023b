"""What a model is given for a file, and for the array in it."""

import json

import healpy
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import spherize as sz
from spherize.data.inputs import Inputs
from spherize.inference.building import build_model
from spherize.recipes.schema import Recipe

RANDOM = np.random.default_rng(0)
PHOTO = RANDOM.integers(0, 256, (16, 32, 3), np.uint8)
SMALL = (
    "--epochs",
    1,
    "--model",
    "stm_unet",
    "--set",
    "model_options.width=4",
    "--set",
    "pretrained=false",
)


def given(item, **keys):
    return Inputs(Recipe(**keys).reading(), False).read(item)[0]


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "f4"])
def test_counts_are_the_same_input_in_any_form(tmp_path, dtype):
    counts = RANDOM.poisson(0.5, (16, 32)).astype(dtype)
    np.save(tmp_path / "a.npy", counts)
    tifffile.imwrite(tmp_path / "a.tif", counts)
    maps = sz.read_map(tmp_path / "a.npy"), sz.Map(counts[None], sz.Equirect(16))
    for item in (counts, tmp_path / "a.npy", tmp_path / "a.tif", *maps):
        values = given(item, channels="fields:1", grid="equirect:8")
        np.testing.assert_allclose(values[0], counts.reshape(8, 2, 16, 2).mean((1, 3)), rtol=1e-6)


def test_unseen_and_masked_pixels_are_missing():
    sky = np.where(np.arange(192) % 5, 2, healpy.UNSEEN)
    masked = np.ma.array(np.where(sky == 2, 2, 9), mask=sky != 2)
    for item in (sky, torch.from_numpy(sky), masked, sz.Map(sky[None], sz.Healpix(2))):
        np.testing.assert_allclose(given(item, channels="fields:1", grid="healpix:1"), 2)


@pytest.mark.parametrize("height", [94, 96])
def test_a_models_channels_settle_a_shape(height):
    values = given(np.ones((height, 192)), channels="fields:1", grid="equirect:8")
    np.testing.assert_allclose(values, np.ones((1, 8, 16)), rtol=1e-6)


def test_a_photo_out_of_range_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", PHOTO.astype(np.float32))
    tifffile.imwrite(tmp_path / "a.tif", PHOTO.astype(np.float32), photometric="rgb")
    arrays = PHOTO * 1.0, PHOTO / 10, PHOTO.astype(int), PHOTO / 127.5 - 1, torch.tensor(PHOTO).float()
    for item in (*arrays, tmp_path / "a.npy", tmp_path / "a.tif"):
        with pytest.raises(sz.InputError, match="a photo runs from 0 to 1"):
            given(item, channels="rgb", grid="equirect:16")
    tifffile.imwrite(tmp_path / "hdr.tif", PHOTO / 20, photometric="rgb")
    for item, white in ((PHOTO, 255), (PHOTO / 255, 255), (tmp_path / "hdr.tif", 20)):
        values = given(item, channels="rgb", grid="equirect:16")
        np.testing.assert_allclose(values, PHOTO.transpose(2, 0, 1) / white, rtol=1e-6)


@pytest.mark.parametrize("nest", [False, True])
def test_a_run_asks_for_an_arrays_order_if_its_files_were_ring(tmp_path, train, nest):
    for number in range(6):
        healpy.write_map(tmp_path / f"{number}.fits", RANDOM.normal(size=192), nest=nest, dtype=np.float32)
    (tmp_path / "targets.csv").write_text("file,n\n" + "".join(f"{n}.fits,{n}\n" for n in range(6)))
    model, path = sz.load(train(tmp_path, "--epochs", 1)), tmp_path / "0.fits"
    ring, nested = (healpy.read_map(path, nest=order) for order in (False, True))
    torch.testing.assert_close(model.embed(ring, order="ring"), model.embed(path))
    torch.testing.assert_close(model.embed(nested, order=None if nest else "nested"), model.embed(path))
    if not nest:
        with pytest.raises(sz.InputError, match=r"an array.*order"):
            model.predict(ring)


def test_a_tilted_photos_mask_and_overlay_are_in_its_own_frame(tmp_path, spherize, monkeypatch):
    model = build_model(Recipe("segmentation", "stm_unet", grid="equirect:16", channels="rgb"), "ab", True)
    # It calls the upper half of what it is given class 1.
    heights = model.grid.directions()[..., 2]
    monkeypatch.setattr(model, "forward", lambda maps: torch.stack([-heights, heights])[None])
    monkeypatch.setattr("spherize.cli.models.loaded", lambda *_: model)
    is_sky = np.arange(32)[:, None].repeat(64, 1) >= 16
    Image.fromarray(255 * is_sky.astype(np.uint8)).save(
        tmp_path / "a.jpg", xmp=b'<a GPano:PoseRollDegrees="180"/>'
    )
    result = json.loads(spherize("predict", tmp_path / "a.jpg", "--out", tmp_path / "out", "--json")[1])
    mask = Image.open(result["mask"])
    np.testing.assert_array_equal(mask, is_sky)
    expected = (np.asarray(mask.convert("RGB")) + 255.0 * is_sky[..., None]) / 2
    assert np.abs(Image.open(result["overlay"]) - expected).mean() < 3


def pairs(folder, side, targets):
    for split, maps in targets.items():
        for number, target in enumerate(maps):
            for name, values in (("images", RANDOM.normal(size=(16, 32))), (side, target)):
                (folder / split / name).mkdir(parents=True, exist_ok=True)
                np.save(folder / split / name / f"{number}.npy", values)
    return folder


@pytest.mark.parametrize(
    ("side", "good", "empty"),
    [
        ("masks", np.arange(512).reshape(16, 32) // 256, np.full((16, 32), 255)),
        ("targets", np.ones((1, 16, 32)), np.full((1, 16, 32), np.nan)),
        ("targets", np.ones((2, 16, 32)), np.ones((2, 16, 32)) * [[[1]], [[np.nan]]]),
    ],
    ids=["masks", "targets", "one channel"],
)
def test_a_split_without_any_target_is_refused(tmp_path, spherize, train, side, good, empty):
    bad = pairs(tmp_path / "bad", side, {"train": [good] * 3, "test": [empty] * 2})
    run = train(pairs(tmp_path / "good", side, {"train": [good] * 2, "val": [empty, good]}), *SMALL)
    for command in (("train", bad, "--out", tmp_path / "run", *SMALL), ("evaluate", run, bad)):
        status, _, errors = spherize(*command)
        assert status == 1
        assert "its test split has nothing to learn or score" in errors
