import pytest

import spherize as sz
from spherize.data.dataset import open_dataset

JUNK = [".DS_Store", "README.txt", "labels.csv", "__MACOSX/a/._1.off", ".git/x.off"]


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
    assert open_dataset(folder(tmp_path, names + JUNK)).labels == labels


def test_links_are_followed_once(tmp_path):
    data = folder(tmp_path, ["data/a/1.off", "data/b/1.off", "elsewhere/2.off"]) / "data"
    (data / "a" / "more").symlink_to(tmp_path / "elsewhere")
    (data / "a" / "loop").symlink_to(data / "a")
    assert open_dataset(data).labels == {"train": ["a", "a", "b"]}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "no class folders"),
        (["1.off", "2.off"], "no class folders"),
        (["a/1.off"], "only the class 'a'"),
        (["a/train/1.off", "a/test/1.off"], "only the class 'a'"),
        (["a/1.off", "b/1.off", "c/notes.txt"], "c: this class has no meshes"),
        (["a/1.off", "b/1.off", "2.off"], "2.off: lies outside"),
        (["a/train/1.off", "b/1.off"], "1.off: lies outside"),
        (["train/a/1.off", "train/b/1.off", "extra/a/1.off"], "extra: is not train, val or test"),
        (["train/a/1.off", "train/b/1.off", "test/c/1.off"], "class 'c', which the training split lacks"),
        (["test/a/1.off", "test/b/1.off"], "no training split"),
    ],
)
def test_unclear_folders_are_refused_by_name(tmp_path, names, message):
    with pytest.raises(sz.InputError, match=message):
        dataset = open_dataset(folder(tmp_path, names))
        classes = dataset.training_classes()
        dataset.label_indices("test", classes)
