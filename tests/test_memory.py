import errno
import mmap
import sys

import healpy
import numpy as np
import pytest
import torch

import spherize as sz
from spherize import memory
from spherize.console import in_threads
from spherize.grids import healpix
from spherize.jit import kernel

ALL_MEMORY = 2**60


def in_numba():
    return np.empty(ALL_MEMORY, np.uint8)


def raising(error):
    def fail():
        raise error

    return fail


def blamed_on_a_file():
    try:
        torch.empty(ALL_MEMORY, dtype=torch.uint8)
    except RuntimeError as error:
        raise sz.InputError("the file is damaged") from error


EXHAUSTIONS = {
    "torch": lambda: torch.empty(ALL_MEMORY, dtype=torch.uint8),
    "numpy": in_numba,
    "numba": lambda: kernel(in_numba)(),
    "mmap": lambda: mmap.mmap(-1, ALL_MEMORY),
    "thread": lambda: in_threads(lambda _: torch.empty(ALL_MEMORY, dtype=torch.uint8), [0, 1]),
    "no thread": raising(RuntimeError("can't start new thread")),
    "wrapped": blamed_on_a_file,
    "GPU": raising(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.\nGPU 0 has")),
    "GPU context": raising(RuntimeError("CUDA error: out of memory\nCUDA kernel errors might be")),
    "GPU library": raising(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling")),
}


@pytest.fixture
def resample_doing(spherize, tmp_path, monkeypatch):
    def run(action):
        np.save(tmp_path / "in.npy", np.ones((1, 8, 16), np.float32))
        monkeypatch.setattr("spherize.resampling.resample", lambda *args, **options: action())
        return spherize(
            "resample", tmp_path / "in.npy", "--out", tmp_path / "out.npy", "--grid", "healpix:1"
        )

    return run


@pytest.fixture
def free(monkeypatch):
    def leave(size):
        monkeypatch.setattr(memory, "available", lambda: size)
        monkeypatch.setattr(memory, "CHECKED_BYTES", min(size, memory.CHECKED_BYTES))

    return leave


@pytest.mark.parametrize("name", EXHAUSTIONS)
def test_running_out_of_memory_is_one_line(name, resample_doing):
    status, out, err = resample_doing(EXHAUSTIONS[name])
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert err.startswith(f"error: out of {'GPU ' * ('GPU' in name)}memory; choose a coarser --grid")


def test_other_errors_are_not_put_down_to_memory(resample_doing):
    with pytest.raises(RuntimeError, match="a fault"):
        resample_doing(raising(RuntimeError("a fault")))
    for error in (sz.InputError("bad_alloc.png: is empty"), OSError(errno.ENOSPC, "No space left")):
        assert resample_doing(raising(error))[2] == f"error: {error}\n"


def test_level_13_is_refused_with_the_memory_that_it_needs(free, spherize, tmp_path):
    free(2**30)
    np.save(tmp_path / "in.npy", np.ones((3, 8, 16), np.float32))
    status, _, err = spherize(
        "resample", tmp_path / "in.npy", "--out", tmp_path / "out.fits", "--grid", "healpix:13"
    )
    assert (status, err.count("\n")) == (1, 1)
    assert "equirect:8 to healpix:13 needs 9.0 GiB of memory, and 1.0 GiB is free; use a coarser" in err
    assert not (tmp_path / "out.fits").exists()

    grid = sz.Healpix(13)
    sky = torch.ones(1).expand(grid.size)
    for work in (
        lambda: sz.resample(sky, grid, grid),
        lambda: sz.resample(sky, grid, sz.Healpix(2)),
        lambda: sz.resample(np.broadcast_to(np.ones(1, ">f4"), grid.shape), grid, sz.Healpix(2)),
        lambda: grid.to_ring(sky),
        lambda: grid.to_nested(sky.numpy()),
        grid.directions,
        grid.areas,
        grid.neighbours,
        sz.Cubemap(8192).directions,
    ):
        with pytest.raises(sz.InputError, match=r"needs [\d,.]+ GiB of memory"):
            work()


def test_missing_values_are_refused_only_where_their_copies_do_not_fit(free):
    grid, sky = sz.Healpix(6), torch.ones(12 * 4**6)
    free(sky.nbytes)
    assert sz.resample(sky, grid, sz.Healpix(5)).eq(1).all()
    sky[0] = torch.nan
    with pytest.raises(sz.InputError, match="healpix:6 to healpix:5 needs"):
        sz.resample(sky, grid, sz.Healpix(5))


@pytest.mark.parametrize("wrap", [np.asarray, torch.tensor])
def test_reordering_in_blocks_agrees_with_healpy(wrap, monkeypatch):
    monkeypatch.setattr(healpix, "TABLE_LEVEL", 2)
    grid, nested = sz.Healpix(4), np.random.default_rng(0).random((2, 3072))
    in_rings = healpy.reorder(nested, n2r=True)
    np.testing.assert_array_equal(grid.to_ring(wrap(nested)), in_rings)
    np.testing.assert_array_equal(grid.to_nested(wrap(in_rings)), nested)


@pytest.mark.parametrize(
    ("files", "mebibytes"),
    [
        ({}, 9),
        ({"proc/self/limits": f"Max address space   {5 << 20}   unlimited   bytes"}, 3),
        ({"proc/self/limits": f"Max data size   {5 << 20}   unlimited   bytes"}, 4),
        (
            {
                "proc/self/cgroup": "0::/job/step",
                "sys/fs/cgroup/job/step/memory.max": "max",
                "sys/fs/cgroup/job/step/memory.current": 1 << 20,
                "sys/fs/cgroup/job/memory.max": 6 << 20,
                "sys/fs/cgroup/job/memory.current": 5 << 20,
                "sys/fs/cgroup/job/memory.stat": f"anon 7\ninactive_file {1 << 20}",
            },
            2,
        ),
        (
            {
                "proc/self/cgroup": "4:memory:/docker/1\n0::/",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": 6 << 20,
                "sys/fs/cgroup/memory/memory.usage_in_bytes": 5 << 20,
            },
            1,
        ),
        ({"proc/meminfo": ""}, float("inf")),
    ],
)
def test_free_memory_is_the_least_that_any_limit_leaves(files, mebibytes, tmp_path, monkeypatch):
    machine = {
        "proc/meminfo": "MemTotal:  16384 kB\nMemAvailable:  8192 kB\nSwapFree:  1024 kB",
        "proc/self/status": "Name:\tpython\nVmSize:\t 2048 kB\nVmData:\t 1024 kB",
    }
    for name, text in (machine | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_SYSTEM", tmp_path)
    assert memory.available() == mebibytes * 2**20


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked")
def test_this_machine_says_what_it_has_free():
    assert 2**20 < memory.available() < ALL_MEMORY
