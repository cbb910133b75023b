import json

import numpy as np
import pytest
from PIL import Image

import spherize as sz
from spherize.data.layouts import open_dataset
from spherize.data.readers import PreprocessConfig

LABELS = np.repeat(np.array([0, 1, 2, 255], np.uint8), 2)[:, None].repeat(16, axis=1)
VOC, OWN = np.zeros((2, 256, 3), np.uint8)
VOC[[1, 2, 255]] = [[128, 0, 0], [0, 128, 0], [224, 224, 192]]
OWN[[1, 2, 255]] = [[250, 50, 83], [51, 221, 255], [224, 224, 192]]
LABELMAP = "# label:color_rgb:parts:actions\n"
LABELMAP += "background:0,0,0::\nside wall:250,50,83::\nfloor:51,221,255:tile,gap:\n"
NAMES = ["background", "side wall", "floor"]
PALETTED = Image.fromarray(LABELS)
PALETTED.putpalette(VOC.ravel().tolist())


def voc(folder, mask=PALETTED, texts=None, names="abcd"):
    for side in ("JPEGImages", "SegmentationClass", "SegmentationObject", "ImageSets/Segmentation"):
        (folder / side).mkdir(parents=True)
    for name in (*names, "unlabelled"):
        Image.new("RGB", (32, 16), 40 * ord(name[0]) % 256).save(folder / "JPEGImages" / f"{name}.jpg")
    for name in names:
        mask.save(folder / "SegmentationClass" / f"{name}.png")
        PALETTED.save(folder / "SegmentationObject" / f"{name}.png")
    for name, text in (texts or {}).items():
        (folder / name).write_text(text)
    return folder


def prepared(folder):
    return open_dataset(folder).prepare(["train"], PreprocessConfig(sz.Equirect(8), "rgb"))


def lists(**texts):
    return {f"ImageSets/Segmentation/{name}.txt": text for name, text in texts.items()}


@pytest.mark.parametrize(
    ("mask", "texts", "classes"),
    [
        (PALETTED, {}, ["0", "1", "2"]),
        (Image.fromarray(VOC[LABELS]), {}, ["0", "1", "2"]),
        (Image.fromarray(LABELS).convert("RGB"), {}, ["0", "1", "2"]),
        (PALETTED, {"class_names.txt": "\n".join(NAMES)}, NAMES),
        (Image.fromarray(OWN[LABELS]), {"labelmap.txt": LABELMAP}, NAMES),
        (Image.fromarray(OWN[LABELS]), {"labelmap.txt": LABELMAP + "ignored:224,224,192::"}, NAMES),
        (Image.fromarray(OWN[LABELS]).quantize(4), {"labelmap.txt": LABELMAP}, NAMES),
        (PALETTED, {"labelmap.txt": LABELMAP}, NAMES),
        (Image.fromarray(VOC[LABELS]), {"labelmap.txt": ":::\r\n".join(NAMES)}, NAMES),
    ],
)
def test_masks_give_their_classes(tmp_path, mask, texts, classes):
    voc(tmp_path / "VOCdevkit" / "VOC2012", mask, texts)
    data = prepared(tmp_path)
    assert (data.outputs, len(data.splits["train"])) == (classes, 4)
    np.testing.assert_array_equal(
        data.splits["train"].draw_targets(np.array([0]), np.eye(3)[None])[0, 0], LABELS
    )


@pytest.mark.parametrize(
    ("texts", "splits"),
    [
        (
            lists(train="a\nb\n", val="c\n", trainval="a\nb\nc\n", test="unlabelled"),
            {"train": "ab", "val": "c"},
        ),
        (lists(default="a\r\nb.jpg\r\n\r\nd"), {"train": "abd"}),
        (lists(trainval="a\nb\nc", Validation="a", Test="d"), {"train": "bc", "val": "a", "test": "d"}),
        (lists(test="b"), {"train": "acd", "test": "b"}),
    ],
)
def test_the_lists_are_the_splits(tmp_path, texts, splits):
    items = open_dataset(voc(tmp_path, texts=texts)).items
    assert {split: "".join(item.path.stem for item in items[split]) for split in items} == splits


def test_exports_in_split_folders_train_a_segmenter_through_a_link(tmp_path, train):
    for split, names in (("train", "abcd"), ("test", "ef")):
        voc(tmp_path / "task" / split, Image.fromarray(OWN[LABELS]), {"labelmap.txt": LABELMAP}, names)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "link").symlink_to(tmp_path / "task")
    small = ["--grid", "equirect:16", "--epochs", 1, "--set", "model_options.width=4"]
    run = train(tmp_path / "data", "--recipe", "rooms-demo", *small)
    assert (sz.load(run).recipe.task, sz.load(run).classes) == ("segmentation", NAMES)
    assert json.loads((run / "metrics.json").read_text())["test"]["count"] == 2


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({}, "colour 51,221,255, which no class has"),
        ({"labelmap.txt": LABELMAP.replace("250,", "350,")}, "line 3 is not a name and a colour"),
        ({"labelmap.txt": LABELMAP + "door:0,0,0::"}, "line 5 repeats"),
        ({"labelmap.txt": LABELMAP} | lists(train="a\nb", val="b"), "'b', which is in the train split too"),
        ({"labelmap.txt": LABELMAP} | lists(train="a\nunlabelled"), "unlabelled.jpg: has no mask"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, texts, cause):
    with pytest.raises(sz.InputError, match=cause):
        prepared(voc(tmp_path, Image.fromarray(OWN[LABELS]), texts))
