"""Leaving PyTorch usable in a forked process.

GNU OpenMP keeps a team of threads. A child inherits the record of them and not the threads, so its first
parallel operation would wait for ever. The hook is set on import, since a program may fork before its first
call of ours. It changes no setting and no result.
"""

import os
import sys


def guard_forks() -> None:
    if sys.platform == "linux":
        os.register_at_fork(before=_dismiss_team)


def _dismiss_team() -> None:
    """Each side starts a new team when it needs one, with as many threads, so their sums round alike."""
    if native := sys.modules.get("torch._C"):
        import ctypes

        if pause := getattr(ctypes.CDLL(native.__file__), "omp_pause_resource_all", None):
            pause(1)  # omp_pause_soft
