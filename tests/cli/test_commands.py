import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.image import imread
from PIL import Image

import spherize as sz
from spherize.cli import demo


@pytest.fixture
def chair(furniture):
    return furniture / "chair" / "test" / "chair_test_000.off"


def test_help_loads_nothing_heavy():
    script = (
        "import sys, spherize.cli\n"
        "try: spherize.cli.main(['--help'])\n"
        "except SystemExit: print({'torch', 'numpy', 'numba', 'timm', 'lightning'} & set(sys.modules))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "train" in output
    assert output.endswith("set()\n")


@pytest.mark.parametrize("name", ["huge.off", "huge.png"])
def test_predict_refuses_a_file_past_the_limit_before_it_loads_torch(tmp_path, name):
    (tmp_path / "huge.off").write_text("OFF\n8 4000000000 0\n")
    Image.new("1", (100_000, 1)).save(tmp_path / "huge.png")
    script = (
        "import sys, spherize.cli\n"
        "try: spherize.cli.main(['predict', sys.argv[1]])\n"
        "except SystemExit: print('torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / name], capture_output=True, text=True)
    assert (done.stdout, "the limit is" in done.stderr) == ("False\n", True)


def test_the_demo_runs_twice_without_overwriting(tmp_path, monkeypatch, spherize):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "MESHES_PER_FAMILY", {"train": 3, "test": 1})
    monkeypatch.setattr(demo, "EPOCHS", 1)
    for name in ("spherize-demo", "spherize-demo-2"):
        status, output, _ = spherize("demo")
        assert status == 0
        assert output.splitlines()[-1] == f"report: {tmp_path / name / 'run' / 'report.html'}"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["spherize-demo", "spherize-demo-2"]


@pytest.mark.parametrize(
    ("grid", "channels"), [(sz.Equirect(16), "depth"), (sz.Healpix(2), "rays")], ids=str
)
def test_project_and_show(chair, tmp_path, spherize, grid, channels):
    options = ["--grid", grid, "--channels", channels]
    assert spherize("project", chair, "--out", tmp_path / "map.npy", *options)[0] == 0
    np.testing.assert_array_equal(
        np.load(tmp_path / "map.npy"), sz.project(sz.read_mesh(chair), grid, channels)
    )
    for source in (chair, tmp_path / "map.npy"):
        assert spherize("show", source, "--out", tmp_path / "map.png", "--overwrite", *options)[0] == 0
        assert imread(tmp_path / "map.png")[..., :3].std() > 0.1


def test_a_bare_healpix_array_must_say_its_order(tmp_path, spherize):
    nested = np.arange(192, dtype=np.float32)
    np.save(tmp_path / "ring.npy", sz.Healpix(2).to_ring(nested))
    status, _, errors = spherize("show", tmp_path / "ring.npy", "--out", tmp_path / "map.png")
    assert status == 1
    assert "--order" in errors
    np.testing.assert_array_equal(sz.read_map(tmp_path / "ring.npy", order="ring").values, nested[None])


def test_project_finishes_a_folder_past_a_bad_file(chair, tmp_path, spherize):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    for name in ("a.off", "deep/b.v2.off"):
        shutil.copy(chair, tmp_path / "in" / name)
    (tmp_path / "in" / "a.obj").write_text("v 1 0 0\nv 0 1 0\nv 0 0 1\nv 0 0 0\nf 1 2 3\nf 1 2 4\n")
    (tmp_path / "in" / "bad.stl").touch()
    status, _, errors = spherize(
        "project", tmp_path / "in", "--out", tmp_path / "out", "--grid", "equirect:8"
    )
    assert (status, errors) == (1, f"error: {tmp_path / 'in' / 'bad.stl'}: is empty\n")
    written = sorted(
        path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.*")
    )
    assert written == ["a.obj.npy", "a.off.npy", "deep/b.v2.npy"]


def test_predict_finishes_past_a_bad_file(chair, trained_run, tmp_path, spherize):
    status, output, errors = spherize(
        "predict", tmp_path / "gone.off", chair, "--model", trained_run, "--json"
    )
    assert (status, errors) == (1, f"error: {tmp_path / 'gone.off'}: No such file or directory\n")
    assert list(json.loads(output)) == ["file", "label", "probability"]


def test_names_cannot_steer_the_terminal(chair, trained_run, tmp_path, spherize):
    path = shutil.copy(chair, tmp_path / "[red]\x1b[2Jé.off")
    assert "[red]\\x1b[2Jé.off\t" in spherize("predict", path, "--model", trained_run)[1]


def test_train_names_every_bad_file_and_leaves_no_run(furniture, tmp_path, spherize):
    data = shutil.copytree(furniture, tmp_path / "data")
    bad = [data / "mug" / "train" / "bad.off", data / "vase" / "test" / "bad.ply"]
    for path in bad:
        path.write_text("hello")
    status, output, errors = spherize("train", data, "--out", tmp_path / "run", "--grid", "equirect:8")
    assert (status, output) == (1, "")
    assert sorted(line.split(": ")[1] for line in errors.splitlines()) == list(map(str, bad))
    assert not (tmp_path / "run").exists()


def test_a_run_is_never_overwritten(furniture, trained_run, spherize):
    before = {path: path.read_bytes() for path in trained_run.iterdir()}
    status, _, errors = spherize("train", furniture, "--out", trained_run)
    assert status == 1
    assert "already exists" in errors
    assert {path: path.read_bytes() for path in trained_run.iterdir()} == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train gone --out run", "gone: No such file"),
        ("train {chair} --out run", "Not a directory"),
        ("train {data} --out run --recipe gone.toml", "no such recipe"),
        ("train {data} --out run --model resnet_18", "did you mean resnet18"),
        ("train {data} --out run --model stm_unet", "no classifier"),
        ("train {data} --out run --model vit_tiny_patch16_224", "cannot run on the grid"),
        ("train {data} --out run --recipe stm-mnist", "holds meshes"),
        ("train {data} --out run --set epochs", "KEY=VALUE"),
        ("evaluate gone {data}", "no such model"),
        ("evaluate {run} .", "no class folders"),
        ("predict . --model {run}", "has no meshes"),
        ("project {chair} --out map.png", "spherize show"),
        ("project {chair} --out {chair}/map.npy", "map.npy"),
        ("project {chair} --out map.npy --grid healpix:64", "nside"),
        ("show {run}/metrics.json --out map.png", "not a map file"),
        ("show {chair} --out map.txt", ".png"),
    ],
)
def test_a_mistake_gets_one_line(
    furniture, chair, trained_run, tmp_path, monkeypatch, spherize, command, cause
):
    monkeypatch.chdir(tmp_path)
    words = [word.format(data=furniture, chair=chair, run=trained_run) for word in command.split()]
    status, output, errors = spherize(*words)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert cause in errors
    assert list(tmp_path.iterdir()) == []
