import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
import timm
import torch
import torch.nn.functional as F
from references import assert_relative, assert_same_function, swhdc
from torch import nn
from torch.utils.checkpoint import checkpoint

import spherize as sz
from spherize.nn.functional import faces_to_nested, healpix_conv, nested_to_faces


class Functional(nn.Module):
    """Calls no spatial layer, pads first, and flattens with `view`."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 3, 3, 3))

    def features(self, x):
        return F.conv2d(F.pad(x, (1, 1, 1, 1)), self.weight)

    def forward(self, x, scale=1):
        return scale * self.features(x).view(len(x), -1)


def reference(x, weight, bias=None, max_dilation=4):
    return swhdc(x, weight, bias, (1, 1), (1, 1), (1, 1), 1, max_dilation)


@pytest.fixture
def x():
    return torch.randn(2, 3, 8, 16)


@pytest.mark.parametrize(("options", "n"), [({}, 4), ({"max_dilation": 2}, 2), ({"method": "wrap"}, 1)])
def test_functional_calls_and_other_methods(x, options, n):
    model = Functional()
    net, expected = sz.convert(model, **options), reference(x, model.weight, max_dilation=n)
    assert_relative(net.features(x), expected)
    assert_relative(net(x, scale=2), 2 * expected.flatten(1))
    assert net.features(x).is_contiguous()


@pytest.mark.parametrize(
    "name", ["resnet18", "tf_efficientnet_b0", "convnext_atto", "resnetblur18", "nf_resnet26"]
)
def test_real_networks_keep_their_weights_and_turn_with_their_input(name):
    model = timm.create_model(name).eval()
    net, x = sz.convert(model), torch.randn(1, 3, 64, 128)
    assert {k: v.shape for k, v in net.state_dict().items()} == {
        k: v.shape for k, v in model.state_dict().items()
    }
    assert (type(net).__name__, net.num_features) == (type(model).__name__, model.num_features)
    with torch.no_grad():
        assert_relative(net.forward_features(x.roll(32, 3)), net.forward_features(x).roll(1, 3), 1e-4)


def test_every_convolution_of_a_resnet_equals_the_equations():
    net, checked = sz.convert(timm.create_model("resnet18")), []
    for module in net.modules():
        if isinstance(module, nn.Conv2d):
            module.register_forward_hook(
                lambda conv, inputs, y: checked.append((conv, inputs[0], y.clone()))
            )
    net(torch.randn(2, 3, 32, 64))
    assert len(checked) == 20
    for conv, x, y in checked:
        assert_relative(y, swhdc(x, conv.weight, None, conv.stride, conv.padding, conv.dilation, 1, 4))


def test_the_original_is_untouched(x):
    model = nn.Conv2d(3, 4, 3, padding=1)
    net = sz.convert(model)
    nn.init.zeros_(net.weight)
    net(x)
    assert type(model) is nn.Conv2d
    assert model.weight.abs().min() > 0
    assert torch.equal(model(x), F.conv2d(x, model.weight, model.bias, padding=1))


def test_excluded_layers_stay_planar(x):
    model = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.Sequential(Functional()))
    expected = model[1](reference(x, model[0].weight, model[0].bias).contiguous())
    assert_relative(sz.convert(model, exclude=["1"])(x), expected)
    with pytest.raises(sz.InputError, match="cannot exclude 'head'"):
        sz.convert(model, exclude=["head"])


def test_copies_pickles_slices_and_threads_stay_spherical(x):
    net = sz.convert(nn.Sequential(Functional()))
    expected = reference(x, net[0].weight).flatten(1)
    twins = [copy.deepcopy(net), pickle.loads(pickle.dumps(net)), sz.convert(net), net[:1], net[0]]
    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(lambda twin: twin(x), twins * 4):
            assert_relative(y, expected)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointed_layers_are_recomputed_on_the_sphere(x, reentrant):
    class Checkpointed(nn.Sequential):
        def forward(self, x):
            return checkpoint(self[0], x, use_reentrant=reentrant)

    net = sz.convert(Checkpointed(Functional()))
    net(x.requires_grad_()).square().sum().backward()
    assert_relative(x.grad, torch.autograd.grad(reference(x, net[0].weight).square().sum(), x)[0])


def test_a_checkpoint_that_would_be_recomputed_planar_is_refused(x):
    class Checkpointed(Functional):
        def forward(self, x):
            return checkpoint(lambda x: F.conv2d(x, self.weight), x, use_reentrant=True)

    with pytest.raises(sz.InputError, match="checkpoint a method"):
        sz.convert(Checkpointed())(x.requires_grad_())


@pytest.mark.parametrize("between", [nn.Identity(), nn.ReLU(), nn.BatchNorm2d(3).eval()], ids=str)
def test_a_pad_reaches_its_window_through_activations_and_hooks(x, between):
    conv = nn.Conv2d(3, 2, 3)
    net = sz.convert(nn.Sequential(nn.ZeroPad2d(1), between, conv))
    net[2].register_full_backward_hook(lambda *gradients: None)
    assert_relative(net(x.requires_grad_()), reference(between(x), conv.weight, conv.bias))


def test_a_pad_to_match_another_map_is_part_of_the_map(x):
    class Joined(Functional):
        def forward(self, x):
            return F.conv2d(F.pad(x[..., 1:], (1, 0)) + x, self.weight, padding=1)

    net = sz.convert(Joined())
    assert_relative(net(x), reference(F.pad(x[..., 1:], (1, 0)) + x, net.weight))


def test_a_lazy_layer_stays_spherical(x):
    net = sz.convert(nn.LazyConv2d(4, 3, padding=1))
    net(x)
    assert_relative(net(x), reference(x, net.weight, net.bias))


def test_compiling_keeps_the_values(x):
    net = sz.convert(
        nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.MaxPool2d(3, 1, 1), Functional())
    ).double()
    assert_same_function(torch.compile(net, backend="aot_eager"), net, x.double())
    layer = sz.nn.SWHDConv2d(3, 2, 3).double()
    assert_same_function(torch.compile(layer, backend="aot_eager"), layer, x.double())


def test_exporting_keeps_the_values_and_spoils_no_plan():
    net, x = sz.convert(Functional()), torch.randn(2, 3, 5, 11)
    exported = torch.export.export(net, (x,)).module()
    for module in (exported, net):
        assert_relative(module(x), reference(x, net.weight).flatten(1))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_what_would_silently_stay_planar_is_refused(x):
    with pytest.raises(sz.InputError, match=r"in layer '0': `unfold`.*exclude=\['0'\]"):
        sz.convert(nn.Sequential(nn.Unfold(3)))(x)
    with pytest.raises(sz.InputError, match="script"):
        torch.jit.script(sz.convert(nn.Conv2d(3, 3, 3)))
    with pytest.raises(sz.InputError, match="scripted"):
        sz.convert(torch.jit.script(nn.Conv2d(3, 3, 3)))
    with pytest.raises(sz.InputError, match="choose from swhdc"):
        sz.convert(nn.Conv2d(3, 3, 3), "sphere")


def test_a_failed_call_leaves_other_models_planar(x):
    with pytest.raises(sz.InputError):
        sz.convert(nn.Conv2d(5, 3, 3))(x)
    assert F.conv2d(x, torch.ones(1, 3, 3, 3)).shape == (2, 1, 6, 14)


@dataclass
class Output:
    maps: list


def test_healpix_maps_are_nested_in_any_container_and_faces_inside():
    class Nested(Functional):
        def forward(self, inputs):
            return {"out": Output([self.features(inputs["x"]), inputs["mask"]])}

    net, x, mask = sz.convert(Nested(), "healpix"), torch.randn(2, 3, 192), torch.arange(192).view(1, 1, -1)
    y, same_mask = net({"x": x, "mask": mask})["out"].maps
    assert_relative(y, healpix_conv(x, net.weight))
    assert torch.equal(same_mask, mask)

    inner = sz.convert(nn.Sequential(nn.Conv2d(3, 2, 3)), "healpix")
    assert torch.equal(faces_to_nested(inner[0](nested_to_faces(x))), inner(x))
    with pytest.raises(sz.InputError, match="nested_to_faces"):
        inner[0](x)


@pytest.mark.parametrize("name", ["resnet18", "tf_efficientnet_b0", "convnext_atto"])
@pytest.mark.parametrize("level", [2, 5])
def test_real_networks_on_healpix_turn_with_their_input(name, level):
    def quarter_turn(x):
        return x.unflatten(2, (3, 4, -1)).roll(1, 3).flatten(2)

    model = timm.create_model(name).eval()
    net, x = sz.convert(model, "healpix"), torch.randn(2, 3, 12 * 4**level)
    net.load_state_dict(model.state_dict())
    with torch.no_grad():
        features = net.forward_features(x)
        assert features.shape == (2, model.num_features, 12)
        assert_relative(net.forward_features(quarter_turn(x)), quarter_turn(features), 1e-4)
        assert_relative(net.forward_head(features), net(x))
