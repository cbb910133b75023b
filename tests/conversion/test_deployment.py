"""Real networks give the same values compiled, exported and in ONNX Runtime."""

import json

import onnx
import onnxruntime
import pytest
import timm
import torch
from functorch.compile import make_boxed_func
from references import assert_relative
from torch import nn
from torch._dynamo.backends.common import aot_autograd

import spherize as sz

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


def build(name):
    if name == "unet":
        return sz.create_model("stm_unet", "planar", in_chans=3)
    if name == "small":
        stem = [nn.Conv2d(3, 8, 5, 2, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
        body = [nn.Conv2d(8, 8, 3, 1, 1), nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.Conv2d(8, 16, 3, 2, 1)]
        return nn.Sequential(
            *stem, *body, nn.ConvTranspose2d(16, 4, 4, 2, 1), nn.UpsamplingBilinear2d(None, 2)
        )
    model = timm.create_model(name)
    for key, weight in model.named_parameters():
        if key.endswith(("gamma", "bn2.weight")):  # they start near zero, which would hide the blocks
            nn.init.ones_(weight)
    return model


SLOW = [
    pytest.param(n, marks=pytest.mark.sweep)
    for n in ("resnet18", "efficientnet_b0", "convnext_tiny", "unet")
]


@pytest.fixture(params=["swhdc", "healpix"])
def method(request):
    return request.param


@pytest.fixture(params=["small", *SLOW])
def net(request, method):
    return sz.convert(build(request.param), method).eval().requires_grad_(False)


@pytest.fixture
def x(method):
    return torch.randn(3, 3, 12 * 4**5) if method == "healpix" else torch.randn(3, 3, 64, 128)


@pytest.mark.sweep
def test_compiled(net, x):
    torch.compiler.reset()
    assert_relative(torch.compile(net, fullgraph=True)(x), net(x), 1e-4)


def test_a_training_step_through_inductor():
    """One small case of the default back end, which holds each operator to the strides that it declares."""
    net = sz.convert(nn.Conv2d(3, 4, 3, 2, 1, bias=False))
    x = torch.randn(2, 3, 8, 16, requires_grad=True)

    def step(function):
        y = function(x)
        return y, *torch.autograd.grad(y.square().sum(), [x, *net.parameters()])

    torch.compiler.reset()
    compiled = torch.compile(net, fullgraph=True, options={"cpp.vec_isa_ok": False})  # half the time
    for actual, expected in zip(step(compiled), step(net), strict=True):
        assert_relative(actual, expected, 1e-4)


def test_the_custom_operator_passes_opcheck(method):
    """On the calls that a compiled convolution makes of it, forward and backward."""
    calls = []

    class Recorder(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            if str(target) == "spherize.stencil.default":
                calls.append((args[0].detach().clone().requires_grad_(), *args[1:]))
            return super().call_function(target, args, kwargs)

    net = sz.convert(nn.Conv2d(3, 4, 3, 1, 1), method)
    x = torch.randn(2, 3, 192) if method == "healpix" else torch.randn(2, 3, 8, 16)
    backend = aot_autograd(fw_compiler=lambda graph, example: make_boxed_func(Recorder(graph).run))
    torch.compiler.reset()
    torch.compile(net, backend=backend, fullgraph=True)(x.requires_grad_()).sum().backward()
    by_direction = {arguments[2]: arguments for arguments in calls}
    assert by_direction.keys() == {False, True}
    for arguments in by_direction.values():
        torch.library.opcheck(torch.ops.spherize.stencil.default, arguments)


def test_exported_and_in_onnx_runtime(net, x):
    program = torch.export.export(net, (x[:2],), dynamic_shapes=[{0: torch.export.Dim("batch")}])
    assert_relative(program.module()(x), net(x), 1e-4)

    model = torch.onnx.export(net, (x[:2],), input_names=["x"], dynamic_shapes=[{0: "batch"}]).model_proto
    onnx.checker.check_model(model)
    assert not {"Loop", "Scan", "If"} & {node.op_type for node in model.graph.node}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for maps in (x, x[:1]):
        assert_relative(torch.from_numpy(session.run(None, {"x": maps.numpy()})[0]), net(maps), 1e-4)


def test_the_export_command(spherize, trained_run, furniture, tmp_path):
    status, out, errors = spherize("export", trained_run, "--out", tmp_path / "model.onnx")
    assert (status, errors) == (0, "")
    assert "agrees" in out
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()

    session, model = onnxruntime.InferenceSession(tmp_path / "model.onnx"), sz.load(trained_run)
    metadata, path = session.get_modelmeta().custom_metadata_map, next(furniture.rglob("*.off"))
    maps = sz.project(sz.read_mesh(path), sz.grids.parse_grid(metadata["grid"]), metadata["channels"])
    (logits,) = session.run(None, {"maps": maps[None].numpy()})
    assert json.loads(metadata["classes"])[logits.argmax()] == model.predict(path)[0]["label"]

    status, _, errors = spherize("export", trained_run, "--out", trained_run / "model.safetensors")
    assert status == 1
    assert ".onnx" in errors
