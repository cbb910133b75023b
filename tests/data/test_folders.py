import pytest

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
