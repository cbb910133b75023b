"""What the tests and the doctests of `src` both need."""

import os

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has one core, and so do the programs that it starts
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Neighbouring tests share fixtures and imports, so each worker takes an unbroken stretch of them."""
    from xdist.scheduler import WorkStealingScheduling

    return WorkStealingScheduling(config, log) if config.option.dist == "load" else None


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on each test's name, and a compressed file's bytes hold the time."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPHERIZE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
