"""The ways in which Numba kernels are compiled."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from threading import Lock
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

# One caller at a time may use Numba's threads. A forked process may not, since OpenMP would abort there.
_threads = Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _threads.acquire(blocking=False))
    # A fork waits for a kernel that another thread is compiling, whose lock the child could never take.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use and keep the result on disk. It runs on the caller's thread, without the GIL."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        compiled = numba.njit(function, cache=True, **options)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        compiled = numba.njit(function, **options)
    return cast(Function, compiled)


def bare_kernel(function: Function) -> Function:
    """A kernel that makes no array, and so need not count references to those that it hands on."""
    return kernel(function, _nrt=False)


def step(function: Function) -> Function:
    """A small part of a kernel, written into it so that its loops can vectorise."""
    return cast(Function, numba.njit(function, inline="always", error_model="numpy"))


def parallel_kernel(function: Function) -> Function:
    """A kernel whose `prange` runs on as many threads as PyTorch uses, and may fuse products with sums."""
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__qualname__}_alone"  # the cache on disk goes by name
    fast = {"contract"}
    together, alone = kernel(function, parallel=True, fastmath=fast), kernel(twin, fastmath=fast)

    @wraps(function)
    def run(*args: Any) -> Any:
        torch = sys.modules["torch"]
        count = torch.get_num_threads()
        if count == 1 or not _threads.acquire(blocking=False):
            return alone(*args)
        hosts = wanted = min(count, numba.config.NUMBA_NUM_THREADS)
        try:
            if (hosts := numba.get_num_threads()) != wanted:
                numba.set_num_threads(wanted)
            if torch.get_num_threads() != count:  # starting Numba's threads sets OpenMP's count
                torch.set_num_threads(count)
            return together(*args)
        finally:
            _threads.release()
            if hosts != wanted:  # the program's own kernels keep the count that it chose
                numba.set_num_threads(hosts)

    return cast(Function, run)
