"""A converted model behaves like any other module."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import MethodType

import pytest
import torch
import torch.nn.functional as F
from references import assert_relative, assert_same_function
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

import spherize as sz
from spherize.conversion import METHODS


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(3, 4, 3, padding=1)
        self.body = nn.Sequential(nn.ZeroPad2d(1), nn.Tanh(), nn.Conv2d(4, 4, 3), nn.AvgPool2d(3, 2, 1))
        self.up = nn.ConvTranspose2d(4, 2, 4, 2, 1)

    def finish(self, x):
        return F.interpolate(self.up(x), scale_factor=2, mode="bilinear")

    def forward(self, x):
        return self.finish(self.body(self.first(x)))


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture
def x(method):
    return torch.randn(2, 3, 192) if method == "healpix" else torch.randn(2, 3, 8, 16)


@pytest.fixture
def model():
    return Net()


@pytest.fixture
def net(model, method):
    return sz.convert(model, method)


def test_copies_pickles_and_threads(net, x):
    torch.save(net, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    twins = [
        copy.deepcopy(net),
        copy.copy(net),
        pickle.loads(pickle.dumps(net)),
        loaded,
        nn.DataParallel(net),
    ]
    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(lambda twin: twin(x).cpu(), twins * 4):
            assert_relative(y, net.cpu()(x))


def test_a_pickle_names_one_function_of_spherize(model, method, x):
    names, net = set(), sz.convert(model, method, max_dilation=3, exclude=["up"])

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    assert torch.equal(Unpickler(io.BytesIO(pickle.dumps(net))).load()(x), net(x))
    assert {name for name in names if name.startswith("spherize")} == {"spherize.restore_module"}


def test_converting_again_replaces_the_method_and_changes_no_other_model(model, net, method, x):
    for earlier in METHODS:
        first = sz.convert(model, earlier, exclude=["up"])
        before = sz.describe(
            first, torch.ones(1, 3, 48) if earlier == "healpix" else torch.ones(1, 3, 4, 8)
        )
        assert torch.equal(sz.convert(first, method)(x), net(x))
        assert torch.equal(sz.convert(nn.Sequential(first), method)(x), net(x))
        assert before == sz.describe(
            first, torch.ones(1, 3, 48) if earlier == "healpix" else torch.ones(1, 3, 4, 8)
        )
    assert type(model.first) is nn.Conv2d


def test_types_and_devices(net, x, device):
    expected = net(x)
    assert_relative(net.to(device, torch.float64)(x.to(device).double()).cpu(), expected)
    assert_relative(net.to(torch.bfloat16)(x.to(device).bfloat16()).cpu(), expected, 5e-2)
    assert net.to("meta")(x.to("meta", torch.bfloat16)).shape == expected.shape


def test_autocast(net, x, device):
    expected = net(x)
    with torch.autocast(device, torch.bfloat16):
        y = net.to(device)(x.to(device))
    y.float().sum().backward()
    assert_relative(y.cpu(), expected, 5e-2)
    assert net.first.weight.grad.dtype == torch.float32


def test_hooks_and_frozen_parameters(net, x):
    expected, seen = net(x), []
    for module in net.modules():
        module.register_forward_pre_hook(lambda module, args: None)
        module.register_full_backward_hook(lambda module, inward, outward: seen.append(module))
    net.body.requires_grad_(False)
    y = net(x.requires_grad_())
    y.sum().backward()
    assert_relative(y, expected)
    assert set(seen) == set(net.modules())
    assert net.body[2].weight.grad is None


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("first", [True, False], ids=["before", "after"])
@pytest.mark.parametrize(
    "apply",
    [parametrizations.weight_norm, nn.utils.weight_norm, lambda conv: prune.identity(conv, "weight")],
    ids=["parametrized", "hooked", "pruned"],
)
def test_computed_weights(model, net, method, x, apply, first):
    expected = net(x)
    apply((model if first else net).first)
    net = sz.convert(model, method) if first else net
    assert_relative(net(x), expected)
    net(x).sum().backward()
    assert all(weight.grad is not None for weight in net.first.parameters())
    assert_relative(sz.convert(net, method)(x), expected)


@pytest.mark.parametrize("first", [True, False], ids=["before", "after"])
def test_a_layer_stays_spherical_when_its_parametrization_is_removed(method, x, first):
    conv = nn.Conv2d(3, 2, 3)
    net = sz.convert(conv, method)
    expected = net(x)
    net = (
        sz.convert(parametrizations.weight_norm(conv), method)
        if first
        else parametrizations.weight_norm(net)
    )
    assert_relative(copy.deepcopy(net)(x), expected)
    parametrize.remove_parametrizations(net, "weight")
    assert_relative(net(x), expected)
    assert conv.weight.shape == net.weight.shape


def test_a_forward_set_on_the_instance(model, net, method, x):
    model.forward = MethodType(lambda self, x: -Net.forward(self, x), model)
    assert_relative(sz.convert(model, method)(x), -net(x))
    model.forward = lambda x: Net.forward(model, x)
    with pytest.raises(sz.InputError, match="before patching"):
        sz.convert(model, method)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_of_layers_methods_and_the_whole(net, method, x, reentrant):
    class Checkpointed(Net):
        def forward(self, x):
            x = checkpoint(self.body, self.first(x), use_reentrant=reentrant)
            return checkpoint(self.finish, x, use_reentrant=reentrant)

    class InSegments(Net):
        def forward(self, x):
            return self.finish(checkpoint_sequential(self.body, 4, self.first(x), use_reentrant=reentrant))

    expected = torch.autograd.grad(net(x.requires_grad_()).square().sum(), x)[0]
    twins = [sz.convert(kind(), method) for kind in (Checkpointed, InSegments)]
    for twin in twins:
        twin.load_state_dict(net.state_dict())
    for twin in (*twins, lambda x: checkpoint(net, x, use_reentrant=reentrant)):
        x.grad = None
        twin(x).square().sum().backward()
        assert_relative(x.grad, expected)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_that_would_be_recomputed_planar_is_refused(method, x, reentrant):
    class Checkpointed(Net):
        def forward(self, x):
            return checkpoint(lambda x: F.conv2d(x, self.first.weight), x, use_reentrant=reentrant)

    with pytest.raises(sz.InputError, match="checkpoint a method"):
        sz.convert(Checkpointed(), method)(x.requires_grad_())


def test_training_after_inference_mode(net, method):
    x = torch.randn(1, 3, 768) if method == "healpix" else torch.randn(1, 3, 10, 14)
    with torch.inference_mode():
        expected = net(x)
    net(x).sum().backward()
    assert torch.equal(net(x), expected)


def test_gradients_of_gradients(net, x):
    assert torch.autograd.gradgradcheck(net.double(), x[:1].double().requires_grad_(), fast_mode=True)


def test_an_empty_batch_and_no_batch(net, x):
    assert net(x[:0]).shape == (0, *net(x).shape[1:])
    conv = sz.convert(net.body, "healpix" if x.dim() == 3 else "swhdc")
    x = torch.cat([x, x[:, :1]], 1)
    assert_same_function(conv.double(), lambda x: conv(x[None])[0], x[0].double())


def test_a_generator_takes_codes_as_long_as_a_map():
    model = nn.Sequential(nn.Linear(48, 96), nn.Unflatten(1, (2, 24, 2)), nn.Conv2d(2, 1, 3))
    assert sz.convert(model, "healpix")(torch.randn(5, 48)).shape == (5, 1, 48)
