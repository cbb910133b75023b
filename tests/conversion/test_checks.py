"""What a converted model makes of its arguments, its tables, its errors and PyTorch's tracers."""

import pickle
from copy import deepcopy
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
import torchvision
from references import assert_relative
from torch import nn
from torch.ao import quantization
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree
from torchvision.models.feature_extraction import create_feature_extractor

import spherize as sz

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*(quant|reduce_range)")


class Model(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.flag = function, False
        self.conv, self.text = nn.Conv2d(3, 4, 3, padding=1), nn.Linear(768, 4)
        self.table, self.queries = nn.Parameter(torch.zeros(1, 4, 4, 8)), nn.Parameter(torch.randn(1, 8, 4))

    def forward(self, x, other=None):
        return self.function(self, x, other)


@pytest.mark.parametrize("level", [2, 3])
def test_tokens_are_no_healpix_map(level):
    def function(self, x, tokens):
        return self.conv(x) + self.text(tokens).mean(1)[..., None, None], tokens

    net, x, tokens = (
        sz.convert(Model(function), "healpix"),
        torch.randn(2, 3, 12 * 4**level),
        torch.randn(2, 3, 768),
    )
    expected = (
        sz.nn.functional.healpix_conv(x, net.conv.weight, net.conv.bias)
        + net.text(tokens).mean(1)[..., None]
    )
    torch.compiler.reset()
    for module in (torch.compile(net, backend="eager", fullgraph=True), net):
        y, same = module(x, other=tokens)
        assert_relative(y, expected)
        assert torch.equal(same, tokens)


def test_tokens_alone_and_two_maps():
    def generate(self, tokens, other):
        return self.conv(self.text(tokens)[..., :1, None].expand(-1, -1, 24, 2))

    assert sz.convert(Model(generate), "healpix")(torch.randn(2, 3, 768)).shape == (2, 4, 48)
    net = sz.convert(Model(lambda self, x, fine: self.conv(x + F.avg_pool2d(fine, 2))), "healpix")
    assert net(torch.randn(2, 3, 192), torch.randn(2, 3, 768)).shape == (2, 4, 192)


def test_an_argument_that_could_be_either_must_be_named():
    model = Model(lambda self, x, other: (self.conv(x), self.text(other.flatten(1))))
    x, other = torch.randn(2, 3, 192), torch.randn(2, 1, 768)
    with pytest.raises(sz.InputError, match=r"\(2, 1, 768\).*maps="):
        sz.convert(model, "healpix")(x, other)
    assert_relative(sz.convert(model, "healpix", maps=["x"])(x, other)[1], model.text(other[:, 0]))
    with pytest.raises(sz.InputError, match="no argument 'image'"):
        sz.convert(model, "healpix", maps="image")


@pytest.mark.parametrize("kind", [ValueError, RuntimeError, AssertionError, sz.InputError, KeyError])
def test_the_models_own_error_keeps_its_type_and_its_words(kind):
    def function(self, x, other):
        raise kind("the width must be even")

    with pytest.raises(kind) as caught:
        sz.convert(nn.Sequential(Model(function)))(torch.randn(1, 3, 4, 8))
    assert (type(caught.value), caught.value.args) == (kind, ("the width must be even",))
    assert "layer '0'" in caught.value.__notes__[0]


def detect(self, x, positions):
    tokens = self.conv(x).flatten(2).mT
    hidden = torch.zeros_like(queries := self.queries.repeat(len(x), 1, 1))
    for _ in range(2):
        hidden = hidden + F.scaled_dot_product_attention(hidden + queries, tokens + positions, tokens)
    return hidden


def test_object_queries_are_no_position_table_and_counted_columns_are():
    x = torch.randn(2, 3, 8, 16)
    assert sz.convert(Model(lambda self, x, mask: detect(self, x, 0)))(x).shape == (2, 8, 4)
    net = sz.convert(
        Model(lambda self, x, mask: detect(self, x, mask.cumsum(2).flatten(1)[..., None].sin()))
    )
    with pytest.raises(sz.InputError, match=r"position table.*perspective views") as caught:
        net(x, torch.ones(2, 8, 16))
    assert "exclude" not in str(caught.value)


def test_the_positions_of_a_text_are_no_position_table():
    model = Model(lambda self, x, text: self.conv(x).mean((2, 3)) + (text + self.queries[:, :7]).mean(1))
    assert sz.convert(model)(torch.randn(2, 3, 8, 16), torch.randn(2, 7, 4)).shape == (2, 4)


@pytest.mark.parametrize("exclude", ["table", "holder"])
def test_an_excluded_table_is_resized_as_on_the_plane(exclude):
    def function(self, x, other):
        table = self.table if exclude == "table" else self.holder[0]
        return x[:, :1] + F.interpolate(
            table.permute(0, 1, 2, 3).double().to(x), x.shape[2:], mode="bicubic"
        )

    model, x = Model(function), torch.randn(2, 3, 8, 16)
    model.holder = nn.ParameterList([nn.init.normal_(model.table).clone()])
    net = sz.convert(model, exclude=[exclude])
    for module in (net, net, torch.compile(net, backend="eager", fullgraph=True)):
        assert_relative(module(x), model(x))


def test_what_an_input_picks_from_an_excluded_table_is_a_map():
    def decode(self, codes, other):
        return self.conv(self.queries[0, codes[:, 0], :3].permute(0, 3, 1, 2))

    sz.testing.assert_seamless(sz.convert(Model(decode), exclude="queries"), torch.randint(8, (2, 1, 4, 8)))


@pytest.mark.parametrize(
    "function",
    [
        lambda self, x, other: self.conv(x) + self.table if self.flag else self.conv(x),
        lambda self, x, other: self.conv(x) + (self.table if self.flag else 0),
        lambda self, x, other: self.conv(x) * (torch.linspace(0, 1, 8) if self.flag else 1),
    ],
)
def test_a_table_on_a_later_branch_is_refused(function):
    net, x = sz.convert(Model(function)), torch.randn(2, 3, 4, 8)
    assert torch.equal(net(x), net(x))
    net.flag = True
    for _ in range(2):
        with pytest.raises(sz.InputError, match="position table"):
            net(x)


@pytest.fixture
def model():
    layers = nn.ZeroPad2d(1), nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3, 1, 1)
    model = nn.Sequential(*layers, nn.MaxPool2d(3, 2, 1))
    model(torch.randn(2, 3, 8, 16))
    return model.eval()


