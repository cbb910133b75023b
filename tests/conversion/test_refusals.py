"""What would silently stay planar is an error that names its layer."""

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

import spherize as sz


class Layer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.weight, self.table = (
            nn.Parameter(torch.randn(3, 3, 3, 3)),
            nn.Parameter(torch.randn(1, 3, 4, 4)),
        )

    def forward(self, x):
        return self.function(self, x)


def converted(function, method="swhdc", **options):
    return sz.convert(nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), Layer(function)), method, **options)


def with_coordinates(self, x):
    columns = torch.linspace(-1, 1, x.shape[3]).to(x)
    return torch.cat([x, columns.expand(len(x), 1, *x.shape[2:])], 1)


def with_table(self, x):
    return x + F.interpolate(self.table, x.shape[2:], mode="bilinear").to(x)


@pytest.fixture
def x():
    return torch.randn(2, 3, 8, 16)


@pytest.mark.parametrize(
    "function",
    [
        lambda self, x: F.unfold(x, 3),
        lambda self, x: x.unfold(3, 3, 1),
        lambda self, x: F.grid_sample(x, torch.zeros(2, 4, 4, 2), align_corners=False),
        lambda self, x: F.fractional_max_pool2d(x, 2, 3),
        lambda self, x: torch.ops.aten.conv2d.default(x, self.weight),
        lambda self, x: torchvision.ops.deform_conv2d(x, torch.zeros(2, 18, 6, 14), self.weight),
        lambda self, x: F.conv3d(x[:, :, None], self.weight[:, :, None]),
        lambda self, x: F.max_pool3d(x[:, :, None], (1, 3, 3), 1),
        with_coordinates,
    ],
)
def test_planar_operations_are_refused_until_excluded(function, x):
    net = converted(function)
    for _ in range(2):
        with pytest.raises(sz.InputError, match=r"in layer '1': .*exclude=\['1'\]"):
            net(x)
    assert converted(function, exclude=["1"])(x).isfinite().all()


def test_a_position_table_is_refused_until_excluded(x):
    with pytest.raises(sz.InputError, match=r"'1.table' is a fixed position table.*exclude=\['1.table'\]"):
        converted(with_table)(x)
    assert converted(with_table, exclude=["1.table"])(x).shape == x.shape
    with pytest.raises(Exception, match="fixed position table"):
        torch.compile(converted(with_table), backend="eager", fullgraph=True)(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda self, x: x * self.table[:, :, :1, :1],
        lambda self, x: x.permute(0, 2, 3, 1) * self.table[0, :, 0, 0],
        lambda self, x: x * torch.linspace(0, 3, 8).sin()[:, None],  # by latitude
        lambda self, x: x + torch.randn(x.shape),
        lambda self, x: F.conv2d(x, self.weight * x.mean()),
        lambda self, x: F.conv2d(x, (self.weight * x.mean((2, 3))[:, None, :, None, None]).mean(0)),
        lambda self, x: F.conv2d(x, self.weight * x.mean((0, 2, 3))[:, None, None]),
        lambda self, x: x.unfold(3, 2, 2),
        lambda self, x: F.avg_pool3d(x[:, None], (3, 1, 1), 1),
    ],
)
def test_what_only_resembles_them_runs(function, x):
    assert converted(function)(x).isfinite().all()


@pytest.mark.parametrize(
    "function", [lambda self, x: x.roll(1, 3), lambda self, x: torch.fft.rfft2(x).real]
)
def test_faces_are_not_periodic(function):
    with pytest.raises(sz.InputError, match="in layer '1'"):
        converted(function, "healpix")(torch.randn(1, 3, 192))


def test_a_linear_layer_of_another_size_is_named(x):
    net = sz.convert(nn.Sequential(nn.Conv2d(3, 1, 3), nn.Flatten(), nn.Linear(6 * 14, 2)))
    with pytest.raises(sz.InputError, match=r"in layer '2'.*96.*pool globally") as caught:
        net(x)
    assert isinstance(caught.value, RuntimeError)


def test_other_errors_pass_unchanged(x):
    with pytest.raises(RuntimeError, match="type") as caught:
        converted(lambda self, x: x)(x.double())
    assert not isinstance(caught.value, sz.InputError)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_graphs_cannot_be_converted_or_scripted(x):
    conv = nn.Conv2d(3, 3, 3)
    for graph in (torch.jit.script(conv), torch.compile(conv), torch.export.export(conv, (x,)).module()):
        with pytest.raises(sz.InputError, match="made from"):
            sz.convert(graph)
    with pytest.raises(sz.InputError, match="script"):
        torch.jit.script(sz.convert(conv))
    with pytest.raises(sz.InputError, match="choose from swhdc"):
        sz.convert(conv, "sphere")


def test_a_failed_call_leaves_other_models_planar(x):
    with pytest.raises(sz.InputError):
        sz.convert(nn.Conv2d(5, 3, 3))(x)
    assert F.conv2d(x, torch.ones(1, 3, 3, 3)).shape == (2, 1, 6, 14)
