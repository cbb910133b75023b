"""Each case needs a process of its own, with several threads whatever the test run was given."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing, os, signal, sys, threading, time
from concurrent.futures import ProcessPoolExecutor
import numpy as np, torch, spherize as sz

torch.set_num_threads(2)
path, fork = sys.argv[1], multiprocessing.get_context("fork")
photo = np.random.default_rng(0).random((3, 128, 256), np.float32)
np.save(path, photo)
mesh = sz.Mesh(np.vstack([np.eye(3), -np.ones(3)]), np.array([[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]]))
net = sz.convert(torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3, padding=1), torch.nn.ReLU()))
jobs = [
    lambda: sz.resample(photo, sz.Equirect(128), sz.Cubemap(64)),
    lambda: sz.read_map(path, sz.Healpix(6)).values,
    lambda: (torch.as_tensor(sz.project(mesh, sz.Equirect(256))) * 2).numpy(),
    lambda: torch.autograd.grad(net(torch.tensor(photo)[None]).sum(), net[0].weight)[0].numpy(),
]

def job(number):
    signal.alarm(120)  # so that no worker that hangs is left behind
    return jobs[number]()

def check(results):
    for result, value in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, value)

expected, numbers = [each() for each in jobs], range(len(jobs))
with fork.Pool(2) as pool:
    check(pool.map_async(job, numbers).get(60))
check(each() for each in jobs)
assert torch.get_num_threads() == 2

# Another thread is in the middle of the cache and of the compiler as the workers are forked.
from numba.core.compiler_lock import global_compiler_lock
from spherize.plan_cache import _cache

def hold(lock, held):
    with lock:
        held.set()
        time.sleep(0.1)

def locks_are_free(_):
    return _cache.lock.acquire(timeout=5) and global_compiler_lock._lock.acquire(timeout=5)

for lock in (_cache.lock, global_compiler_lock):
    threading.Thread(target=hold, args=(lock, held := threading.Event())).start()
    held.wait()
    with ProcessPoolExecutor(1, fork) as pool:
        assert pool.submit(locks_are_free, 0).result(60)
        check(pool.map(job, numbers, timeout=60))

loader = torch.utils.data.DataLoader(
    numbers, None, collate_fn=job, num_workers=1, multiprocessing_context=fork, timeout=60
)
for result, value in zip(loader, expected, strict=True):  # on one thread, so sums round otherwise
    np.testing.assert_allclose(result, value, rtol=1e-3)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
def test_forked_workers_give_the_parents_values(tmp_path):
    environment = os.environ | {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}
    command = [sys.executable, "-c", PROGRAM, tmp_path / "photo.npy"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