@pytest.mark.parametrize("method", ["swhdc", "healpix"])
@pytest.mark.parametrize("options", [{}, {"pre_dispatch": True}])
def test_make_fx_records_every_step(model, method, options):
    net, shape = sz.convert(model, method), (192,) if method == "healpix" else (8, 16)
    graph, x = make_fx(net, **options)(torch.randn(2, 3, *shape)), torch.randn(2, 3, *shape)
    assert_relative(graph(x), net(x))


def test_fx_comes_before_converting():
    model, x = torchvision.models.resnet18().eval(), torch.randn(1, 3, 32, 64)
    net = sz.convert(model)
    for trace in (torch.fx.symbolic_trace, lambda net: create_feature_extractor(net, ["layer1"])):
        with pytest.raises(sz.InputError, match="trace the planar model and convert the result"):
            trace(sz.convert(model))
    assert_relative(sz.convert(torch.fx.symbolic_trace(model))(x), net(x))
    extractor, expected = (
        sz.convert(create_feature_extractor(model, ["layer1"])),
        nn.Sequential(*net.children())[:5](x),
    )
    for module in (extractor, deepcopy(extractor).train().eval(), pickle.loads(pickle.dumps(extractor))):
        assert_relative(module(x)["layer1"], expected)
    functional = sz.convert(torch.fx.symbolic_trace(lambda x: F.max_pool2d(x, 3, 1, 1)))
    functional.recompile()
    for module in (functional, deepcopy(functional), sz.convert(functional)):
        sz.testing.assert_seamless(module, x)


def test_fused_layers_stay_spherical(model):
    net, x = sz.convert(model), torch.randn(2, 3, 8, 16)
    fused = quantization.fuse_modules(net, [["1", "2", "3"]])
    assert isinstance(fused[2], nn.Identity)
    assert_relative(fused(x), net(x))


def test_static_quantisation_is_refused_and_dynamic_runs(model):
    net, x = sz.convert(nn.Sequential(model, nn.Linear(8, 2))), torch.randn(2, 3, 8, 16)
    assert_relative(quantization.quantize_dynamic(net)(x), net(x), 5e-2)
    net.qconfig = quantization.default_qconfig
    with pytest.raises(sz.InputError, match="static quantisation"):
        quantization.prepare(net)


@dataclass
class Output:
    latent: SimpleNamespace


_pytree.register_pytree_node(
    Output, lambda output: ([output.latent], None), lambda parts, _: Output(*parts)
)


def test_the_checks_look_into_any_result(model):
    x = torch.randn(2, 3, 8, 16)
    sz.testing.assert_seamless(lambda x: Output(SimpleNamespace(mean=sz.convert(model)(x))), x)
    with pytest.raises(AssertionError, match=r"output\.latent\.mean"):
        sz.testing.assert_seamless(lambda x: Output(SimpleNamespace(mean=model(x))), x)
