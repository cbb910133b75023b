import csv
import json
import logging
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import IterableDataset, TensorDataset

import spherize as sz
from spherize.training import loggers, transfer
from spherize.training import run as run_module
from spherize.training.loop import Loop, learning_rate_factor

GRID = sz.Equirect(4)
SMALL = {"grid": GRID, "epochs": 2, "model_options": {"width": 2, "stages": 1}}
LABELS = torch.arange(24) % 2
MAPS = torch.randn(24, 1, 4, 8, generator=torch.Generator().manual_seed(0)) + 5 * LABELS.view(-1, 1, 1, 1)


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(run_module, "write_report", lambda *arguments: None)


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_the_function_and_the_command_give_the_same_weights(furniture, train, tmp_path):
    settings = ["--set", "model_options.width=2", "--set", "optimiser.learning_rate=0.01"]
    run = train(furniture, "--grid", "equirect:8", "--epochs", 1, "--seed", 3, *settings)
    keys = {"grid": sz.Equirect(8), "epochs": 1, "seed": np.int64(3), "model_options.width": 2}
    model = sz.train(str(furniture), str(tmp_path / "a"), optimiser={"learning_rate": 0.01}, **keys)
    assert_same_weights(model, sz.load(run))
    assert (model.recipe, model.training) == (sz.load(run).recipe, False)
    assert model.metrics == json.loads((tmp_path / "a" / "metrics.json").read_text())
    assert_same_weights(sz.train(furniture, tmp_path / "b", model.recipe), model)


def test_a_recipe_leaves_to_the_data_only_what_it_was_not_given(tmp_path):
    keys = {"model": "statistics", "epochs": 1}
    data = MAPS, LABELS[:, None].float()
    recipe = sz.train(data, tmp_path / "a", pickle.loads(pickle.dumps(sz.Recipe(**keys)))).recipe
    assert (recipe.task, recipe.channels, recipe.grid) == ("regression", "fields:1", "equirect:4")
    with pytest.raises(sz.InputError, match="the recipe is for classification"):
        sz.train(data, tmp_path / "b", sz.Recipe(task="classification", **keys))
    loaded = sz.Recipe.load("field-numbers", seed=1).replace(epochs=1)
    by_name = sz.train(data, tmp_path / "c", "field-numbers", seed=1, epochs=1)
    assert_same_weights(sz.train(data, tmp_path / "d", loaded), by_name)


def test_tensors_and_their_data_set_train_alike(tmp_path):
    model = sz.train((MAPS, LABELS), tmp_path / "a", **SMALL)
    splits = {"train": TensorDataset(MAPS, LABELS), "test": (MAPS[:6] + 0.01, LABELS[:6])}
    other = sz.train(splits, tmp_path / "b", **SMALL)
    assert_same_weights(other, model)
    assert other.metrics["test"] == sz.evaluate(other, splits)


def test_the_seed_decides_a_simulators_run_and_the_host_is_left_alone(tmp_path):
    class Simulator(IterableDataset):
        def __iter__(self):
            for _ in range(24):
                level = random.random() + np.random.rand()  # noqa: NPY002
                yield torch.randn(1, 4, 8) + level, torch.tensor([level])

    def host():
        root = logging.getLogger()
        chance = random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()  # noqa: NPY002
        return chance, torch.get_num_threads(), dict(os.environ), root.level, list(root.handlers)

    first = sz.train(Simulator(), tmp_path / "a", epochs=1)
    torch.rand(1), random.random()
    before = host()
    with torch.no_grad():
        second = sz.train(Simulator(), tmp_path / "b", epochs=1)
    assert host() == before
    assert_same_weights(first, second)


def test_ones_own_loss_is_trained_on_and_picks_the_epoch(tmp_path):
    def same_as_the_tasks(outputs, targets):
        return F.cross_entropy(outputs, targets, label_smoothing=0.1)

    data = {"train": (MAPS[:16], LABELS[:16]), "val": (MAPS[16:], LABELS[16:])}
    keys = SMALL | {"precision": "float32"}
    usual = sz.train(data, tmp_path / "a", **keys)
    assert_same_weights(sz.train(data, tmp_path / "b", loss=same_as_the_tasks, **keys), usual)

    def prefers_class_1(outputs, targets):
        return F.cross_entropy(outputs, torch.ones_like(targets))

    model = sz.train(data, tmp_path / "c", loss=prefers_class_1, optimiser={"learning_rate": 0.1}, **keys)
    assert model(MAPS).argmax(1).all()
    losses = [epoch["val_loss"] for epoch in model.metrics["history"]]
    assert min(losses) == pytest.approx(prefers_class_1(model(MAPS[16:]), LABELS[16:]).item(), rel=1e-4)


