"""The algorithms that only wide layers take: Winograd, the depthwise kernel, and the vector stencil."""

import random

import pytest
import references
import torch
import torch.nn.functional as F
from references import assert_relative, assert_same_function
from torch import nn

import spherize as sz
from spherize._conv import gemm, plan, winograd, workspace


@pytest.fixture(params=[True, False], ids=["blas", "convolution"])
def products(request, monkeypatch):
    """Both ways to multiply, whichever this processor takes."""
    monkeypatch.setattr(gemm, "BLAS_IS_FASTER", request.param)


def definition(method, conv):
    options = conv.stride, conv.padding, conv.dilation, conv.groups

    def on_healpix(x, weight, bias):
        level = sz.Healpix.of_length(x.shape[2]).level - (conv.stride[0] - 1)
        return references.on_faces(
            lambda y: F.conv2d(y, weight, bias, conv.stride, 0, *options[2:]), x, conv.padding, level
        )

    return {
        "swhdc": lambda *tensors: references.swhdc(*tensors, *options, 4),
        "wrap": lambda *tensors: references.swhdc(*tensors, *options, 1),
        "tangent": lambda *tensors: references.tangent(*tensors, *options),
        "healpix": on_healpix,
    }[method]


def layer_and_tensors(method, conv, batch, pick):
    net = sz.convert(conv, method)
    shape = [pick([192, 768])] if method == "healpix" else [pick([8, 15, 18]), pick([14, 25])]

    def layer(x, weight, bias):
        return torch.func.functional_call(net, {"weight": weight, "bias": bias}, x)

    return layer, (torch.randn(batch, conv.in_channels, *shape), conv.weight, conv.bias)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("method", ["swhdc", "wrap", "healpix"])
def test_winograd(method, seed, monkeypatch, products):
    pick, calls, convolve = random.Random(seed).choice, [], winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda *args: calls.append(1) or convolve(*args))
    monkeypatch.setattr(plan, "CPU_BLOCK_BYTES", pick([1, 2**30]))
    conv = nn.Conv2d(pick([64, 75]), pick([9, 40, 64]), 3, padding=1)
    layer, tensors = layer_and_tensors(method, conv, 3, pick)
    assert_same_function(layer, definition(method, conv), *tensors)
    assert calls


@pytest.mark.parametrize(
    ("method", "shape"),
    [("swhdc", (30, 62)), ("swhdc", (31, 62)), ("wrap", (31, 61)), ("healpix", (3072,))],
)
def test_winograd_on_an_image_that_is_cut_into_bands(method, shape, monkeypatch, products):
    calls, bands = [], plan._bands
    monkeypatch.setattr(plan, "_bands", lambda *args: calls.append(args[1]) or bands(*args))
    monkeypatch.setattr(plan, "CPU_BLOCK_BYTES", 1)
    conv = nn.Conv2d(32, 32, 3, padding=1)
    layer, (_, *weights) = layer_and_tensors(method, conv, 2, random.Random(0).choice)
    assert_same_function(layer, definition(method, conv), torch.randn(2, 32, *shape), *weights)
    assert calls and all(calls)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("method", ["swhdc", "wrap", "tangent", "healpix"])
def test_depthwise(method, seed):
    pick = random.Random(seed).choice
    channels, kernel = pick([8, 13, 24, 32, 75]), pick([3, 5, 7])
    conv = nn.Conv2d(channels, channels, kernel, pick([1, 2]), kernel // 2, groups=channels)
    layer, (x, *weights) = layer_and_tensors(method, conv, pick([1, 3]), pick)
    assert_same_function(layer, definition(method, conv), x, *weights)
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(x, *weights).dtype == torch.bfloat16
        assert_same_function(layer, definition(method, conv), x, *weights, tolerance=2e-2)


@pytest.mark.parametrize("groups", [1, 64], ids=["winograd", "depthwise"])
@pytest.mark.parametrize("method", ["swhdc", "healpix"])
def test_gradients_of_gradients_and_empty_batches(method, groups, products):
    conv = nn.Conv2d(64, 64, 3, padding=1, groups=groups)
    layer, tensors = layer_and_tensors(method, conv, 2, random.Random(0).choice)

    def penalty(function):
        return lambda x, *weights: torch.autograd.grad(
            function(x, *weights).square().sum(), x, create_graph=True
        )[0]

    assert_same_function(penalty(layer), penalty(definition(method, conv)), *tensors, tolerance=1e-4)
    empty = layer(tensors[0][:0].requires_grad_(), *tensors[1:])
    assert torch.autograd.grad(empty.sum(), conv.weight)[0].abs().sum() == 0


@pytest.mark.parametrize("method", ["swhdc", "tangent", "healpix"])
def test_a_layer_keeps_only_what_the_planar_one_does(method):
    layer, tensors = layer_and_tensors(method, nn.Conv2d(16, 32, 3, 2, 1), 2, random.Random(0).choice)
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
        y = layer(*tensors)
    assert sum(kept) == tensors[0].numel() + tensors[1].numel()
    assert_relative(y, definition(method, nn.Conv2d(16, 32, 3, 2, 1))(*tensors))


@pytest.mark.parametrize("method", ["swhdc", "wrap", "healpix"])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 1)])
@pytest.mark.parametrize("block", [1, 2**17, 2**30])
def test_no_result_lies_in_the_workspace(method, kernel, stride, block, monkeypatch, products):
    monkeypatch.setattr(plan, "CPU_BLOCK_BYTES", block)
    net = sz.convert(nn.Conv2d(32, 32, kernel, stride, kernel // 2), method)
    first, second = torch.randn(2, 2, 32, *((192,) if method == "healpix" else (12, 16)))

    def results(x):
        x = (x if method == "healpix" else x.contiguous(memory_format=torch.channels_last)).requires_grad_()
        return (y := net(x)), *torch.autograd.grad(y.square().sum(), [x, *net.parameters()])

    expected = results(first)
    monkeypatch.setattr(workspace, "MIN_BYTES", 0)
    actual, _ = results(first), results(second)
    assert all(map(torch.equal, actual, expected))
