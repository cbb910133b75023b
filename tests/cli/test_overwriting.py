"""Nothing is replaced without --overwrite, and an input never."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import spherize as sz
from spherize.cli import demo
from spherize.inference.model import TrainedModel

TINY = ["--grid", "equirect:8", "--epochs", "1", "--set", "model_options.width=4"]
TRIANGLES = "v 1 0 0\nv 0 1 0\nv 0 0 1\nv 0 0 0\nf 1 2 3\nf 1 2 4\n"


@pytest.fixture(scope="module")
def segmenter(rooms, train):
    return train(rooms, "--recipe", "rooms-demo", *TINY, "--grid", "equirect:16")


@pytest.fixture(scope="module")
def classifier(furniture, train):
    return train(furniture, *TINY)


@pytest.fixture
def command(furniture, rooms, classifier, segmenter, spherize, tmp_path, monkeypatch):
    """Runs a line in a folder of meshes, photos and runs."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(furniture / "mug" / "test", "meshes")
    shutil.copy("meshes/mug_test_000.off", "a.off")
    Image.effect_noise((32, 16), 40).convert("RGB").save("in.jpg")
    for source, name in ((rooms / "test", "rooms"), (classifier, "run"), (segmenter, "segmenter")):
        shutil.copytree(source, name)
    return lambda line, *more: spherize(*line.split(), *more)


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(command, cause, *line):
    before = contents()
    status, output, errors = command(*line)
    assert (status, output) == (1, "")
    assert cause in errors
    assert contents() == before
    return errors


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("resample in.jpg --grid equirect:8 --out b.png", "b.png"),
        ("resample in.jpg --grid equirect:8 --out new/../b.png", "b.png"),
        ("show in.jpg --out b.png", "b.png"),
        ("project a.off --grid equirect:8 --out b.npy", "b.npy"),
        ("project meshes --grid equirect:8 --out maps", "maps/mug_test_003.npy"),
        ("similar a.off meshes --model run --top 1 --out b.png", "b.png"),
        ("predict rooms/images --model segmenter", "predictions/room_003.png"),
        ("predict rooms/images/room_000.jpg --model segmenter", "predictions/room_000.overlay.jpg"),
    ],
)
def test_an_output_is_replaced_only_when_asked(command, line, output):
    Path(output).parent.mkdir(exist_ok=True)
    Path(output).write_bytes(b"mine")
    assert_refused(command, "add --overwrite", line)
    assert command(line, "--overwrite")[0] == 0
    assert Path(output).stat().st_size > 100


def test_an_earlier_prediction_is_a_file_like_any_other(command):
    line = "predict rooms/images/room_000.jpg rooms/images/room_000.jpg --model segmenter"
    assert command(line)[0] == 0
    assert names_in("predictions") == ["room_000.overlay.jpg", "room_000.png"]
    assert_refused(command, "add --overwrite", line)


@pytest.mark.parametrize(
    "line", ["export run --out b.onnx", "similar a.off meshes --model run --out b.png"]
)
def test_the_refusal_comes_before_the_work(command, monkeypatch, line):
    monkeypatch.setattr(TrainedModel, "infer", None)
    Path(line.split()[-1]).symlink_to("a disk that is not mounted")
    assert_refused(command, "already exists", line)


def test_a_file_that_appears_during_the_work_is_kept(command, monkeypatch):
    on = sz.Map.on
    monkeypatch.setattr(sz.Map, "on", lambda *args: Path("b.png").write_text("mine") and on(*args))
    assert command("resample in.jpg --grid equirect:8 --out b.png")[0] == 1
    assert Path("b.png").read_text() == "mine"


@pytest.mark.parametrize(
    "line",
    [
        "resample in.jpg --grid equirect:8 --out new/../in.jpg",
        "resample in.jpg --grid equirect:8 --out here/hard.jpg",
        "resample soft.jpg --grid equirect:8 --out in.jpg",
        "show in.jpg --out soft.jpg",
        "show b.obj --out wood.png",
        "show b.gltf --out wood.png",
        "project meshes --out .",
        "similar a.off meshes --model run --out model.png",
        "export run --out model.onnx",
        "export model.onnx --out new/../model.onnx",
        "predict rooms/images --model segmenter --out rooms/depth",
        "predict rooms --model segmenter --out rooms/masks/..",
    ],
)
def test_an_input_is_never_replaced(command, line):
    Path("here").symlink_to(".")
    Path("soft.jpg").symlink_to("in.jpg")
    Path("hard.jpg").hardlink_to("in.jpg")
    Path("mug_test_002.npy").hardlink_to("meshes/mug_test_001.off")
    for name in ("model.onnx", "model.png"):
        Path(name).hardlink_to("run/model.safetensors")
    Path("b.obj").write_text("mtllib my b.mtl\n" + TRIANGLES)
    Path("my b.mtl").write_text("newmtl wood\r\nmap_Kd -s 2 2 1 wood.png\r\n")
    Path("b.gltf").write_text(json.dumps({"images": [{"uri": "w%6Fod.png"}]}))
    Path("wood.png").write_text("a texture")
    for flags in ([], ["--overwrite"]):
        assert_refused(command, "which is never replaced", line, *flags)


def test_no_two_results_share_a_name(command):
    Path("few").mkdir()
    for name in ("a.obj", "a.obj.obj"):
        Path("few", name).write_text(TRIANGLES)
    shutil.copy("a.off", "few")
    assert command("project few --grid equirect:8 --out maps")[0] == 0
    assert names_in("maps") == ["a.obj.npy", "a.obj.obj.npy", "a.off.npy"]


def test_overwriting_a_run_replaces_its_own_files_alone(command, furniture):
    Path("run/notes.txt").write_text("mine")
    line = ["train --out run --seed 5", furniture, *TINY]
    assert_refused(command, "--overwrite", *line)
    assert_refused(command, "which is never replaced", *line, "--overwrite", "--model", "run")
    assert_refused(command, "resnet18", *line, "--overwrite", "--model", "resnet_18")
    assert_refused(command, "no run's", *line, "--overwrite", "--out", "meshes")
    assert command(*line, "--overwrite")[0] == 0
    assert (sz.load("run").recipe.seed, Path("run/notes.txt").read_text()) == (5, "mine")


def test_the_demo_follows_the_rule(command, monkeypatch):
    monkeypatch.setattr(demo, "MESHES_PER_FAMILY", {"train": 2, "test": 1})
    monkeypatch.setattr(demo, "EPOCHS", 1)
    Path("demo/meshes").mkdir(parents=True)
    assert "remove" not in assert_refused(command, "add --overwrite", "demo --out demo")
    assert command("demo --out demo --overwrite")[0] == 0
