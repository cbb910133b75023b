import random

import pytest
import references
import torch
from references import assert_relative, assert_same_function
from torch import nn

import spherize as sz
from spherize._ops.tangent import TangentOps


@pytest.mark.parametrize("seed", range(60))
def test_values_and_gradients_equal_the_definition(seed, device):
    pick = random.Random(seed).choice
    kernel = pick([(3, 3), (3, 3), (5, 5), (1, 3), (3, 1), (7, 3)])
    stride, dilation = (pick([1, 1, 2]), pick([1, 2, 3])), (pick([1, 2]), pick([1, 1, 3]))
    padding = tuple(pick([d * (k // 2)] * 3 + [0]) for k, d in zip(kernel, dilation, strict=True))
    groups, inputs, outputs = pick([1, 1, 3]), pick([1, 4]), pick([1, 5])
    height = max(pick([2, 5, 16]), dilation[0] * (kernel[0] - 1) + 1 - 2 * padding[0])
    x = torch.randn(2, groups * inputs, height, pick([7, 10, 32]))
    tensors = x, torch.randn(groups * outputs, inputs, *kernel), torch.randn(groups * outputs)
    assert_same_function(
        lambda *t: TangentOps().conv2d(*t, stride, padding, dilation, groups),
        lambda *t: references.tangent(*t, stride, padding, dilation, groups),
        *(tensor.to(device) for tensor in tensors),
    )


def test_the_equator_is_nearly_planar_and_the_poles_have_no_edge():
    conv, x = nn.Conv2d(2, 3, 3, padding=1), torch.randn(1, 2, 129, 258)
    net = sz.convert(conv, "tangent")
    assert_relative(net(x)[..., 64, 1:-1], conv(x)[..., 64, 1:-1], 2e-3)
    flat = net(torch.ones_like(x))
    assert_relative(flat, flat[..., 64:65, :1].expand_as(flat))


def test_a_pad_before_the_kernel_is_not_part_of_the_sphere():
    conv, x = nn.Conv2d(2, 3, 3), torch.randn(1, 2, 8, 16)
    net = sz.convert(nn.Sequential(nn.ReflectionPad2d(1), conv), "tangent")
    assert_relative(net(x), references.tangent(x, conv.weight, conv.bias, (1, 1), (1, 1), (1, 1), 1))


def test_an_even_kernel_only_wraps():
    conv, x = nn.Conv2d(2, 3, 4, 2, 1), torch.randn(1, 2, 8, 16)
    assert torch.equal(sz.convert(conv, "tangent")(x), sz.convert(conv, "wrap")(x))
