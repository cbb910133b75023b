import random

import pytest
import references
import torch
from references import assert_relative, assert_same_function
from torch.utils.flop_counter import FlopCounterMode

import spherize as sz
from spherize._conv import plan
from spherize.nn.functional import swhd_conv2d


def random_case(seed):
    pick = random.Random(seed).choice
    kernel = pick([1, 2, 3, 3, 5]), pick([3, 3, 5, 7])
    stride, dilation = (pick([1, 1, 2, 3]), pick([1, 1, 2, 3])), (pick([1, 2]), pick([1, 1, 2, 3]))
    padding = tuple(pick([d * (k // 2)] * 4 + [0, 1, k]) for k, d in zip(kernel, dilation, strict=True))
    groups, inputs, outputs = pick([1, 1, 1, 2, 5]), pick([1, 2, 3, 17]), pick([1, 2, 5, 20])
    height = max(pick([1, 2, 5, 8, 17]), dilation[0] * (kernel[0] - 1) + 1 - 2 * padding[0])
    x = torch.randn(pick([1, 3]), groups * inputs, height, pick([1, 2, 3, 7, 16, 33]))
    tensors = x, torch.randn(groups * outputs, inputs, *kernel), torch.randn(groups * outputs)
    return tensors, (stride, padding, dilation, groups, pick([1, 2, 3, 4, 4, 4, 7]))


@pytest.mark.parametrize("seed", range(150))
def test_values_and_gradients_equal_the_equations(seed, device):
    tensors, options = random_case(seed)
    for layer in (swhd_conv2d, sz.nn.reference.swhd_conv2d):
        assert_same_function(
            lambda *t, layer=layer: layer(*t, *options),
            lambda *t: references.swhdc(*t, *options),
            *(tensor.to(device) for tensor in tensors),
        )


@pytest.mark.parametrize("seed", range(150))
def test_the_exported_form_equals_the_equations(seed, monkeypatch):
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    tensors, options = random_case(seed)
    assert_same_function(
        lambda *t: swhd_conv2d(*t, *options), lambda *t: references.swhdc(*t, *options), *tensors
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_batch_in_blocks_and_in_float64(seed, monkeypatch):
    monkeypatch.setattr(plan, "CPU_BLOCK_BYTES", 1)
    (x, weight, bias), options = random_case(seed)
    assert_same_function(
        lambda *t: swhd_conv2d(*t, *options),
        lambda *t: references.swhdc(*t, *options),
        *(tensor.double() for tensor in (x.repeat(2, 1, 1, 1), weight, bias)),
        tolerance=1e-12,
    )


@pytest.mark.parametrize("stride", [1, 2])
def test_autocast(stride, device):
    layer = sz.nn.SWHDConv2d(8, 8, 3, stride, 1).to(device)
    x = torch.randn(2, 8, 16, 32, device=device)
    with torch.autocast(device, torch.bfloat16):
        y = layer(x)
    (gradient,) = torch.autograd.grad(y.float().square().sum(), layer.weight)
    assert y.dtype == torch.bfloat16
    assert_relative(y, layer(x), 2e-2)
    assert_relative(gradient, torch.autograd.grad(layer(x).square().sum(), layer.weight)[0], 2e-2)


@pytest.mark.parametrize(("inputs", "stride"), [(32, 1), (32, 2), (3, 1)])
def test_multiplies_no_more_than_the_planar_layer(inputs, stride):
    x, weight = torch.randn(1, inputs, 16, 32), torch.randn(32, inputs, 3, 3)
    with FlopCounterMode(display=False) as spherical:
        swhd_conv2d(x, weight, None, stride, 1)
    with FlopCounterMode(display=False) as planar:
        torch.conv2d(x, weight, None, stride, 1)
    assert spherical.get_total_flops() <= planar.get_total_flops()


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
def test_rows_are_padded_as_the_planar_layer_pads_them(mode):
    planar = torch.nn.Conv2d(2, 3, 3, padding="same", padding_mode=mode)
    layer = sz.nn.SWHDConv2d(2, 3, 3, padding="same", padding_mode=mode)
    layer.load_state_dict(planar.state_dict())
    x = torch.randn(2, 2, 6, 12)
    rows = torch.nn.functional.pad(
        x, (0, 0, 1, 1), mode if mode in ("reflect", "replicate") else "constant"
    )
    expected = references.swhdc(rows, planar.weight, planar.bias, (1, 1), (0, 1), (1, 1), 1, 4)
    for module in (layer, sz.convert(planar), sz.convert(layer)):
        assert_relative(module(x), expected)
        assert_relative(module(x[0]), expected[0])


def test_keeps_the_memory_format():
    layer, x = sz.nn.SWHDConv2d(4, 4, 3, padding=1), torch.randn(2, 4, 4, 8)
    assert layer(x).is_contiguous()
    assert layer(x.to(memory_format=torch.channels_last)).is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 5, 8, 8), {}, r"channels of an input \(1, 5, 8, 8\)"),
        ((8, 8), {}, r"got \(8, 8\)"),
        ((1, 2, 2, 8), {}, "taller"),
        ((1, 2, 8, 8), {"max_dilation": 0}, "max_dilation"),
        ((1, 2, 8, 8), {"stride": 0}, "positive"),
        ((1, 2, 8, 8), {"padding": "same", "stride": 2}, "stride 1"),
    ],
)
def test_bad_arguments_are_explained(shape, options, message):
    with pytest.raises(sz.InputError, match=message):
        swhd_conv2d(torch.ones(shape), torch.ones(3, 2, 3, 3), **options)
