import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from safetensors.torch import load_file

import spherize as sz
from spherize.io import atomic_write
from spherize.training.loop import Loop

TINY = ["--grid", "equirect:8", "--epochs", "4", "--set", "model_options.width=4"]
COMMAND = [sys.executable, "-m", "spherize"]


@pytest.fixture(scope="module")
def uninterrupted(furniture, train):
    return train(furniture, *TINY)


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def assert_same_run(first, second):
    torch.testing.assert_close(
        *(load_file(run / "model.safetensors") for run in (first, second)), rtol=0, atol=0
    )
    assert metrics_of(first)["test"] == metrics_of(second)["test"]
    assert {path.name for path in first.iterdir()} == {path.name for path in second.iterdir()}


def interrupt_at(monkeypatch, calls):
    """Press Ctrl-C at the start of the epoch of that count."""
    epoch, left = Loop._epoch, iter(range(1, 99))

    def interrupted(*args):
        if next(left) == calls:
            raise KeyboardInterrupt
        return epoch(*args)

    monkeypatch.setattr(Loop, "_epoch", interrupted)


@pytest.mark.parametrize(
    "stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name
)
def test_a_signal_costs_one_epoch(furniture, uninterrupted, tmp_path, spherize, stop):
    arguments = ["train", furniture, "--out", tmp_path, *TINY]
    obey = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits deafness to it
    with subprocess.Popen(
        [*COMMAND, *arguments], preexec_fn=obey, stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("epoch 2"))
        process.send_signal(signal.SIGSTOP)
        assert "in use" in spherize(*arguments, "--resume")[2]
        process.send_signal(stop)
        process.send_signal(signal.SIGCONT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert "--resume" in spherize(*arguments)[2]
    status, _, errors = spherize(*arguments, "--resume")
    assert (status, "epoch 2/" in errors) == (0, False)
    assert_same_run(tmp_path, uninterrupted)


def test_resuming_refuses_other_data_or_another_recipe(
    furniture, uninterrupted, tmp_path, spherize, monkeypatch
):
    data, run = shutil.copytree(furniture, tmp_path / "moved"), tmp_path / "run"
    interrupt_at(monkeypatch, 3)
    assert spherize("train", furniture, "--out", run, *TINY, "--resume")[0] != 0
    assert "seed was 0" in spherize("train", data, "--out", run, *TINY, "--seed", 1, "--resume")[2]
    extra = shutil.copy(next(data.glob("mug/test/*")), data / "mug" / "train" / "extra.off")
    assert "other data" in spherize("train", data, "--out", run, *TINY, "--resume")[2]
    extra.unlink()
    for _ in range(2):  # with the run's own recipe, and then when it is finished
        assert spherize("train", data, "--out", run, "--resume")[0] == 0
        assert_same_run(run, uninterrupted)


@pytest.mark.parametrize(("calls", "optimiser"), [(2, "muon"), (4, "adamw"), (6, "adamw")])
def test_a_joined_model_resumes_in_any_part(
    furniture, train, tmp_path, spherize, monkeypatch, calls, optimiser
):
    options = ["--recipe", "stm-overall", "--grid", "healpix:1", "--epochs", 2, "--set", "pretrained=false"]
    options += ["--set", "model_options={width=2, hidden=8}", "--set", f"optimiser.name={optimiser}"]
    expected = train(furniture, *options)
    interrupt_at(monkeypatch, calls)
    assert [
        spherize("train", furniture, "--out", tmp_path, *options, "--resume")[0] == 0 for _ in range(2)
    ] == [False, True]
    assert_same_run(tmp_path, expected)


@pytest.mark.parametrize("writes", range(1, 6))
def test_a_full_disk_loses_nothing(furniture, uninterrupted, tmp_path, spherize, monkeypatch, writes):
    left = iter(range(1, 99))

    def sync(file):
        if next(left) == writes:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(atomic_write.os, "fsync", sync)
    status, _, errors = spherize("train", furniture, "--out", tmp_path, *TINY)
    assert (status, "No space left" in errors) == (1, True)
    assert spherize("train", furniture, "--out", tmp_path, *TINY, "--resume")[0] == 0
    assert_same_run(tmp_path, uninterrupted)


def test_a_late_nan_keeps_the_best_model(furniture, tmp_path, spherize, monkeypatch):
    train = Loop._train

    def overflowing(self, epoch):
        if epoch == 2:
            self.model.network.head.weight.data.fill_(torch.inf)
        return train(self, epoch)

    monkeypatch.setattr(Loop, "_train", overflowing)
    status, _, errors = spherize("train", furniture, "--out", tmp_path, *TINY)
    assert (status, "NaN in epoch 3" in errors, "is kept" in errors) == (1, True, True)
    assert sz.load(tmp_path).network.head.weight.isfinite().all()


@pytest.mark.filterwarnings("default::spherize.errors.InputWarning")
def test_copies_and_skipped_files_are_reported(furniture, tmp_path, spherize):
    data = shutil.copytree(furniture, tmp_path / "data")
    shutil.copy(next(data.glob("mug/train/*")), data / "mug" / "test" / "copy.off")
    (data / "vase" / "train" / "bad.off").write_text("OFF\n")
    status, _, errors = spherize("train", data, "--out", tmp_path / "run", *TINY, "--skip-bad")
    metrics = metrics_of(tmp_path / "run")
    assert (status, metrics["duplicates"], metrics["duplicate_files"]) == (0, 1, ["mug/test/copy.off"])
    assert "1 of the 29 test files are identical" in errors
    assert ["bad.off" in line for line in metrics["skipped"]] == [True]


def test_a_zip_is_its_folder(furniture, uninterrupted, train, tmp_path):
    with zipfile.ZipFile(tmp_path / "Net.zip", "w") as archive:
        for path in furniture.rglob("*.off"):
            archive.write(path, f"Net/{path.relative_to(furniture)}")
        for name in ("__MACOSX/Net/._chair", "Net/README.txt", "../../outside.txt"):
            archive.writestr(name, "junk")
    assert_same_run(train(tmp_path / "Net.zip", *TINY), uninterrupted)
    assert [path.parent.name for path in tmp_path.parent.rglob("outside.txt")] == ["Net"]


def test_runs_share_a_cache_that_a_command_clears(
    furniture, uninterrupted, tmp_path, spherize, monkeypatch
):
    monkeypatch.setenv("SPHERIZE_CACHE", str(tmp_path))
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps" / "mine.txt").touch()
    with ThreadPoolExecutor() as pool:
        commands = [[*COMMAND, "evaluate", uninterrupted, furniture, "--json"]] * 2
        first, second = pool.map(subprocess.check_output, commands)
    assert first == second
    assert spherize("cache", "--clear")[1].startswith(str(tmp_path))
    assert [path.name for path in (tmp_path / "maps").iterdir()] == ["mine.txt"]


@pytest.mark.parametrize("launcher", ["option", pytest.param("torchrun", marks=pytest.mark.sweep)])
def test_two_ranks_train_and_count_each_item_once(furniture, tmp_path, launcher):
    data, run = shutil.copytree(furniture, tmp_path / "data"), tmp_path / "run"
    next(data.glob("mug/test/*")).unlink()
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    start, end = (
        ([*torchrun, "-m", "spherize"], []) if launcher == "torchrun" else (COMMAND, ["--devices", "2"])
    )

    def output(*command):
        return subprocess.check_output(
            command, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}, timeout=300
        )

    assert (
        output(*start, "train", data, "--out", run, *TINY, "--set", "batch_size=6", *end).count("report:")
        == 1
    )
    alone = json.loads(output(*COMMAND, "evaluate", run, data, "--json"))
    assert alone == {"split": "test"} | metrics_of(run)["test"]
    assert alone["count"] == 27
    if launcher == "option":
        assert json.loads(output(*start, "evaluate", run, data, "--json", *end)) == alone


@pytest.mark.sweep
def test_two_nodes_train_one_run(furniture, tmp_path, spherize):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}

    def node(rank):
        command = [*COMMAND, "train", furniture, "--out", tmp_path / f"run{rank}", *TINY, "--nodes", "2"]
        environment = os.environ | meeting | {"NODE_RANK": str(rank), "OMP_NUM_THREADS": "1"}
        return subprocess.check_output(command, text=True, env=environment, timeout=300)

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(node, (0, 1))
    assert ("report:" in first, second, (tmp_path / "run1").exists()) == (True, "", False)
    alone = json.loads(spherize("evaluate", tmp_path / "run0", furniture, "--json")[1])
    assert alone["class_accuracy"] == metrics_of(tmp_path / "run0")["test"]["class_accuracy"]
