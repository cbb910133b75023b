import pytest
import torch
import torch.nn.functional as F
from references import assert_relative, assert_same_function, on_endless_strip
from torch import nn

import spherize as sz

CASES = [
    (nn.MaxPool2d, sz.nn.EquirectMaxPool2d, (3, 2, 1), {}, 6),
    (nn.MaxPool2d, sz.nn.EquirectMaxPool2d, (3, 2), {}, 6),
    (nn.MaxPool2d, sz.nn.EquirectMaxPool2d, (3, 2), {"ceil_mode": True}, 6),
    (nn.MaxPool2d, sz.nn.EquirectMaxPool2d, (2,), {}, 6),
    (nn.MaxPool2d, sz.nn.EquirectMaxPool2d, (3, 1, 1, 2), {}, 12),
    (nn.AvgPool2d, sz.nn.EquirectAvgPool2d, (3, 1, 1), {}, 12),
    (nn.AvgPool2d, sz.nn.EquirectAvgPool2d, (3, 2, 1), {"count_include_pad": False}, 6),
    (nn.AvgPool2d, sz.nn.EquirectAvgPool2d, (2, 2), {"ceil_mode": True, "count_include_pad": False}, 6),
    (nn.AvgPool2d, sz.nn.EquirectAvgPool2d, ((1, 29), 1, (0, 14)), {"divisor_override": 2}, 12),
    (nn.Conv2d, sz.nn.SWHDConv2d, (2, 3, 4, 2, 1), {}, 6),
    (nn.Conv2d, sz.nn.SWHDConv2d, (2, 3, 2), {"padding": "same"}, 12),
    (nn.Conv2d, sz.nn.SWHDConv2d, (2, 3, (3, 1), 2, (1, 0)), {}, 6),
    (nn.ConvTranspose2d, sz.nn.EquirectConvTranspose2d, (2, 3, 2, 2), {}, 24),
    (nn.ConvTranspose2d, sz.nn.EquirectConvTranspose2d, (2, 3, 4, 2, 1), {}, 24),
    (nn.ConvTranspose2d, sz.nn.EquirectConvTranspose2d, (2, 4, 3, 2, 2, 1, 2), {"dilation": 2}, 24),
    (nn.Upsample, sz.nn.EquirectUpsample, (), {"scale_factor": 2}, 24),
    (nn.Upsample, sz.nn.EquirectUpsample, (), {"scale_factor": 2, "mode": "bilinear"}, 24),
    (nn.Upsample, sz.nn.EquirectUpsample, (), {"scale_factor": 1.5, "mode": "bicubic"}, 18),
    (nn.Upsample, sz.nn.EquirectUpsample, (), {"scale_factor": 0.5, "mode": "bicubic"}, 6),
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("planar_class", "spherical_class", "args", "kwargs", "width"), CASES)
def test_equals_the_planar_layer_on_an_endless_strip(
    planar_class, spherical_class, args, kwargs, width, device
):
    planar, layer = planar_class(*args, **kwargs).double(), spherical_class(*args, **kwargs).double()
    layer.load_state_dict(planar.state_dict())
    x = torch.randn(2, 2, 7, 12, dtype=torch.float64, device=device)
    for module in (layer, sz.convert(planar)):
        assert_same_function(module.to(device), lambda x: on_endless_strip(planar, x, width), x)


def test_an_odd_width_keeps_its_last_column():
    x = torch.tensor([5.0, 0, 1, 2, 3]).repeat(1, 1, 2, 1)
    assert sz.nn.EquirectMaxPool2d(2)(x).flatten().tolist() == [5, 2, 5]


def test_align_corners_holds_for_rows_alone():
    x = torch.randn(1, 2, 4, 6)
    rows = F.interpolate(x, (9, 6), mode="bilinear", align_corners=True)
    expected = on_endless_strip(
        lambda x: F.interpolate(x, (9, x.shape[3] * 13 // 6), mode="bilinear"), rows, 13
    )
    assert_relative(sz.nn.EquirectUpsample((9, 13), mode="bilinear", align_corners=True)(x), expected)


def test_pooling_indices_point_into_the_input():
    x = torch.randn(2, 3, 6, 8)
    values, indices = sz.convert(nn.MaxPool2d(3, 2, 1, return_indices=True))(x)
    assert torch.equal(values, sz.nn.EquirectMaxPool2d(3, 2, 1)(x))
    assert torch.equal(x.flatten(2).gather(2, indices.flatten(2)), values.flatten(2))


def test_power_pooling_wraps():
    x, pool = torch.randn(1, 2, 5, 8), nn.LPPool2d(2, 3, 2)
    assert_same_function(sz.convert(pool), lambda x: on_endless_strip(pool, x, 4), x)
