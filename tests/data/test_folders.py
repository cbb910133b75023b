import os

import pytest

from spherize import InputError
from spherize.data.layouts import open_dataset

JUNK = [".DS_Store", "README.txt", "labels.csv", "__MACOSX/a/._1.off", ".git/x.off"]


def labels_in(folder):
    return {split: [item.target for item in items] for split, items in open_dataset(folder).items.items()}


def folder(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (
            ["a/1.off", "a/deep/2.OBJ", "a/._1.off", "a/Thumbs.db", "b c/1.stl"],
            {"train": ["a", "a", "b c"]},
        ),
        (["a/1.obj", "a/1.png", "a/1.mtl", "b/1.obj", "b/t.jpg", "b/u.jpg"], {"train": ["a", "b"]}),
        (["a/1.JPG", "a/2.webp", "b/1.tiff"], {"train": ["a", "a", "b"]}),
        (["a/1.fits.gz", "a/1.png", "b/1.FITS"], {"train": ["a", "b"]}),
        (["a/Train/1.off", "a/test/1.off", "b/train/1.ply"], {"train": ["a", "b"], "test": ["a"]}),
        (["train/a/1.off", "train/b/1.glb", "validation/b/1.off"], {"train": ["a", "b"], "val": ["b"]}),
        (
            ["Net/a/train/1.off", "Net/b/train/1.off", "Net/b/valid/1.off"],
            {"train": ["a", "b"], "val": ["b"]},
        ),
        (
            ["Net/train/a/1.off", "Net/train/b/1.off", "Net/test/b/1.off"],
            {"train": ["a", "b"], "test": ["b"]},
        ),
        (
            ["train/\u00e9/1.off", "train/b/1.off", "test/e\u0301/1.off"],
            {"train": ["b", "\u00e9"], "test": ["\u00e9"]},
        ),
    ],
)
def test_layouts(tmp_path, names, labels):
    assert labels_in(folder(tmp_path, names + JUNK)) == labels


def test_links_are_followed_once(tmp_path):
    data = folder(tmp_path, ["data/a/1.off", "data/b/1.off", "elsewhere/2.off"]) / "data"
    (data / "a" / "more").symlink_to(tmp_path / "elsewhere")
    (data / "a" / "loop").symlink_to(data / "a")
    assert labels_in(data) == {"train": ["a", "a", "b"]}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "no class folders"),
        (["1.off", "2.off"], "no class folders"),
        (["a/1.off"], "only the class 'a'"),
        (["a/train/1.off", "a/test/1.off"], "only the class 'a'"),
        (["a/1.off", "b/1.off", "c/notes.txt"], "c: this class has no files"),
        (["a/1.off", "b/1.off", "2.off"], "2.off: lies outside"),
        (["a/train/1.off", "b/1.off"], "1.off: lies outside"),
        (["train/a/1.off", "train/b/1.off", "extra/a/1.off"], "extra: is not train, val or test"),
        (["train/a/1.off", "train/b/1.off", "test/c/1.off"], "class 'c', which the training split lacks"),
        (["test/a/1.off", "test/b/1.off"], "no training split"),
    ],
)
def test_unclear_folders_are_refused_by_name(tmp_path, names, message, spherize):
    (tmp_path / "data").mkdir()
    status, _, errors = spherize("train", folder(tmp_path / "data", names), "--out", tmp_path / "run")
    assert status == 1
    assert message in errors


COCO = '{"images": [], "annotations": [{"category_id": 1}], "categories": []}'
LABELME = '{"version": "5.0", "flags": {}, "shapes": [], "imagePath": "1.jpg"}'
YOLO = "3 0.5 0.25 0.1 0.2\r\n"


def refusal(spherize, data, out):
    status, _, errors = spherize("train", data, "--out", out)
    assert (status, errors.count("\n")) == (1, 1)
    assert "remove" not in errors.replace(str(data.parent), "")
    return errors


