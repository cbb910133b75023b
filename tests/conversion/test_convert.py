from dataclasses import dataclass

import pytest
import timm
import torch
import torch.nn.functional as F
from references import assert_relative, swhdc
from torch import nn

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


@pytest.mark.parametrize("method", ["swhdc", "healpix"])
def test_a_shift_crosses_the_edges(method):
    class Shifts(nn.Module):
        def forward(self, x):
            kernel = torch.zeros(3, 1, 3, 3).index_put_(
                (torch.arange(3), *torch.tensor([0, 2, 0])), torch.tensor(1.0)
            )
            padded = F.pad(x, (1, 1, 1, 1))
            return F.conv2d(x, kernel, padding=1, groups=3), F.pad(x, (1, -1, -1, 1)), padded[:, :, 2:, :-2]

    x = torch.randn(2, 3, 192) if method == "healpix" else torch.randn(2, 3, 8, 16)
    expected, *shifted = sz.convert(Shifts(), method, max_dilation=1)(x)
    for y in shifted:
        assert_relative(y, expected)


def test_a_pad_reaches_its_window_through_gates_joins_and_channel_slices(x):
    class Gated(Functional):
        def forward(self, x):
            x = F.pad(x, (1, 1, 1, 1))
            return F.conv2d(torch.cat([x[:, :1], (x * x.sigmoid())[:, 1:]], 1), self.weight)

    net = sz.convert(Gated())
    assert_relative(net(x), reference(torch.cat([x[:, :1], F.silu(x[:, 1:])], 1), net.weight))


def test_a_circular_pad_may_be_wider_than_the_map():
    conv, x = nn.Conv2d(1, 1, (1, 7), padding=(0, 3), padding_mode="circular"), torch.randn(1, 1, 4, 2)
    assert_relative(sz.convert(conv)(x), swhdc(x, conv.weight, conv.bias, (1, 1), (0, 3), (1, 1), 1, 4))


def test_slices_of_a_sequence_stay_spherical(x):
    net = sz.convert(nn.Sequential(Functional()))
    for part in (net[:1], net[0]):
        assert_relative(part(x), reference(x, net[0].weight).flatten(1))


def test_a_lazy_layer_stays_spherical(x):
    net = sz.convert(nn.LazyConv2d(4, 3, padding=1))
    net(x)
    assert_relative(net(x), reference(x, net.weight, net.bias))


def test_exporting_keeps_the_values_and_spoils_no_plan():
    net, x = sz.convert(Functional()), torch.randn(2, 3, 5, 11)
    exported = torch.export.export(net, (x,)).module()
    for module in (exported, net):
        assert_relative(module(x), reference(x, net.weight).flatten(1))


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
    model = timm.create_model(name).eval()
    net, x = sz.convert(model, "healpix"), torch.randn(2, 3, 12 * 4**level)
    net.load_state_dict(model.state_dict())
    with torch.no_grad():
        features = net.forward_features(x)
        assert features.shape == (2, model.num_features, 12)
        sz.testing.assert_rotates(net.forward_features, x)
        assert_relative(net.forward_head(features), net(x))
