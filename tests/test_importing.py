"""Importing and calling spherize changes nothing in the program around it."""

import subprocess
import sys

import pytest

PROGRAM = """
import gc, importlib, logging, os, pathlib, random, signal, sys, threading, warnings

# What other libraries do as they load is theirs, so they come first.
import matplotlib.figure, numba, numpy as np, PIL.Image, scipy.sparse, scipy.special, tifffile, torch, typer
for name in sys.argv[2].split():
    importlib.import_module(name)
torch.set_num_threads(2)
numba.set_num_threads(1)
torch.set_num_threads(2)

def state():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        "environment": dict(os.environ),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "logging": {
            log.name: (log.level, list(log.handlers), list(log.filters))
            for log in loggers
            if isinstance(log, logging.Logger) and not log.name.startswith("torch.")
            if log.level or log.handlers or log.filters
        },
        "pillow": PIL.Image.MAX_IMAGE_PIXELS,
        "matplotlib": (dict(dict.items(matplotlib.rcParams)), "matplotlib.pyplot" in sys.modules),
        "threads": (threading.active_count(), torch.get_num_threads(), numba.get_num_threads()),
        "numba": {key: value for key, value in vars(numba.config).items() if key.isupper()},
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "numbers": (np.geterr(), torch.get_default_dtype(), torch.get_float32_matmul_precision()),
        "process": (gc.get_threshold(), gc.isenabled(), sys.excepthook, sys.stdout, list(sys.meta_path)),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
    }

def check(when):
    changed = {key: (before[key], value) for key, value in state().items() if before[key] != value}
    assert not changed, f"{when} changed {list(changed)}: {str(changed)[:3000]}"

before = state()
import spherize as sz
root, skipped = pathlib.Path(sz.__file__).parent, ("__main__", "stencil.triton", *sys.argv[3].split())
for path in sorted(root.rglob("*.py")):
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix("__init__").rstrip(".")
    if name and not name.startswith(skipped):
        importlib.import_module(f"spherize.{name}")
check("importing")

sz.write_map(sys.argv[1], torch.ones(3, 16, 32))
sz.read_map(sys.argv[1], sz.Cubemap(8))
check("calling")
"""


@pytest.mark.parametrize(
    ("libraries", "skipped"),
    [
        pytest.param("", "training metrics inference _ops.compiling", id="light"),
        pytest.param(
            "torch._dynamo lightning torchmetrics timm onnxruntime", "", id="all", marks=pytest.mark.sweep
        ),
    ],
)
def test_the_host_is_as_it_was(tmp_path, libraries, skipped):
    command = [sys.executable, "-c", PROGRAM, tmp_path / "a.tiff", libraries, skipped]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
