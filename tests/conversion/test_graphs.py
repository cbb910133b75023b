"""Compiled, exported and transformed models give what eager ones do."""

import pytest
import torch
import torch.nn.functional as F
from references import assert_relative, assert_same_function
from torch import nn
from torch.utils.checkpoint import checkpoint

import spherize as sz

pytestmark = pytest.mark.filterwarnings("ignore:.*(upsample|torch.jit)")


class EveryOperation(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.norm = nn.Parameter(torch.randn(4, 4, 3, 3)), nn.GroupNorm(2, 4)
        self.reflecting = nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect")
        self.depthwise, self.same = nn.Conv2d(4, 4, 5, 1, 2, groups=4), nn.Conv2d(4, 4, 2, padding="same")
        self.padded = nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.ReLU(), nn.Conv2d(4, 4, 3, 2))
        self.up, self.planar = nn.ConvTranspose2d(4, 4, 4, 2, 1), nn.Conv2d(4, 4, 3, padding=1)

    def convolve(self, x):
        return F.conv2d(x, self.weight)

    def forward(self, x):
        maps = [
            self.reflecting(x),
            self.depthwise(x),
            self.same(x),
            self.padded(x),
            self.up(x),
            self.planar(x),
            checkpoint(self.convolve, self.norm(F.pad(x, (1, 1, 1, 1))), use_reentrant=False),
            F.pad(x, (-1, 1, -1, 1)),
            F.pad(x, (1, 1, 1, 1))[..., 2:, :-2],
            F.max_pool2d(x, 3, 2, 1),
            F.max_pool2d(x, 3, 2, 1, return_indices=True)[0],
            F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
            F.lp_pool2d(x, 2, 3, 2),
            F.interpolate(x, [2 * size for size in x.shape[2:]], mode="bilinear"),
            F.upsample(x, scale_factor=2, mode="bilinear"),
            F.upsample_bilinear(x, scale_factor=2),
            F.pixel_shuffle(x, 2),
            F.adaptive_avg_pool2d(x, 1),
        ]
        return torch.cat([y.view(y.shape[0], -1) for y in maps], 1)


def maps_for(method, batch, level=2):
    shape = (12 * 4**level,) if method == "healpix" else (2 * 2**level, 4 * 2**level)
    return torch.randn(batch, 4, *shape, dtype=torch.float64)


@pytest.fixture(
    params=["swhdc", "healpix", *(pytest.param(m, marks=pytest.mark.sweep) for m in ("tangent", "wrap"))]
)
def method(request):
    torch.compiler.reset()
    return request.param


@pytest.fixture
def net(method):
    return sz.convert(EveryOperation(), method, exclude=["planar"]).double()


def test_compiled_whole_at_any_batch_and_size(net, method):
    compiled = torch.compile(net, fullgraph=True, backend="aot_eager")
    for batch, level in ((2, 2), (3, 2), (3, 1)):
        assert_same_function(compiled, net, maps_for(method, batch, level))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_function(compiled, net, maps_for(method, 5))


def test_compiled_in_parts(net, method):
    x = maps_for(method, 2)
    expected = net(x)
    net.padded.compile(backend="eager")
    net.depthwise.compile(backend="aot_eager")
    assert_relative(net(x), expected)


def test_compiled_around_a_graph_break(method):
    class Broken(EveryOperation):
        def forward(self, x):
            x = F.pad(x, (1, 1, 1, 1))
            torch._dynamo.graph_break()
            return self.depthwise(self.convolve(x))

    net = sz.convert(Broken(), method).double()
    assert_same_function(torch.compile(net, backend="aot_eager"), net, maps_for(method, 2))


def test_exported_with_a_dynamic_batch(net, method):
    program = torch.export.export(
        net, (maps_for(method, 2),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    x = maps_for(method, 3)
    assert_same_function(program.module(), net, x)
    assert "spherize" not in str([node.target for node in program.graph.nodes])


def test_traced(method):
    net, x = sz.convert(EveryOperation().padded, method).double(), maps_for(method, 2)
    assert_relative(torch.jit.trace(net, maps_for(method, 2))(x), net(x))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_compiled_checkpoint_of_a_function(method, reentrant):
    class Checkpointed(EveryOperation):
        def forward(self, x):
            return checkpoint(lambda x: F.conv2d(x, self.weight), x, use_reentrant=reentrant)

    net = sz.convert(Checkpointed(), method).double()
    assert_same_function(
        torch.compile(net, fullgraph=True, backend="aot_eager"), net.convolve, maps_for(method, 2)
    )


def test_function_transforms(method):
    net = sz.convert(nn.Sequential(nn.ZeroPad2d(1), nn.Conv2d(4, 4, 3, bias=False)), method).double()
    x, direction = maps_for(method, 3), maps_for(method, 3)
    assert_relative(torch.vmap(net)(x), net(x))
    assert_relative(torch.func.jvp(net, (x,), (direction,))[1], net(direction))
    with torch.autograd.forward_ad.dual_level():
        dual = net(torch.autograd.forward_ad.make_dual(x, direction))
        assert_relative(torch.autograd.forward_ad.unpack_dual(dual).tangent, net(direction))


@pytest.mark.parametrize(
    ("layer", "method"),
    [(sz.nn.SWHDConv2d, "swhdc"), (sz.nn.HealpixConv, "healpix")],
    ids=["swhdc", "healpix"],
)
def test_layers_compile_whole(layer, method):
    net = nn.Sequential(layer(4, 4, 3, padding=1), nn.ReLU(), layer(4, 2, 3, 2, 1)).double()
    assert_same_function(torch.compile(net, fullgraph=True, backend="aot_eager"), net, maps_for(method, 2))
