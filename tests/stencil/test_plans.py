import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch import nn

import spherize as sz
from spherize import plan_cache
from spherize.stencil import Layout, Stencil, one_call, planned, products

GRID = sz.Equirect(8)


@pytest.fixture(autouse=True)
def made(monkeypatch):
    """Every stencil that is made, weakly. Dropping one must not wait for the collector of cycles."""
    sz.clear_plans()
    stencils, make = [], Stencil.__init__

    def record(self, *args):
        make(self, *args)
        stencils.append(weakref.ref(self))

    monkeypatch.setattr(Stencil, "__init__", record)
    gc.disable()
    yield stencils
    gc.enable()


def alive(made):
    return sum(stencil() is not None for stencil in made)


@planned
def doubling(width):
    return Stencil.from_taps(np.arange(width)[::-1], 2, Layout(1, width), Layout(1, width))


def network(method):
    """With a plan that two layers share, and plans that are made from others."""
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1)]
    layers += [nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.Conv2d(8, 16, 3, 2, 1, groups=2)]
    return sz.convert(nn.Sequential(*layers, nn.MaxPool2d(3, 1, 1)), method)


def step(net, height):
    x = torch.linspace(0, 1, 6 * height**2).view(1, 3, height, -1).requires_grad_()
    return torch.autograd.grad(net(x).square().sum(), x)[0]


def test_random_rotations_leave_only_the_last_plan(made):
    photo, depth = torch.rand(3, *GRID.shape), torch.rand(GRID.shape)
    depth[0] = torch.nan
    for turn in Rotation.random(20, rng=0).as_matrix():
        sz.resample(photo, GRID, GRID, turn)
        sz.resample(depth, GRID, GRID, turn)
    assert alive(made) == 1


@pytest.mark.parametrize("method", ["swhdc", "wrap", "tangent"])
def test_input_sizes_leave_only_the_last_calls_plans(method, made):
    net = network(method)
    step(net, 16)
    one_size = alive(made)
    for height in range(18, 32, 2):  # none is half of another, whose plans it would share
        step(net, height)
    assert 0 < alive(made) == one_size


@pytest.mark.parametrize("method", ["swhdc", "wrap"])
def test_a_repeated_call_plans_once_and_alternating_ones_twice(method, made):
    net = network(method)
    step(net, 8)
    once = len(made)
    step(net, 8)
    assert len(made) == once
    for height in (10, 12, 10, 12):
        step(net, height)
    made.clear()
    for height in (8, 10, 12):
        step(net, height)
    assert not made


def test_a_plan_in_use_outlasts_a_stream_of_others():
    kept = doubling(5)
    assert doubling(5) is kept
    for width in range(6, 50):
        doubling(width)
    assert doubling(5) is kept


def test_the_bound_counts_all_that_is_made_from_a_plan(monkeypatch):
    width = 2**16
    uses = {
        "table": (lambda s: s.arrays.table, 4),
        "transpose": (lambda s: s.transposed.arrays.table, 20),
        "bands": (lambda s: s.derived.__setitem__("bands", [s.lines(slice(0, 1), slice(0, 1))]), 8),
        "device": (lambda s: products.tables_on(torch.device("meta"), s.arrays, 3, torch.float32), 48),
    }
    for name, (use, more) in uses.items():
        use(doubling(width))
        assert sz.clear_plans() == pytest.approx((16 + more) * width + plan_cache.ENTRY_BYTES, 0.02), name

    monkeypatch.setattr(plan_cache, "PLAN_BYTES", 100 * width)
    oldest = weakref.ref(doubling(width))
    for size in range(width, width + 5):
        doubling(size)
        assert doubling(size).transposed.arrays.table
    assert oldest() is None
    assert 50 * width < sz.clear_plans() <= 100 * width


def test_a_call_holds_a_plan_past_the_bound_until_it_ends(monkeypatch):
    monkeypatch.setattr(plan_cache, "PLAN_BYTES", 2**18)
    small = [doubling(4), doubling(4)]
    with one_call():
        large = weakref.ref(doubling(2**16))
        doubling(5)
        assert doubling(2**16) is large()
    assert large() is None
    assert doubling(4) is small[0]


def test_clearing_frees_everything_and_changes_no_result(made):
    net = network("swhdc")
    first, _ = step(net, 8), step(net, 8)
    x = torch.linspace(0, 1, 384).view(1, 3, 8, 16).requires_grad_()
    loss = net(x).square().sum()
    assert sz.clear_plans() > 0
    assert torch.equal(torch.autograd.grad(loss, x)[0], first)
    del loss
    assert alive(made) == sz.clear_plans() == 0


def test_tables_of_grids_are_plans_too():
    grid = sz.Healpix(6)
    grid.to_nested(np.zeros(grid.size))
    assert sz.clear_plans() >= 8 * grid.size


def test_a_compiled_graph_holds_no_stencil_and_outlives_clearing(made):
    net = sz.convert(nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 4, 3, 2, 1, groups=2)))
    expected = step(net, 8)
    compiled = torch.compile(net, backend="aot_eager", fullgraph=True)
    for _ in range(2):
        torch.testing.assert_close(step(compiled, 8), expected)
        assert sz.clear_plans() > 0
        gc.collect()
        assert alive(made) == 0


def test_threads_share_the_cache_while_it_is_cleared(two_threads, monkeypatch):
    monkeypatch.setattr(plan_cache, "PLAN_BYTES", 2**19)

    def work(number):
        width = 4 + number % 13
        x = torch.arange(float(width)).view(1, 1, 1, -1)
        if number % 50 == 0:
            sz.clear_plans()
        with one_call():
            return torch.equal(doubling(width).transposed(doubling(width)(x)), 4 * x)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(1, 400)))
    assert sz.clear_plans() <= 2**19


@pytest.mark.parametrize("kept_bytes", [0, 2**20])
def test_a_devices_tables_equal_the_cpus_kernel(kept_bytes, monkeypatch):
    monkeypatch.setattr(products, "BATCH_TABLE_BYTES", kept_bytes)
    taps = np.random.default_rng(0).integers(-1, 7, (5, 3))
    matrix = Stencil.from_taps(taps, [1, 2, 3], Layout(1, 7), Layout(1, 5)).arrays
    for batch in (3, 1, 3, 0):
        rows = torch.randn(batch, 7, 2)
        torch.testing.assert_close(products.by_embedding_bag(matrix, rows), products.multiply(matrix, rows))
