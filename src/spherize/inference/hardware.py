"""Where to run, and in what precision."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock
from typing import Any

import torch

# PyTorch's flags are the whole process's, so the first thread in sets them and the last one out restores.
_LOCK, _UNDO = Lock(), ExitStack()
_users = 0


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulating that is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


@contextmanager
def exact_float32() -> Iterator[None]:
    """Keep float32 products from being rounded to TF32, as cuDNN's are by default, or to bfloat16."""
    global _users
    with _LOCK:
        if not _users:
            _forbid_rounding(_UNDO)
        _users += 1
    try:
        yield
    finally:
        with _LOCK:
            _users -= 1
            if not _users:
                _UNDO.close()


def _forbid_rounding(undo: ExitStack) -> None:
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    operators = (cudnn.conv, cudnn.rnn, backends.cuda.matmul, mkldnn.conv, mkldnn.matmul)
    for operator in operators:
        undo.callback(_restore, operator, operator.fp32_precision)
    # PyTorch has an older set of flags too, and refuses to read one that disagrees with the newer.
    with suppress(RuntimeError):
        was_allowed, cudnn.allow_tf32 = cudnn.allow_tf32, False
        undo.callback(setattr, cudnn, "allow_tf32", was_allowed)
    with suppress(RuntimeError):
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    for operator in operators:
        operator.fp32_precision = "ieee"


def _restore(operator: Any, precision: str) -> None:
    operator.fp32_precision = "none"  # it follows its backend again, if that gives the same
    if operator.fp32_precision != precision:
        operator.fp32_precision = precision
