import pytest
import torch
from torch import nn

import spherize as sz


@pytest.fixture
def model():
    layers = [nn.ZeroPad2d(1), nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Conv2d(4, 4, 1)]
    return nn.Sequential(*layers, nn.Conv2d(4, 4, 2, 2), nn.Upsample(scale_factor=2), nn.MaxPool2d(2))


def test_each_operation_has_a_row(model):
    table = sz.describe(sz.convert(model, "tangent", exclude=["7"]), torch.randn(2, 3, 8, 16))
    assert [row[:3] for row in table.operations] == [
        ("0", "pad", "part of the next window"),
        ("1", "conv2d 3×3", "tangent"),
        ("4", "conv2d 1×1", "unchanged"),
        ("5", "conv2d 2×2", "wrap"),
        ("6", "interpolate", "wrap"),
        ("7", "max_pool2d 2×2", "planar (excluded)"),
    ]
    assert table.splitlines()[4].split() == [
        "5",
        "conv2d",
        "2×2",
        "wrap",
        "(2,",
        "4,",
        "8,",
        "16)",
        "(2,",
        "4,",
        "4,",
        "8)",
        "planar",
    ]


@pytest.mark.parametrize(
    ("layer", "method", "algorithm"),
    [
        (nn.Conv2d(3, 32, 3, 2, 1), "swhdc", "im2col-thin"),
        (nn.Conv2d(8, 8, 3, 1, 1), "swhdc", "shift-blend"),
        (nn.Conv2d(8, 8, 3, 1, 1), "wrap", "halo"),
        (nn.Conv2d(8, 8, 3, 1, 1), "tangent", "im2col"),
        (nn.Conv2d(8, 8, 3, 1, 1, groups=2), "tangent", "im2col-grouped"),
        (nn.Conv2d(8, 600, 3, 1, 1), "swhdc", "im2col-small"),
        (nn.Conv2d(32, 32, 3, 1, 1), "swhdc", "winograd"),
        (nn.Conv2d(32, 32, 3, 1, 1, groups=32), "wrap", "depthwise"),
    ],
)
def test_a_convolution_shows_its_algorithm(layer, method, algorithm):
    table = sz.describe(sz.convert(layer, method), torch.randn(1, layer.in_channels, 16, 32))
    assert table.operations[0].algorithm == algorithm == table.split()[-1]


def test_nothing_changes(model):
    net, x = sz.convert(model, "healpix"), torch.randn(2, 3, 192)
    random_state = torch.get_rng_state()
    assert "healpix" in sz.describe(net, x)
    assert net[2].training
    assert net[2].num_batches_tracked == 0
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_planar_model_is_refused(model):
    with pytest.raises(sz.InputError, match=r"sz\.convert"):
        sz.describe(model, torch.randn(2, 3, 8, 16))


def test_the_checks_tell_spherical_from_planar(model):
    x, maps = torch.randn(2, 3, 8, 16), torch.randn(2, 3, 192)
    sz.testing.assert_seamless(sz.convert(model), x, columns=2)
    sz.testing.assert_rotates(sz.convert(model, "healpix"), maps)
    with pytest.raises(AssertionError, match="roll by 8 columns"):
        sz.testing.assert_seamless(model, x)
    with pytest.raises(AssertionError, match="turn by 90°"):
        sz.testing.assert_rotates(nn.Conv1d(3, 3, 3, padding=1), maps)
    with pytest.raises(sz.InputError, match="no whole number"):
        sz.testing.assert_seamless(sz.convert(model), x, columns=1)
