"""Pads, crops and writes: what a converted model remembers of a tensor, and for how long."""

import io

import pytest
import torch
import torch.nn.functional as F
from references import assert_relative, assert_same_function
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import spherize as sz


class Program(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.conv, self.valid = nn.Conv2d(3, 3, 3, padding=1), nn.Conv2d(3, 3, 3)

    def forward(self, x):
        return self.function(self, x)


def converted(function, method="swhdc"):
    torch.manual_seed(0)
    return sz.convert(Program(function), method)


def maps_for(method):
    return torch.randn(2, 3, 192) if method == "healpix" else torch.randn(2, 3, 8, 16)


def through_a_view(self, x):
    y = self.conv(x)
    y.view(len(y), -1).clamp_(min=0)
    return y


def through_flatten(self, x):
    y = self.conv(x) + 0
    F.relu(y.flatten(1)[:, :], inplace=True)
    return y


def through_its_base(self, x):
    y = self.conv(x)
    first, second = y.view(-1), y.view(len(y), -1)
    first.clamp_(min=0)
    return second.view_as(y)


@pytest.mark.parametrize("method", ["swhdc", "healpix"])
@pytest.mark.parametrize("function", [through_a_view, through_flatten, through_its_base])
def test_a_write_to_a_view_reaches_its_map(function, method):
    net, expected = converted(function, method), converted(lambda self, x: self.conv(x).relu(), method)
    x = maps_for(method)
    assert_same_function(net.double(), expected.double(), x.double())
    with torch.inference_mode():
        assert_relative(net(x.double()), expected(x.double()))


@pytest.mark.parametrize("method", ["swhdc", "healpix"])
def test_a_write_to_a_view_reaches_its_map_in_a_graph(method):
    net, x = converted(through_a_view, method), maps_for(method)
    expected = converted(lambda self, x: self.conv(x).relu(), method)(x)
    torch.compiler.reset()
    assert_relative(torch.compile(net, backend="aot_eager", fullgraph=True)(x), expected)
    assert_relative(torch.export.export(net, (x,)).module()(x), expected)
    assert_relative(torch.vmap(net)(x[None])[0], expected)


@pytest.mark.parametrize("method", ["swhdc", "tangent", "wrap"])
def test_a_pad_is_mirrored_with_its_map(method):
    x = maps_for(method)
    first = converted(lambda self, x: self.valid(F.pad(x, (2, 0, 2, 0)).flip(2, 3)), method)
    second = converted(lambda self, x: self.valid(F.pad(x.flip(2, 3), (0, 2, 0, 2))), method)
    assert_relative(first(x), second(x))


def test_no_record_leaves_the_model():
    pad, conv, seen = (
        sz.convert(nn.Sequential(nn.ZeroPad2d(1), nn.ReLU())),
        sz.convert(nn.Conv2d(3, 2, 3)),
        [],
    )
    pad[0].register_forward_hook(lambda module, args, y: seen.append(y))
    x, layer = torch.randn(2, 3, 8, 16), sz.nn.SWHDConv2d(3, 2, 3)
    for y in (pad(x), *seen, torch.compile(pad, backend="eager", fullgraph=True)(x)):
        assert torch.equal(conv(y), conv(y.clone()))
        assert torch.equal(layer(y), layer(y.clone()))
    torch.save(pad(x), file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue())).shape == (2, 3, 10, 18)


def test_a_slice_of_a_sequence_joins_its_pad_and_its_window():
    net, x = (
        sz.convert(nn.Sequential(nn.ZeroPad2d(1), nn.Conv2d(3, 2, 3), nn.Identity())),
        maps_for("swhdc"),
    )
    assert torch.equal(net[:2](x), net(x))


class PaddingUNet(nn.Module):
    def __init__(self, is_centred, conv=nn.Conv2d):
        super().__init__()
        self.is_centred, self.norm = is_centred, nn.BatchNorm2d(4)
        self.first, self.down = conv(3, 4, 3, padding=1), conv(4, 4, 3, 2, 1)
        self.up, self.last = nn.ConvTranspose2d(4, 4, 4, 2, 1), conv(8, 2, 3, padding=1)

    def forward(self, x):
        height, width = x.shape[2:]
        left = -width % 16 // 2 * self.is_centred
        skip = self.first(F.pad(x, (left, -width % 16 - left, 0, -height % 16)))
        y = F.max_pool2d(self.norm(self.down(skip)).relu(), 2)
        y = self.up(F.interpolate(y, scale_factor=2, mode="bilinear"))
        return self.last(torch.cat([skip, y], 1))[..., :height, left : left + width]


@pytest.mark.parametrize("method", ["swhdc", "tangent", "wrap"])
@pytest.mark.parametrize("is_centred", [False, True])
@pytest.mark.parametrize("conv", [nn.Conv2d, sz.nn.SWHDConv2d])
def test_padding_to_a_multiple_running_and_cropping_closes_the_seam(method, is_centred, conv):
    net, x = sz.convert(PaddingUNet(is_centred, conv), method), torch.randn(2, 3, 10, 20)
    assert net(x).shape == (2, 2, 10, 20)
    sz.testing.assert_seamless(net, x, columns=4)
    with pytest.raises(sz.InputError, match="does not close at those strides"):
        net(torch.randn(2, 3, 11, 22))


