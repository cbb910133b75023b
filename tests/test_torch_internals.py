"""Each private part of PyTorch that spherize uses still does what it is used for."""

import re
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

import spherize as sz
from spherize import _torch_internals as internals

pytestmark = pytest.mark.filterwarnings("ignore:.*(upsample|torch.jit)")


class Spy(TorchFunctionMode):
    def __init__(self):
        self.functions = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.functions.append(func)
        return func(*args, **kwargs or {})


def test_no_other_module_names_a_private_part():
    private = re.compile(r"(?<!\")\btorch(\.\w+)*\._[A-Za-z]|from torch\S* import .*\b_\w")
    files = Path(sz.__file__).parent.rglob("*.py")
    assert [file.name for file in files if private.search(file.read_text())] == ["_torch_internals.py"]


def test_modes():
    x = torch.ones(2, 2)
    assert internals.innermost_function_mode(Spy) is None
    with torch.device("cpu"), Spy(), Spy() as inner:
        assert internals.innermost_function_mode(Spy) is inner
        with internals.without_function_modes():
            x.sum()
    assert inner.functions == []
    with FlopCounterMode(display=False) as counter, internals.without_dispatch_modes():
        x @ x
    assert counter.get_total_flops() == 0


def test_each_transform_is_known():
    checks = "is_in_functorch", "is_jit_tracing", "is_in_make_fx", "is_in_forward_ad", "is_in_backward"
    seen, x = [], torch.ones(2, requires_grad=True)

    def note(x):
        seen.append([name for name in checks if getattr(internals, name)()])
        return 2 * x

    note(x)
    torch.vmap(note)(x)
    torch.jit.trace(note, x, check_trace=False)
    make_fx(note)(x)
    with forward_ad.dual_level():
        note(x)
    x.register_hook(note)
    x.sum().backward()
    assert seen == [[], *([name] for name in checks)]


def test_saved_tensors_hooks():
    hooks = torch.clone, torch.detach
    with torch.autograd.graph.saved_tensors_hooks(*hooks):
        assert internals.saved_tensors_hooks() == hooks
    assert internals.saved_tensors_hooks() is None


def test_memory():
    x = torch.ones(4)
    view, storage = x[1:], weakref.ref(x.untyped_storage())
    assert internals.memory_of(view) == internals.memory_of(x) != internals.memory_of(x.clone())
    assert (internals.has_other_views(x), internals.has_other_views(view)) == (True, False)
    del view
    assert not internals.has_other_views(x)
    assert storage() is x.untyped_storage()
    del x
    assert storage() is None


def test_kinds_of_thing():
    assert internals.is_fake(FakeTensorMode().from_tensor(torch.ones(1)))
    assert not internals.is_fake(torch.ones(1))
    functions = torch.ops.aten.add, torch.ops.aten.add.Tensor, torch.add
    assert list(map(internals.is_operator, functions)) == [True, True, False]
    assert isinstance(torch.ops.higher_order.cond, internals.HigherOrderOperator)
    assert internals.is_compiled(torch.compile(nn.ReLU())) and not internals.is_compiled(nn.ReLU())
    leaves, structure = internals.tree_flatten({"a": [1, 2]})
    assert internals.tree_unflatten(leaves[::-1], structure) == {"a": [2, 1]}


def test_layers():
    assert internals.conv_pads(nn.Conv2d(1, 1, (3, 4), padding="same")) == [1, 2, 1, 1]
    layer = nn.ConvTranspose2d(1, 1, 3, 2, 1)
    assert internals.output_padding(layer, torch.ones(1, 1, 4, 4), [7, 8]) == [0, 1]


def test_the_compiler():
    calls, frames = [], []

    @internals.constant_when_compiled
    def constant():
        calls.append(1)
        return 3

    class Frames(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            frame = sys._getframe()
            while frame := frame.f_back:
                frames.append(internals.is_compiled_code(frame))
            return func(*args, **kwargs or {})

    def backend(graph, inputs):
        compiled = torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

        def run(*args):
            with Frames():
                return compiled(*args)

        return run

    compiled = torch.compile(lambda x: x * constant(), backend=backend, fullgraph=True)
    assert [compiled(torch.ones(1)).item() for _ in range(2)] == [3, 3]
    assert calls == [1]
    assert any(frames) and not internals.is_compiled_code(sys._getframe())


def test_what_the_compiler_is_told_leaves_other_models_as_they_were():
    """In a process of its own, since spherize tells it once."""
    program = """
import warnings, torch, torch.nn.functional as F
warnings.simplefilter("ignore")

x = torch.arange(16.0).view(1, 1, 4, 4)

def planar(x):
    y = F.pad(F.pad(x, (1, 2, 0, 1), mode="reflect"), (1, 1))
    return F.upsample(y, scale_factor=2).sum() + F.upsample_bilinear(y, scale_factor=2).sum()

def compiled():
    graphs = []
    def keep(graph, inputs):
        graphs.append([str(node.target) for node in graph.graph.nodes])
        return graph
    torch.compiler.reset()
    backend = torch._dynamo.backends.common.aot_autograd(fw_compiler=keep)
    return torch.compile(planar, backend=backend, fullgraph=True)(x), graphs

import torch._dynamo.backends.common
before = compiled()
import spherize._ops.compiling
assert compiled() == before and before[1]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_mode_is_shown_the_functions_that_the_compiler_would_inline():
    class Negated(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            y = func(*args, **kwargs or {})
            return -y if func is F.upsample else y

    def enlarge(x):
        with Negated():
            return F.upsample(x, scale_factor=2)

    internals.show_modes_when_compiled(F.upsample)
    assert torch.compile(enlarge, backend="eager")(torch.ones(1, 1, 1, 1)).sum() == -4
