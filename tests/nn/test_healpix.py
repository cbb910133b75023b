import math
import random
from functools import partial

import healpy
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from references import assert_relative, assert_same_function, on_faces
from torch import nn

import spherize as sz
from spherize.nn import functional

LEVELS = range(7)


def maps(level, channels=3, device="cpu"):
    return torch.randn(2, channels, 12 * 4**level, device=device)


def healpy_neighbours(level):
    return torch.tensor(healpy.get_all_neighbours(2**level, np.arange(12 * 4**level), nest=True).T)


def gathered(x, level, fill):
    """(B, C, pixels, 9): W, NW, N, SW, self, NE, S, SE, E."""
    table = torch.cat([healpy_neighbours(level), torch.arange(x.shape[2])[:, None]], dim=1)
    return F.pad(x, (0, 1), value=fill)[:, :, table[:, [1, 2, 3, 0, 8, 4, 7, 6, 5]]]


@pytest.mark.parametrize("level", LEVELS)
def test_convolution_equals_the_papers_gather(level, device):
    def slow(x, weight, bias):
        return torch.einsum("bipk,oik->bop", gathered(x, level, 0), weight.flatten(2)) + bias[:, None]

    tensors = maps(level, 3, device), torch.randn(4, 3, 3, 3, device=device), torch.randn(4, device=device)
    assert_same_function(functional.healpix_conv, slow, *tensors)
    assert_same_function(partial(functional.healpix_conv, padding=1), slow, *tensors)
    neighbours = healpy_neighbours(level).to(device)
    assert_same_function(partial(sz.nn.reference.healpix_conv, neighbours=neighbours), slow, *tensors)
    step = 4 if level else 1  # a stride of 2 is centred on child 2
    strided = partial(functional.healpix_conv, stride=2, padding=1)
    assert_same_function(strided, lambda *t: slow(*t)[:, :, step // 2 :: step], *tensors)


@pytest.mark.parametrize("level", LEVELS)
def test_pooling_equals_the_papers_gather(level, device):
    def children(x):
        return x.unflatten(2, (-1, 4 if level else 1))

    cases = [
        (nn.MaxPool2d(2), sz.nn.HealpixMaxPool(2), lambda x: children(x).amax(3)),
        (nn.AvgPool2d(2), sz.nn.HealpixAvgPool(2), lambda x: children(x).mean(3)),
        (
            nn.MaxPool2d(3, 1, 1),
            sz.nn.HealpixMaxPool(3, 1),
            lambda x: gathered(x, level, -math.inf).amax(3),
        ),
        (nn.AvgPool2d(3, 1, 1), sz.nn.HealpixAvgPool(3, 1), lambda x: gathered(x, level, 0).mean(3)),
        (
            nn.AvgPool2d(3, 1, 1, count_include_pad=False),
            sz.nn.HealpixAvgPool(3, 1, count_include_pad=False),
            lambda x: gathered(x, level, math.nan).nanmean(3),
        ),
        (
            nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
            sz.nn.HealpixGlobalPool(),
            lambda x: x.mean(2),
        ),
        (
            nn.Sequential(nn.AdaptiveMaxPool2d(1), nn.Flatten()),
            sz.nn.HealpixGlobalPool("max"),
            lambda x: x.amax(2),
        ),
    ]
    x = (maps(level, 3, device) - 2).double()
    for planar, layer, slow in cases:
        assert_same_function(layer, slow, x)
        assert_same_function(sz.convert(planar, "healpix"), slow, x)


@pytest.mark.parametrize("seed", range(80))
def test_any_window_acts_as_the_planar_one_on_a_face_with_a_halo(seed, device):
    pick = random.Random(seed).choice
    level, down, dilation, groups = (
        pick([0, 1, 2, 3]),
        pick([0, 0, 1, 2]),
        pick([1, 1, 2, 3]),
        pick([1, 2, 4]),
    )
    kernel = pick([(1, 1), (3, 3), (5, 5), (7, 7), (1, 7), (5, 3)])
    padding = tuple(dilation * (size // 2) for size in kernel)
    stride = 2 ** min(down, level)

    def slow(x, weight):
        planar = partial(F.conv2d, weight=weight, stride=stride, dilation=dilation, groups=groups)
        return on_faces(planar, x, padding, max(level - down, 0))

    fast = partial(
        functional.healpix_conv, stride=2**down, padding=padding, dilation=dilation, groups=groups
    )
    assert_same_function(
        fast, slow, maps(level, 4, device), torch.randn(8, 4 // groups, *kernel, device=device)
    )


@pytest.mark.parametrize(
    ("planar", "before", "down"),
    [
        (nn.Conv2d(3, 2, 4, 2, 1), 1, 1),
        (nn.Conv2d(3, 2, 4, 4), 0, 2),
        (nn.Conv2d(3, 2, 3, 2), 1, 1),
        (nn.Conv2d(3, 2, 2), 0, 0),
        (nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(3, 2, 3, 2)), 0, 1),
        (nn.Conv2d(3, 2, 5, padding=2, padding_mode="reflect"), 2, 0),
    ],
)
def test_even_unpadded_and_pad_first_windows(planar, before, down):
    conv, x = list(planar.modules())[-1], maps(2)
    expected = on_faces(
        lambda x: F.conv2d(x, conv.weight, conv.bias, conv.stride), x, (before, before), 2 - down
    )
    assert_relative(sz.convert(planar, "healpix")(x), expected)


def test_two_by_two_windows_meet_the_children():
    weight = torch.tensor([[2.0, 3], [0, 1]]).view(1, 1, 2, 2)
    children = functional.healpix_conv_transpose(torch.ones(1, 1, 12), weight, stride=2)
    assert children.flatten().tolist() == [0, 1, 2, 3] * 12
    assert functional.healpix_conv(children, weight, stride=2).flatten().tolist() == [14] * 12


@pytest.mark.parametrize("level", range(4))
@pytest.mark.parametrize(
    ("kernel", "stride", "padding"), [(4, 2, 1), (3, 2, 1), (3, 1, 1), (8, 4, 2), (1, 2, 0)]
)
def test_transposed_convolution(level, kernel, stride, padding):
    layer = sz.nn.HealpixConvTranspose(3, 2, kernel, stride, padding).double()

    def planar(x):
        start = 4 * stride + padding
        return F.conv_transpose2d(x, layer.weight, layer.bias, stride)[..., start:, start:]

    up = level + stride.bit_length() - 1
    assert_same_function(layer, lambda x: on_faces(planar, x, (4, 4), up), maps(level).double())


@pytest.mark.parametrize("level", range(4))
@pytest.mark.parametrize("up", [1, 2])
def test_upsampling(level, up, device):
    def planar(x):
        return F.interpolate(x, scale_factor=2**up, mode="bilinear")[..., 2**up :, 2**up :]

    def bilinear(x):
        return on_faces(planar, x, (1, 1), level + up) / on_faces(
            planar, torch.ones_like(x), (1, 1), level + up
        )

    x = maps(level, 3, device)
    assert_same_function(
        sz.nn.HealpixUpsample(scale_factor=2**up), lambda x: x.repeat_interleave(4**up, 2), x
    )
    assert_same_function(sz.nn.HealpixUpsample(scale_factor=2**up, mode="bilinear"), bilinear, x)
    by_size = nn.Upsample((12 * 2 ** (level + up), 2 ** (level + up)), mode="bilinear", align_corners=True)
    assert_same_function(sz.convert(by_size, "healpix"), bilinear, x)


@pytest.mark.parametrize("level", [0, 5])
def test_an_empty_batch_keeps_its_shape(level):
    assert sz.nn.HealpixConv(3, 2, 3)(maps(level)[:0]).shape == (0, 2, 12 * 4**level)


def test_an_activation_in_place_gets_the_right_gradient():
    conv = nn.Conv2d(3, 4, 3, padding=1).double()
    in_place, plain = (sz.convert(nn.Sequential(conv, nn.ReLU(flag)), "healpix") for flag in (True, False))
    assert_same_function(in_place, plain, maps(2).double())


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, 3, 100), r"got \(1, 3, 100\).*sz.Healpix"),
        ((1, 3, 32, 64), r"got \(1, 3, 32, 64\).*swhdc"),
        ((3, 50), r"\(3, 50\)"),
    ],
)
def test_other_shapes_get_the_way_out(shape, message):
    for layer in (
        sz.nn.HealpixConv(3, 2, 3),
        sz.nn.HealpixGlobalPool(),
        sz.convert(nn.Conv2d(3, 2, 3), "healpix"),
    ):
        with pytest.raises(sz.InputError, match=message):
            layer(torch.ones(shape))


@pytest.mark.parametrize(
    "planar",
    [nn.Conv2d(3, 2, 3, 3), nn.MaxPool2d((2, 1)), nn.AdaptiveAvgPool2d(7), nn.Upsample(scale_factor=3)],
)
def test_what_has_no_meaning_is_refused_by_name(planar):
    with pytest.raises(sz.InputError, match=r"in layer '0'.*HEALPix"):
        sz.convert(nn.Sequential(planar), "healpix")(maps(2))
