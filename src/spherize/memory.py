"""Refusing work that memory cannot hold, and knowing the errors that say it ran out."""

import ctypes
import errno
import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from spherize.errors import InputError

# Less is never refused, since asking the system would slow small calls.
CHECKED_BYTES = 2**27

_SYSTEM = Path("/")
# For each version of cgroups: its folder, its limit, its usage, and how its statistics name cached files.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
# PyTorch, its vendors' libraries and the loader say it only in words.
_ON_GPU = re.compile(r"\b(CUDA|HIP|MPS|XPU)\b[^.\n]* out of memory|CU[A-Z]+_STATUS_\w*ALLOC\w*_FAILED")
_ON_CPU = re.compile(
    r"DefaultCPUAllocator|bad_alloc|Cannot allocate memory|Failed to allocate memory"
    r"|can't start new thread|failed to map segment|cannot map zero-fill pages"
)


def require(size: float, task: str, way_out: str) -> None:
    """Refuse a `task` that needs `size` more bytes than it has now, if they are not free.

    Linux grants more than it has, and kills the process that uses it, so an allocation is no test.
    """
    if size >= CHECKED_BYTES and size > (free := available()):
        raise InputError(f"{task} needs {_amount(size)} of memory, and {_amount(free)} is free; {way_out}")


def available() -> float:
    """The bytes that this process can still take, within the machine, its container and `ulimit`.

    There is no known end to them outside Linux, where an allocation fails or the swap file grows.
    """
    machine, own = _numbers("proc/meminfo"), _numbers("proc/self/status")
    if "MemAvailable" not in machine:
        return math.inf
    limits = dict(re.findall(r"^Max (address space|data size) +(\d+)", _text("proc/self/limits"), re.M))
    used = {"address space": own.get("VmSize", 0), "data size": own.get("VmData", 0)}
    free = [int(limit) - 1024 * used[name] for name, limit in limits.items()]
    swap = 1024 * machine.get("SwapFree", 0)
    return max(min(1024 * machine["MemAvailable"] + swap, *free, *_free_in_cgroups(), math.inf), 0)


def exhausted_memory(error: BaseException | None) -> str | None:
    """Which ran out, "memory" or "GPU memory", if that caused the error."""
    if error is None:
        return None
    # The words of other errors may quote users' text.
    if isinstance(error, RuntimeError | ImportError) or type(error).__module__.startswith("onnxruntime"):
        if _ON_GPU.search(str(error)) or type(error).__name__ == "OutOfMemoryError":
            return "GPU memory"
        if _ON_CPU.search(str(error)):
            return "memory"
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return "memory"
    return exhausted_memory(error.__cause__)


def release_free_pages() -> None:
    """glibc keeps freed pages that lie between used ones, until it is asked for them."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _free_in_cgroups() -> Iterator[int]:
    for version, path in re.findall(r"^\d+:(memory|):/(.*)", _text("proc/self/cgroup"), re.M):
        root, *names, prefix = _CGROUPS[version]
        for group in (Path(path), *Path(path).parents):
            limit, usage = (_text(root / group / name).strip() for name in names)
            if limit.isdigit() and usage.isdigit():
                counts = _numbers(root / group / "memory.stat")
                files = sum(counts.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                yield int(limit) - int(usage) + files


def _numbers(path: str | Path) -> dict[str, int]:
    return {name: int(number) for name, number in re.findall(r"^(\w+):?\s+(\d+)", _text(path), re.M)}


def _text(path: str | Path) -> str:
    try:
        return (_SYSTEM / path).read_text(errors="replace")
    except OSError:
        return ""


def _amount(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"