@pytest.mark.parametrize(
    ("photos", "label", "text", "format"),
    [
        (["train2017/1.jpg", "val2017/1.jpg"], "annotations/instances.json", COCO, "COCO"),
        (["train2017/1.jpg", "val2017/1.jpg"], "instances.json", COCO, "COCO"),
        (["train/1.jpg", "valid/1.jpg"], "train/_annotations.coco.json", COCO, "COCO"),
        (["images/day/1.jpg", "images/night/1.jpg"], "result.json", COCO, "COCO"),
        (["images/train/1.jpg", "images/val/1.jpg"], "labels/train/1.txt", YOLO, "YOLO"),
        (["train/images/1.jpg", "valid/images/1.jpg"], "train/labels/1.txt", YOLO, "YOLO"),
        (["obj_train_data/1.jpg"], "obj_train_data/1.txt", YOLO, "YOLO"),
        (["1.jpg"], "1.json", LABELME, "LabelMe"),
        (["images/1.jpg"], "masks/1.json", LABELME, "LabelMe"),
        (["JPEGImages/1.jpg"], "Annotations/1.xml", "<annotation><bndbox>", "Pascal VOC boxes"),
    ],
)
def test_labels_that_are_not_read_are_named(tmp_path, spherize, photos, label, text, format):
    data = folder(tmp_path / "data", [*photos, label, *JUNK])
    (data / label).write_text(text)
    errors = refusal(spherize, data, tmp_path / "run")
    assert all(part in errors for part in (f"({format})", "{images,masks}", "<class>/*"))


def test_labels_in_class_folders_get_a_warning(tmp_path, capsys):
    (folder(tmp_path, ["day/1.jpg", "night/1.jpg"]) / "day" / "1.json").write_text(LABELME)
    assert labels_in(tmp_path) == {"train": ["day", "night"]}
    assert "(LabelMe)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("names", "out", "cause"),
    [
        (["images/1.jpg", "labels/1.png"], "../run", "images and their labels, not two classes"),
        (["SegmentationClass/1.png", "SegmentationObject/1.png"], "../run", "masks, but no images"),
        (["images/1.jpg", "images/1.png", "masks/1.png"], "../run", "rename one"),
        (["a/1.fbx", "b/1.dae"], "../run", "only 2 file(s) in formats that are not read"),
        (["a/1.off", "b/1.off", "run/model.safetensors"], "../run", "run: holds a run"),
        (["a/1.off", "b/1.off"], "runs/first", "is inside the data"),
        (["a/1.off", "b/1.off", "run/checkpoint.safetensors"], "run", "is inside the data"),
        (["train/a/1.off", "train/b/1.off"], "test", "is inside the data"),
        (["Net/train/a/1.off", "Net/train/b/1.off"], "run", "is inside the data"),
    ],
)
def test_a_refusal_gives_the_true_cause(tmp_path, spherize, names, out, cause):
    data = folder(tmp_path / "data", names)
    assert cause in refusal(spherize, data, data / out)


@pytest.mark.parametrize(
    ("table", "targets"),
    [
        (b"file,mass,remarks\na.off,1.5,checked on 3 May\ncaf\xe9.off,2,\n", [(1.5,), (2,)]),
        (b'file,mass\na.off,"1,700,000.5"\ncaf\xe9.off,2.5\n', [(1700000.5,), (2.5,)]),
        (b"file;mass\na.off;1.700.000,5\ncaf\xe9.off;12 000,5\n", [(1700000.5,), (12000.5,)]),
        (b'file,mass\na.off,"1,700"\n', "no plain number"),
        (b"file,mass,length\na.off,1,3 mm\n", "no plain number"),
        (b"file,mass,length\na.off,1,NaN\n", "no plain number"),
        (b"file,mass\nth\xe9.off,1\n", "row 2 is not UTF-8"),
        (b"file,H\xf6he\na.off,1\n", "is not UTF-8"),
    ],
)
def test_tables_as_people_save_them(tmp_path, table, targets):
    try:
        (folder(tmp_path, ["a.off", os.fsdecode(b"caf\xe9.off")]) / "targets.csv").write_bytes(table)
    except OSError:
        pytest.skip("this file system takes UTF-8 alone")
    if isinstance(targets, list):
        assert labels_in(tmp_path) == {"train": targets}
    else:
        with pytest.raises(InputError, match=targets):
            labels_in(tmp_path)
