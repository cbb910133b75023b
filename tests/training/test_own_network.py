import copy
import json

import pytest
import torch
import torch.nn.functional as F
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

import spherize as sz
from spherize.training import run as run_module
from spherize.training.loop import Loop

LABELS = torch.arange(24) % 2
MAPS = torch.randn(24, 2, 4, 8, generator=torch.Generator().manual_seed(0)) + LABELS.view(-1, 1, 1, 1)
DATA = MAPS, LABELS


class Net(nn.Module):
    def __init__(self, activation=F.relu, width=3):
        super().__init__()
        self.conv, self.head = nn.Conv2d(2, width, 3, padding=1), nn.LazyLinear(2)
        self.activation, self.again = activation, self.conv
        self.register_buffer("gain", torch.tensor([1.5]), persistent=False)

    def forward(self, x):
        return self.head(self.gain * self.activation(self.again(x)).view(len(x), -1))


def classifier(channels=2, outputs=2):
    layers = nn.Conv2d(channels, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, outputs))


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(run_module, "write_report", lambda *arguments: None)


def assert_same(first, second, maps=MAPS):
    torch.testing.assert_close(first(maps), second(maps), rtol=0, atol=0)


def test_a_copy_is_converted_and_trained_and_opens_again(tmp_path):
    planar = classifier()
    before = copy.deepcopy(planar.state_dict())
    model = sz.train(DATA, tmp_path / "a", model=planar, epochs=3, optimiser={"learning_rate": 0.05})
    torch.testing.assert_close(planar.state_dict(), before, rtol=0, atol=0)
    assert (type(planar) is nn.Sequential, planar.training, planar[0].weight.grad) == (True, True, None)
    assert (model(MAPS).argmax(1) == LABELS).all()
    torch.testing.assert_close(model(MAPS.roll(3, -1)), model(MAPS))  # it has no seam
    assert_same(sz.load(tmp_path / "a"), model)
    assert_same(sz.load(tmp_path / "a", network=classifier()), model)
    further = sz.train(
        DATA, tmp_path / "b", model=tmp_path / "a", epochs=1, optimiser={"learning_rate": 1e-9}
    )
    torch.testing.assert_close(further.network[0].weight, model.network[0].weight)


@pytest.mark.parametrize("method", ["wrap", "tangent", "healpix"])
def test_a_converted_network_keeps_its_method(tmp_path, method):
    planar = classifier()
    model = sz.train(DATA, tmp_path / "a", model=sz.convert(planar, method), epochs=1)
    expected = sz.train(DATA, tmp_path / "b", model=planar, method=method, epochs=1)
    assert model.recipe.method == method
    assert_same(sz.load(tmp_path / "a"), expected, torch.randn(2, *model.recipe.input_shape))


def test_a_segmenter_gets_no_channel_that_it_did_not_ask_for(tmp_path):
    masks = (MAPS[:, 0] > 0.5).long()
    keys = {"epochs": 3, "optimiser.learning_rate": 0.2, "loss": nn.CrossEntropyLoss()}
    model = sz.train((MAPS, masks), tmp_path, model=nn.Conv2d(2, 2, 1), **keys)
    assert (model.recipe.latitude, model.metrics["val"]["accuracy"] > 0.9) == (False, True)


def test_a_class_of_ones_own_is_filled_in_and_never_called(tmp_path, monkeypatch):
    model = sz.train(DATA, tmp_path, model=Net(), method="planar", epochs=1)
    monkeypatch.setattr(Net, "__init__", None)
    loaded = sz.load(tmp_path)
    assert_same(loaded, model)
    assert loaded.network.again is loaded.network.conv

    path = tmp_path / "model.safetensors"
    with safe_open(path, "pt") as file:
        metadata, weights = file.metadata(), {key: x.clone() for key, x in load_file(path).items()}
    for layers, message in [
        (["module", "subprocess.Popen", ["dict"]], "needs its class subprocess.Popen"),
        (["function", "importlib"], "damaged"),
        (["Tensor", "load", [1], None, False], "damaged"),
    ]:
        save_file(weights, path, metadata | {"layers": json.dumps(layers)})
        with pytest.raises(sz.InputError, match=message):
            sz.load(tmp_path)


@pytest.mark.parametrize(
    "build",
    [lambda: Net(lambda x: x.tanh()), lambda: sz.convert(classifier(), exclude=["0"])],
    ids=["function", "excluded layer"],
)
def test_what_plain_data_cannot_describe_opens_with_a_new_network(tmp_path, build):
    model = sz.train(DATA, tmp_path, model=build(), epochs=1)
    with pytest.raises(sz.InputError, match="network="):
        sz.load(tmp_path)
    assert_same(sz.load(tmp_path, network=build()), model)


def test_it_resumes_to_the_same_weights(tmp_path, monkeypatch):
    epoch, keys = Loop._epoch, {"model": Net(), "epochs": 2}
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_epoch", lambda self, history: 1 / 0 if history else epoch(self, history))
        with pytest.raises(ZeroDivisionError):
            sz.train(DATA, tmp_path / "a", **keys)
    with pytest.raises(sz.InputError, match="does not fit this network"):
        sz.train(DATA, tmp_path / "a", model=Net(width=4), resume=True)
    assert_same(sz.train(DATA, tmp_path / "a", resume=True), sz.train(DATA, tmp_path / "b", **keys))


@pytest.mark.parametrize(
    ("network", "keys", "message"),
    [
        (classifier(outputs=3), {}, "has 3 outputs.*needs 2"),
        (classifier(channels=3), {}, "your Sequential cannot run.*channels"),
        (nn.Conv2d(2, 2, 1), {}, r"gives \(1, 2, 4, 8\).*needs \(1, outputs\)"),
        (classifier().requires_grad_(False), {}, "nothing to learn"),
        (sz.convert(classifier(), "wrap"), {"method": "tangent"}, "already converted by wrap"),
        (classifier(), {"pretrained": True}, "leave out pretrained"),
        (classifier(), {"model_options": {"width": 2}}, "already built"),
    ],
)
def test_a_misfit_is_named(tmp_path, network, keys, message):
    with pytest.raises(sz.InputError, match=message):
        sz.train(DATA, tmp_path, model=network, **keys)