def test_a_lightning_logger_gets_each_epoch_and_the_scheduled_rate(tmp_path):
    from lightning.fabric.loggers import CSVLogger

    model = sz.train((MAPS, LABELS), tmp_path, logger=CSVLogger(tmp_path, "log"), **SMALL)
    with (tmp_path / "log" / "version_0" / "metrics.csv").open() as file:
        *epochs, final = csv.DictReader(file)
    assert [(int(row["step"]), float(row["val_loss"])) for row in epochs] == [
        (epoch["number"], epoch["val_loss"]) for epoch in model.metrics["history"]
    ]
    assert float(epochs[0]["learning_rate"]) == 3e-3 * learning_rate_factor(
        model.recipe.optimiser, 11, 11, 2
    )
    assert float(final["final/val_accuracy"]) == model.metrics["val"]["accuracy"]


def test_the_command_logs_to_tensorboard_or_says_what_to_install(
    furniture, tmp_path, spherize, monkeypatch
):
    options = ["--grid", "equirect:8", "--epochs", 1, "--set", "model_options.width=2"]
    command = ["train", furniture, "--out", tmp_path, *options, "--logger", "tensorboard"]
    with monkeypatch.context() as patch:
        patch.setattr(loggers, "find_spec", lambda name: None)
        assert "spherize[tensorboard]" in spherize(*command)[2]
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    assert spherize(*command)[0] == 0
    (event,) = reader.EventAccumulator(str(tmp_path / "tensorboard/version_0")).Reload().Scalars("val_loss")
    assert (event.step, event.value) == (
        1,
        pytest.approx(sz.load(tmp_path).metrics["history"][0]["val_loss"]),
    )


def test_a_model_to_start_from_is_read_once_and_checked_before_the_data(tmp_path, monkeypatch):
    first, loaded, load = sz.train((MAPS, LABELS), tmp_path / "a", **SMALL), [], transfer.load
    monkeypatch.setattr(transfer, "load", lambda run: loaded.append(run) or load(run))
    by_path = sz.train((MAPS, LABELS), tmp_path / "b", model=tmp_path / "a", epochs=1)
    assert_same_weights(sz.train((MAPS, LABELS), tmp_path / "c", model=first, epochs=1), by_path)
    assert len(loaded) == 1
    assert_same_weights(first, load(tmp_path / "a"))
    monkeypatch.setattr(run_module.Run, "_prepared", None)
    with pytest.raises(sz.InputError, match=r"do not fit.*model_options"):
        sz.train((MAPS, LABELS), tmp_path / "d", model=first, model_options={"width": 4})


def test_resuming_needs_the_same_loss(tmp_path, monkeypatch):
    data, epoch = (MAPS, LABELS), Loop._epoch
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_epoch", lambda self, history: 1 / 0 if history else epoch(self, history))
        with pytest.raises(ZeroDivisionError):
            sz.train(data, tmp_path, loss=F.multi_margin_loss, **SMALL)
    with pytest.raises(sz.InputError, match="the loss multi_margin_loss; give it again"):
        sz.train(data, tmp_path, resume=True)
    assert (
        len(sz.train(data, tmp_path, resume=True, grid=GRID, loss=F.multi_margin_loss).metrics["history"])
        == 2
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"epoch": 3}, "did you mean `epochs`"),
        ({"optimiser": torch.optim.Adam}, "`optimiser` cannot hold"),
        ({"model": torch.nn.Linear}, "model is a name, a run or a torch.nn.Module"),
        ({"recipe": {"epochs": 1}}, "recipe is a name, a file or an sz.Recipe"),
        ({"loss": "l1"}, "loss is a function"),
        ({"loss": torch.nn.CrossEntropyLoss(reduction="none")}, r"one number.*shape \(8,\)"),
        ({"loss": lambda outputs, targets: outputs.detach().mean()}, "no gradient"),
        ({"logger": "wandb"}, "unknown logger"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(tmp_path, keys, message):
    with pytest.raises(sz.InputError, match=message):
        sz.train((MAPS, LABELS), tmp_path / "run", **SMALL | keys)
    assert not (tmp_path / "run").exists()


def test_set_takes_no_argument_of_the_function(furniture, tmp_path, spherize):
    assert "`out` is none" in spherize("train", furniture, "--out", tmp_path, "--set", "out=x")[2]


def test_a_bad_folder_is_refused_before_torch_loads(tmp_path):
    code = "import sys, spherize.cli as cli\ntry: cli.main()\nfinally: print('torch' in sys.modules)"
    command = [sys.executable, "-c", code, "train", tmp_path, "--out", tmp_path.parent / "run"]
    result = subprocess.run(
        [*command, "--recipe", "meshes", "--set", "seed=1"], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout, str(tmp_path) in result.stderr) == (1, "False\n", True)
