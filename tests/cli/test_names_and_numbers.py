import json
import os
import shutil

import pytest
import torch

import spherize as sz
from spherize.cli import models
from spherize.inference.building import build_model
from spherize.recipes.schema import Recipe

TINY = ["--grid", "equirect:16", "--epochs", 1, "--set", "model_options.width=4"]
ACUTE, GRAVE = os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8")  # Latin-1


@pytest.fixture
def latin(tmp_path, monkeypatch):
    try:
        (tmp_path / ACUTE).mkdir()
    except OSError:
        pytest.skip("this file system takes UTF-8 alone")
    monkeypatch.setenv("SPHERIZE_CACHE", str(tmp_path / ACUTE / "cache"))
    return tmp_path / ACUTE


def test_meshes_whose_names_are_not_utf8(furniture, latin, spherize):
    data, run = latin / GRAVE, latin / "run"
    for name, family in ((ACUTE, "mug"), (GRAVE, "vase")):
        (data / name).mkdir(parents=True)
        for number, path in enumerate(sorted(furniture.glob(f"{family}/test/*"))):
            mesh = shutil.copy(path, data / name / f"{name}{number}.off")

    def output(*words):
        status, output, errors = spherize(*words)
        assert status == 0, errors
        return output

    output("train", data, "--out", run, *TINY)
    assert sz.load(run).classes == [GRAVE, ACUTE]
    assert all(name in (run / "report.html").read_text() for name in (r"caf\xe8", r"caf\xe9"))
    output("train", data, "--out", latin / "tuned", "--model", run, "--epochs", 1)
    output("train", data, "--out", latin / "tuned", "--resume")
    assert set(json.loads(output("evaluate", run, data, "--json"))["class_accuracy"]) == {ACUTE, GRAVE}
    assert json.loads(output("predict", mesh, "--model", run, "--json"))["file"] == str(mesh)
    assert r"caf\xe83.off" in output("predict", mesh, "--model", run)
    matches = output("similar", mesh, data, "--model", latin / "tuned", "--json", "--out", latin / "a.png")
    assert {json.loads(line)["file"] for line in matches.splitlines()} == set(
        map(str, set(data.glob("*/*")) - {mesh})
    )
    output("project", data, "--out", latin / "maps", "--grid", "equirect:8")
    output("show", latin / "maps" / ACUTE / f"{ACUTE}0.npy", "--out", latin / "b.png")


def test_photos_whose_names_are_not_utf8(rooms, latin, spherize):
    data = shutil.copytree(rooms / "test", latin / "data")
    for path in list(data.glob("*/*")):
        path.rename(path.with_name(GRAVE + path.name))
    assert spherize("train", data, "--out", latin / "run", "--recipe", "rooms-demo", *TINY)[0] == 0
    photo = data / "images" / f"{GRAVE}room_000.jpg"
    output = spherize("predict", photo, "--model", latin / "run", "--out", latin, "--json")[1]
    assert sz.read_map(json.loads(output)["mask"], kind="labels").values.shape == (1, 64, 128)


@pytest.mark.parametrize(
    ("value", "deviation", "text"),
    [
        (1700000004.66, 1, "1700000004.66"),
        (1700000004.64, 1e7, "1700000004.64"),
        (-1000.000123456, 1e-4, "-1000.0001235"),
        (0.30000001192, 0.1, "0.3"),
        (293.15234567, 5, "293.152"),
        (1.98847321e30, 1e29, "1.98847e+30"),
        (0, 1, "0"),
    ],
)
def test_predict_prints_the_digits_that_matter(furniture, spherize, monkeypatch, value, deviation, text):
    model = build_model(Recipe(task="regression", grid="equirect:8"), ["t"], False)
    model.target_mean.fill_(value)
    model.target_std.fill_(deviation)
    model.network.register_forward_hook(lambda *call: torch.zeros_like(call[-1]))
    monkeypatch.setattr(models, "loaded", lambda *_: model)
    assert spherize("predict", furniture / "mug" / "test" / "mug_test_000.off")[1].endswith(f"\tt={text}\n")


@pytest.mark.parametrize(
    "line", ["predict {0}", "similar {0}/mug_test_000.off {0}", "project {0} --out {0}"]
)
def test_shapes_that_are_not_read_are_counted(furniture, tmp_path, spherize, line):
    folder = shutil.copytree(furniture / "mug" / "test", tmp_path / "mugs")
    for name in ("a.fbx", "b.FBX", "c.3mf", "d.stl.gz", "a.mtl", "a.png", "._a.fbx"):
        (folder / name).touch()
    status, _, errors = spherize(*(word.format(folder) for word in line.split()))
    assert (status, errors.count("\n")) == (0, 1)
    assert "4 file(s) in formats that are not read (2 .fbx, 1 .3mf, 1 .stl.gz)" in errors
