"""Kernels have a version for several threads, which a worker of `pytest -n` would otherwise never run."""

import pytest
import torch
from references import assert_relative
from torch import nn

import spherize as sz


@pytest.mark.parametrize("method", ["swhdc", "tangent", "wrap", "healpix"])
def test_two_threads_give_what_one_gives(method, two_threads):
    layers = [nn.Conv2d(3, 32, 5, 1, 2), nn.Conv2d(32, 32, 3, 1, 1), nn.Conv2d(32, 32, 3, 1, 1, groups=32)]
    layers += [nn.Conv2d(32, 4, 3, 2, 1), nn.MaxPool2d(3, 2, 1)]
    net = sz.convert(nn.Sequential(*layers), method)
    photos = torch.randn(3, 3, 48, 96, requires_grad=True)

    def step():
        y = net(
            sz.resample(photos, sz.Equirect(48), sz.Healpix(4) if method == "healpix" else sz.Equirect(32))
        )
        return y, *torch.autograd.grad(y.square().sum(), [photos, *net.parameters()])

    together = step()
    torch.set_num_threads(1)
    for actual, expected in zip(together, step(), strict=True):
        assert_relative(actual, expected, 1e-4)
