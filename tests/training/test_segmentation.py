import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import spherize as sz
from spherize.data.layouts import open_dataset
from spherize.data.readers import PreprocessConfig
from spherize.inference.building import build_model
from spherize.recipes.schema import Recipe

SMALL = ["--recipe", "rooms-demo", "--grid", "equirect:16"]
GRID = sz.Equirect(8)
LABELS = np.repeat(np.array([0, 1, 2, 255], np.uint8), 2)[:, None].repeat(16, axis=1)
COLOURS = np.zeros((256, 3), np.uint8)
COLOURS[:3] = [[255, 0, 0], [0, 200, 0], [9, 9, 90]]


@pytest.fixture(scope="module")
def room_run(rooms, train):
    return train(rooms, *SMALL, "--epochs", 8)


def test_a_run_learns_and_evaluate_agrees(room_run, rooms, spherize):
    test = json.loads((room_run / "metrics.json").read_text())["test"]
    assert min(test["class_iou"][name] for name in ("ceiling", "floor")) > 0.75
    assert test["area_weighted"]["accuracy"] < test["accuracy"]  # the poles are the easy part
    assert json.loads(spherize("evaluate", room_run, rooms, "--json")[1])["miou"] == pytest.approx(
        test["miou"]
    )
    assert (room_run / "report.html").read_text().count("The prediction of test/images/") == 6


def test_predict_writes_a_mask_of_the_photos_size(room_run, rooms, tmp_path, spherize):
    status, output, _ = spherize(
        "predict", rooms / "test" / "images", "--model", room_run, "--out", tmp_path, "--json"
    )
    assert status == 0
    first = json.loads(output.splitlines()[0])
    mask, truth = (
        Image.open(first["mask"]),
        np.asarray(Image.open(rooms / "test" / "masks" / "room_000.png")),
    )
    assert (mask.mode, mask.size, Image.open(first["overlay"]).size) == ("P", (128, 64), (128, 64))
    assert np.mean(np.asarray(mask) == truth) > 0.55
    np.testing.assert_array_equal(sz.load(room_run).predict(first["file"])[0]["mask"], mask)


def test_predict_never_replaces_a_users_mask(room_run, rooms, tmp_path, spherize):
    masks = shutil.copytree(rooms / "test" / "masks", tmp_path / "masks")
    status, _, errors = spherize("predict", rooms / "test" / "images", "--model", room_run, "--out", masks)
    assert (status, errors.count("already exists")) == (1, 4)
    assert (masks / "room_000.png").read_bytes() == (rooms / "test" / "masks" / "room_000.png").read_bytes()


def test_the_exported_graph_normalises_and_takes_missing_pixels(room_run, tmp_path):
    model = sz.load(room_run)
    torch.manual_seed(0)
    inputs = len(model.mean) + model.recipe.latitude
    model.network = sz.convert(torch.nn.Conv2d(inputs, len(model.classes), 3, padding=1), "swhdc").eval()
    sz.export(model, tmp_path / "a.onnx")
    maps = torch.rand(1, 4, 16, 32) * torch.tensor([1, 1, 1, 4000]).view(4, 1, 1)
    maps[0, 3, :4] = torch.nan
    (logits,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"maps": maps.numpy()})
    np.testing.assert_allclose(logits, model(maps).detach(), atol=1e-3)


@pytest.mark.parametrize("grid", ["equirect:20", "healpix:3"])
def test_a_timm_encoder_on_a_partial_photo(rooms, train, tmp_path, spherize, grid):
    run = train(
        rooms,
        "--model",
        "resnet10t",
        "--grid",
        grid,
        "--epochs",
        1,
        "--set",
        "pretrained=false",
        "--set",
        "channels=rgb",
    )
    Image.open(rooms / "test" / "images" / "room_000.jpg").convert("L").crop((0, 16, 128, 48)).save(
        tmp_path / "a.png"
    )
    assert (
        spherize(
            "predict", tmp_path / "a.png", "--model", run, "--out", tmp_path / "out", "--coverage", "360x90"
        )[0]
        == 0
    )
    assert Image.open(tmp_path / "out" / "a.png").size == (128, 32)


def test_scores_equal_their_definitions():
    model = build_model(
        Recipe(task="segmentation", model="stm_unet", grid="equirect:8", channels="rgb"),
        list("abcd"),
        False,
    )
    logits, targets = torch.randn(5, 4, 8, 16), torch.from_numpy(LABELS).expand(5, 1, 8, 16)
    logits[:, 3] = -99
    scores = model.task.summary(model.task.records(logits, targets).numpy())
    guess, truth, kept = logits.argmax(1), targets[:, 0], targets[:, 0] != 255
    for found, weights in ((scores, kept * 1.0), (scores["area_weighted"], kept * GRID.areas())):
        ious = [
            float(
                (weights * ((guess == c) & (truth == c))).sum()
                / (weights * ((guess == c) | (truth == c))).sum()
            )
            for c in range(3)
        ]
        assert found["class_iou"] == pytest.approx(dict(zip("abc", ious, strict=True)), rel=1e-5)
        assert found["miou"] == pytest.approx(np.mean(ious), rel=1e-5)
        assert found["accuracy"] == pytest.approx(
            float((weights * (guess == truth)).sum() / weights.sum()), rel=1e-5
        )
    assert model.task.loss(logits, torch.full_like(targets, 255)) == 0


