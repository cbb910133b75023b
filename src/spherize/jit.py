"""The one way in which Numba kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and keep the result on disk.

    Kernels are serial and release the GIL: callers spread files over threads, which avoids Numba's
    OpenMP layer, since that aborts in a forked loader worker.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        compiled = numba.njit(function, cache=True, **options)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        compiled = numba.njit(function, **options)
    return cast(Function, compiled)
