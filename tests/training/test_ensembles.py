import pytest
import torch

import spherize as sz
from spherize.training.muon import orthogonalised


@pytest.mark.parametrize(("method", "shape"), [("swhdc", (16, 32)), ("healpix", (768,))])
def test_members_learn_apart_and_answer_together(method, shape):
    net = sz.create_model("compact", method, width=4, members=3, pool=2).eval()
    x = torch.randn(2, 1, *shape)
    outputs = net.apart(x).unflatten(0, (3, 2))
    torch.testing.assert_close(outputs.mean(0), net(x))
    outputs[1].sum().backward()
    assert [bool(member[1].weight.grad.any()) for member in net.features] == [False, True, False]


@pytest.mark.parametrize("shape", [(16, 72), (72, 16)])
def test_muons_update_is_nearly_the_orthogonal_factor(shape):
    gradient = torch.randn(shape)
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    inner = left.T @ orthogonalised(gradient) @ right.T
    torch.testing.assert_close(inner, torch.eye(16), atol=0.35, rtol=0)
    assert not orthogonalised(torch.zeros(shape)).any()