def masks_in(folder, mask, name="a.png", classes=None):
    for side in ("Images", "masks"):
        (folder / side).mkdir()
    Image.new("RGB", (32, 16)).save(folder / "Images" / "a.jpg")
    mask.save(folder / "masks" / name)
    if classes:
        (folder / "classes.txt").write_text(classes)
    samples = open_dataset(folder).prepare(["train"], PreprocessConfig(GRID, "rgb")).splits["train"]
    return samples.draw_targets(np.array([0]), np.eye(3)[None])[0, 0]


def with_palette(labels):
    image = Image.fromarray(labels)
    image.putpalette(COLOURS.ravel().tolist())
    return image


@pytest.mark.parametrize(
    ("mask", "classes"),
    [
        (Image.fromarray(LABELS), None),
        (Image.fromarray(LABELS.astype(np.uint16)), "a\nb\nc"),
        (Image.fromarray(LABELS).convert("RGB"), None),
        (with_palette(LABELS), None),
        (with_palette(LABELS).resize((96, 48)), "a #000001\nb #000002\nc #000003"),
        (Image.fromarray(COLOURS[LABELS]), "0 a #ff0000\n1 b #00c800\n2 c #09095a\n255 void #000000"),
    ],
)
def test_a_mask_gives_its_indices(tmp_path, mask, classes):
    np.testing.assert_array_equal(masks_in(tmp_path, mask, classes=classes), LABELS)


@pytest.mark.parametrize(
    ("mask", "name", "classes", "cause"),
    [
        (Image.fromarray(LABELS), "a.jpg", None, r"masks.a\.jpg: is a JPEG"),
        (Image.fromarray(LABELS), "b.png", None, r"a\.jpg: has no file of the same name"),
        (Image.fromarray(LABELS[:, :8]), "a.png", None, r"a\.png: is 8 × 8, which is not the shape"),
        (Image.fromarray(LABELS), "a.png", "a\nb", "has the label 2"),
        (Image.fromarray(COLOURS[LABELS]), "a.png", "a #ff0000\nb #00c800\nc #000000", "colour #09095a"),
        (Image.fromarray((LABELS > 1) * np.uint8(255)), "a.png", None, "values 0 and 1"),
    ],
)
def test_an_unclear_mask_is_refused(tmp_path, mask, name, classes, cause):
    with pytest.raises(sz.InputError, match=cause):
        masks_in(tmp_path, mask, name, classes)


def test_stanford_by_fold(tmp_path, train, spherize):
    table = ["<UNK>_0_<UNK>_0_0"] + ["clutter_1_office_1_1"] * 70000
    table[1], table[300], table[66000] = "ceiling_1_WC_1_1", "wall_2_WC_1_1", "floor_1_WC_1_1"
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets" / "semantic_labels.json").write_text(json.dumps(table))
    bands = np.repeat([0x0D0D0D, 1, 1, 300, 300, 66000, 66000, 0], 4)[:, None].repeat(64, axis=1)
    colours = np.dstack([bands >> 16, bands >> 8, bands]).astype(np.uint8)
    for number, area in enumerate(["1", "2", "3", "4", "5a", "5b", "6"] * 2):
        gap = "__" if area == "3" else "_"
        files = {
            "rgb": colours * np.uint8(100) + np.uint8(number),
            "semantic": colours,
            "depth": np.where(bands == 1, 65535, 1024).astype(np.uint16),
        }
        for kind, values in files.items():
            (folder := tmp_path / f"area_{area}" / "pano" / kind).mkdir(parents=True, exist_ok=True)
            name = gap.join(
                ["camera", f"{number:032x}", "WC_1", "frame", "equirectangular", "domain", kind]
            )
            Image.fromarray(values).save(folder / f"{name}.png")

    small = [
        "--grid",
        "healpix:2",
        "--epochs",
        25,
        "--set",
        "model_options.width=4",
        "--set",
        "optimiser.learning_rate=0.02",
    ]
    run = train(tmp_path, "--fold", 3, *small)
    test, model = json.loads((run / "metrics.json").read_text())["test"], sz.load(run)
    assert (test["count"], set(test["class_accuracy"])) == (6, {"ceiling", "wall", "floor"})
    assert test["miou"] > 0.8
    assert float(model.mean[3]) == pytest.approx(2)
    assert json.loads(spherize("evaluate", run, tmp_path, "--json")[1])["count"] == 6
    assert json.loads(spherize("evaluate", run, tmp_path, "--json", "--fold", 1)[1])["count"] == 4
    mask = model.predict(next(tmp_path.glob("area_3/pano/rgb/*")))[0]["mask"]
    assert [model.classes[label] for label in mask[[8, 16, 24], 5]] == ["ceiling", "wall", "floor"]
