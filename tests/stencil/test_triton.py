"""The GPU kernel: on a GPU if there is one, in Triton's interpreter, and compiled for sm_90."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from spherize._conv.window import Axis
from spherize._ops.face_layout import halo
from spherize.grids import Healpix
from spherize.stencil import Layout, Stencil


def compare(device):
    from spherize.stencil.triton_kernel import by_triton

    random = np.random.default_rng(0)
    blend = Stencil.from_taps(
        random.integers(-1, 40, (70, 5)), random.normal(size=(70, 5)), Layout(1, 40), Layout(1, 70)
    )
    around = halo(Healpix(1), *[Axis(3, 1, 1, 1, 1)] * 2)
    for stencil in (blend, blend.transposed, around, around.transposed):
        for channels, dtype, tolerance in (
            (3, torch.float32, 1e-5),
            (150, torch.float32, 1e-5),
            (32, torch.bfloat16, 1e-2),
        ):
            rows = torch.randn(2, stencil.source.rows, channels).to(dtype)
            expected = torch.tensor(stencil.matrix.toarray()) @ rows.double()
            assert (
                by_triton(stencil.arrays, rows.to(device)).cpu() - expected
            ).abs().max() < tolerance * expected.abs().max()


def compile_for_hopper():
    import triton
    from triton.backends.compiler import GPUTarget

    from spherize.stencil.triton_kernel import blend_rows

    for values in ("*fp32", "*bf16"):
        kinds = ["*i32", "*i32", "*fp32", values, values, "i32", "i32", "i32", "constexpr", "constexpr"]
        source = triton.compiler.ASTSource(
            blend_rows, dict(zip(blend_rows.arg_names, kinds, strict=True)), {"ROWS": 32, "CHANNELS": 64}
        )
        assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]


@pytest.mark.parametrize(("call", "interpret"), [("compare('cpu')", "1"), ("compile_for_hopper()", "0")])
def test_without_a_gpu(call, interpret, tmp_path):
    pytest.importorskip("triton")
    script = f"import runpy; globals().update(runpy.run_path({__file__!r})); {call}"
    settings = {"TRITON_INTERPRET": interpret, "TRITON_CACHE_DIR": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | settings, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_on_cuda():
    compare("cuda")