def test_a_compiled_model_closes_that_seam_too():
    net, x = sz.convert(PaddingUNet(True)).eval(), torch.randn(2, 3, 10, 20)
    assert_relative(torch.compile(net, backend="eager", fullgraph=True)(x), net(x))
    sz.testing.assert_seamless(torch.export.export(net, (x,)).module().forward, x, columns=4)


def test_a_crop_undoes_an_odd_width():
    def function(self, x):
        return self.conv(F.interpolate(F.max_pool2d(x, 2, ceil_mode=True), scale_factor=2)[..., :15])

    assert converted(function)(torch.randn(1, 3, 8, 15)).shape == (1, 3, 8, 15)


def test_columns_that_are_joined_to_a_map_pad_it():
    def by_hand(self, x):
        return self.valid(F.pad(torch.cat([x[..., -1:], x, x[..., :1]], 3), (0, 0, 1, 1)))

    x = maps_for("swhdc")
    assert_relative(converted(by_hand)(x), converted(lambda self, x: self.valid(F.pad(x, (1,) * 4)))(x))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda self, x: torch.cat([self.conv(x[..., :4, i : i + 8]) for i in (0, 8)], 3), "rows|tile"),
        (lambda self, x: torch.cat([self.conv(tile.relu()) for tile in x.chunk(2, -1)], 3), "tile"),
        (lambda self, x: self.conv(x.unflatten(3, (2, 8)).movedim(3, 0).flatten(0, 1)), "tile"),
        (lambda self, x: self.conv(x[:, :, :4]), "band"),
        (lambda self, x: self.conv(x.mT).mT, "transposed"),
        (lambda self, x: self.conv(torch.einsum("bchw->bcwh", x)), "transposed"),
        (lambda self, x: self.valid(F.pad(x, (1, 1, 1, 1)).roll(3, 3)), "hides where the seam is"),
        (lambda self, x: F.pad(x[..., :-1], (1, 0)), "pad first"),
    ],
)
def test_a_window_on_what_is_no_whole_map_is_refused(function, cause):
    with pytest.raises(sz.InputError, match=cause):
        converted(function)(maps_for("swhdc"))


@pytest.mark.parametrize("function", [lambda self, x: self.conv(x.flip(3)), lambda self, x: x[..., 1:]])
def test_faces_cannot_be_flipped_or_cropped(function):
    with pytest.raises(sz.InputError, match="faces of a HEALPix map"):
        converted(function, "healpix")(maps_for("healpix"))


@pytest.mark.parametrize("method", ["swhdc", "tangent", "wrap"])
def test_circular_padding_keeps_the_poles_apart(method):
    zeros, x = nn.Conv2d(3, 2, 3, padding=1), maps_for(method)
    circular, layer = (
        kind(3, 2, 3, padding=1, padding_mode="circular") for kind in (nn.Conv2d, sz.nn.SWHDConv2d)
    )
    for twin in (circular, layer):
        twin.load_state_dict(zeros.state_dict())
    assert_relative(sz.convert(circular, method)(x), sz.convert(zeros, method)(x))
    assert_relative(layer(x), sz.convert(zeros)(x))


def test_a_healpix_layer_takes_no_padding_mode():
    with pytest.raises(sz.InputError, match="padding_mode='reflect'"):
        sz.nn.HealpixConv(3, 2, 3, padding=1, padding_mode="reflect")


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls.append((func.overloadpacket.__name__, args))
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("method", ["swhdc", "healpix", "wrap", "excluded"])
@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
def test_dilated_gradients_are_never_taken_in_half_precision(method, kind):
    """oneDNN gets those wrong on CPUs with bf16, so this looks at the operators, which any CPU shows."""
    model = nn.Sequential(nn.Conv2d(3, 24, 3, padding=1), kind(24, 24, 3, padding=2, dilation=2))
    net = sz.convert(model, "wrap", exclude="1") if method == "excluded" else sz.convert(model, method)
    x = torch.randn(2, 3, 12 * 4**5) if method == "healpix" else torch.randn(2, 3, 16, 32)
    (expected,) = torch.autograd.grad(net(x).square().sum(), net[1].weight)
    with torch.autocast("cpu", torch.bfloat16):
        y = net(x)
    with Operators() as operators:
        (gradient,) = torch.autograd.grad(y.float().square().sum(), net[1].weight)
    types = [
        args[1].dtype
        for name, args in operators.calls
        if name == "convolution_backward" and max(args[6]) > 1
    ]
    assert (y.dtype, set(types)) == (torch.bfloat16, {torch.float32})
    assert_relative(gradient, expected, 2e-2)


def test_antialiased_resizing_probes_with_no_empty_batch():
    """CUDA's kernel refuses one."""
    net = converted(lambda self, x: F.interpolate(x, scale_factor=0.5, mode="bilinear", antialias=True))
    with Operators() as operators:
        assert net(maps_for("swhdc")).shape == (2, 3, 4, 8)
    assert [len(args[0]) for name, args in operators.calls if "upsample" in name] == [2]
