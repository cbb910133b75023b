import numpy as np
import pytest
import torch
from references import assert_same_function

from spherize.stencil import Layout, Stencil, pages


def random_stencil(source, target):
    random = np.random.default_rng(0)
    rows = random.integers(-1, source.rows, (target.rows, 3))
    weights = random.normal(size=rows.shape)
    dense = np.zeros((target.rows, source.rows + 1))
    np.add.at(dense, (np.arange(target.rows)[:, None], rows), weights)
    return Stencil.from_taps(rows, weights, source, target), torch.tensor(dense[:, :-1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_equals_the_dense_matrix(device, dtype):
    sparse, dense = random_stencil(Layout(3, 4, depth=2), Layout(2, 5, tiles=3))

    def slow(x):
        return (dense @ x.permute(0, 2, 3, 1).reshape(2, 24, 7)).reshape(6, 2, 5, 7).permute(0, 3, 1, 2)

    x = torch.randn(2, 14, 3, 4, dtype=dtype, device=device)
    assert_same_function(sparse, slow, x, tolerance=20 * torch.finfo(dtype).eps)


def test_gradient_of_the_gradient():
    sparse, _ = random_stencil(Layout(2, 3), Layout(3, 2))
    x = torch.randn(2, 2, 2, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: sparse(x) ** 2, x)


def test_a_table_made_for_inference_serves_training():
    sparse, dense = random_stencil(Layout(2, 3), Layout(3, 2))
    with torch.inference_mode():
        sparse(torch.ones(1, 1, 2, 3))
    x = torch.ones(1, 1, 2, 3, requires_grad=True)
    sparse(x).sum().backward()
    torch.testing.assert_close(x.grad.flatten(), dense.sum(0).float())


@pytest.mark.parametrize("channels", [3, 8])
def test_a_result_on_huge_pages_is_the_same(channels, monkeypatch):
    sparse, _ = random_stencil(Layout(3, 4), Layout(40, 50))
    x = torch.randn(2, channels, 3, 4)
    usual = sparse(x)
    monkeypatch.setattr(pages, "FRESH_BYTES", 2**13)
    assert torch.equal(sparse(x), usual)
