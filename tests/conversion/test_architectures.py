"""Real networks, convolution by convolution. `make sweep` runs them all, and `make test` the quick ones."""

import math

import healpy
import numpy as np
import pytest
import references
import timm
import torch
import torch.nn.functional as F
import torchvision
from references import assert_relative
from torch import nn
from torch.nn.modules.utils import _pair
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

import spherize as sz
from spherize.conversion.inspection import watching

QUICK = """timm/resnet18 timm/tf_efficientnet_b0 timm/convnext_atto timm/resnetblur18 timm/nf_resnet26
    torchvision/shufflenet_v2_x0_5 torchvision/lraspp_mobilenet_v3_large"""
SLOW = """
    timm/resnet50d timm/resnetv2_50x1_bit timm/seresnext26t_32x4d timm/res2net50_26w_4s timm/resnest14d
    timm/skresnet18 timm/ecaresnet26t timm/densenet121 timm/dpn68 timm/dla34 timm/regnety_002
    timm/efficientnet_b0 timm/tf_efficientnetv2_b0 timm/efficientnet_cc_b0_4e timm/tf_mixnet_s
    timm/mobilenetv3_small_100 timm/mobilenetv4_conv_small timm/ghostnetv2_100 timm/rexnet_100
    timm/repvgg_a0 timm/mobileone_s0 timm/convnextv2_atto timm/inception_next_atto timm/convmixer_768_32
    timm/poolformer_s12 timm/focalnet_tiny_srf timm/dm_nfnet_f0 timm/cspdarknet53 timm/ese_vovnet19b_dw
    timm/hrnet_w18_small timm/tresnet_m timm/legacy_xception timm/inception_v3 timm/inception_resnet_v2
    timm/nasnetalarge timm/vgg11 timm/hgnetv2_b0 timm/fasternet_t0 timm/starnet_s1 torchvision/resnet18
    torchvision/googlenet torchvision/squeezenet1_1 torchvision/mobilenet_v2 torchvision/mnasnet0_5
    torchvision/efficientnet_v2_s torchvision/convnext_tiny torchvision/regnet_x_400mf
    torchvision/vgg11_bn torchvision/alexnet torchvision/fcn_resnet50
    torchvision/deeplabv3_mobilenet_v3_large smp/Unet smp/UnetPlusPlus smp/FPN smp/Linknet smp/MAnet
    smp/PAN smp/PSPNet smp/DeepLabV3Plus smp/UPerNet smp/Segformer transformers/ResNet
    transformers/MobileNetV1 transformers/MobileNetV2 transformers/ConvNext transformers/ConvNextV2
    transformers/RegNet transformers/Bit transformers/PoolFormer transformers/Segformer
"""
# Their adaptive pools keep several bins, which stay where they are and have no meaning on HEALPix.
BINNED = {"timm/vgg11", "torchvision/vgg11_bn", "torchvision/alexnet", "smp/PSPNet", "smp/UPerNet"}
ODD_STRIDE = {"timm/convmixer_768_32"}
SCRAMBLED = {"smp/MAnet"}  # its attention reshapes pixels into channels, so no shift commutes with it
# Unconverted, they shrink a map by more than their strides, and a HEALPix face to nothing.
SHRINKING = {"timm/inception_v3", "timm/inception_resnet_v2", "smp/PAN"}
REFUSED = {
    "timm/vit_tiny_patch16_224": r"'pos_embed' is a fixed position table.*exclude=\['pos_embed'\]",
    "timm/swin_tiny_patch4_window7_224": r"in layer 'layers.0.blocks.0.attn'.*position table",
    "timm/botnet26t_256": r"pos_embed.width_rel' is a fixed position table",
    "timm/volo_d1_224": r"in layer '.*unfold'.*exclude",
    "timm/mixer_s32_224": None,
    "torchvision/vit_b_32": r"'encoder.pos_embedding' is a fixed position table",
}
TOLERANCE = 3e-4  # of a turned output, in its largest value
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def build(name):
    library, model = name.split("/")
    if library == "timm":
        return timm.create_model(model)
    if library == "torchvision":
        is_segmenter = model.startswith(("fcn", "deeplab", "lraspp"))
        return torchvision.models.get_model(model, **{"weights_backbone": None} if is_segmenter else {})
    if library == "smp":
        return pytest.importorskip("segmentation_models_pytorch").create_model(model, "resnet18", None)
    transformers = pytest.importorskip("transformers")
    return getattr(transformers, f"{model}Model")(getattr(transformers, f"{model}Config")())


def enliven(model, x):
    """Untrained, a network's signal fades with depth and its branches start at zero, which hides errors."""

    def rescale(norm, inputs):
        norm.running_var.fill_(inputs[0].square().mean())

    def amplify(conv, inputs, y):
        gain = y.square().mean().rsqrt()
        for weight in conv.parameters():
            weight.mul_(gain)
        return y * gain

    for weight in model.parameters():
        if weight.numel() == max(weight.shape, default=1) and weight.abs().max() < 1e-3:
            weight.uniform_(0.1, 0.3)  # biases, and the scales of branches
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(rescale) for norm in norms]
    if not norms:
        hooks = [conv.register_forward_hook(amplify) for conv in model.modules() if type(conv) is nn.Conv2d]
    model(x)
    for hook in hooks:
        hook.remove()


class ConvolutionCount(TorchFunctionMode):
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function is F.conv2d
        return function(*args, **kwargs or {})


@pytest.fixture(
    scope="module", params=QUICK.split() + [pytest.param(n, marks=pytest.mark.sweep) for n in SLOW.split()]
)
def planar(request):
    """A name, its network, and the number of convolutions that this runs."""
    torch.manual_seed(0)
    model = build(request.param).eval()
    with torch.no_grad(), ConvolutionCount() as convolutions:
        enliven(model, torch.randn(1, 3, 128, 256))
    return request.param, model, convolutions.count


def features(model):
    return getattr(model, "forward_features", model)


class Convolutions:
    """Compares each convolution of a run with the definition, on its own input."""

    def __init__(self, method):
        self.method, self.pads, self.count = method, WeakIdKeyDictionary(), 0

    def __call__(self, ops, function, args, kwargs, y):
        with torch._C.DisableTorchFunction(), torch.no_grad():
            if function is F.pad:
                self.pads[y] = (*args[1], 0, 0)[:4]
            elif function is F.conv2d:
                self.count += 1
                assert_relative(y, self.expected(*args, **kwargs), 1e-4)

    def expected(self, x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
        left, right, top, bottom = pads if min(pads := self.pads.get(x, (0,) * 4)) >= 0 else (0,) * 4
        stride, dilation, kernel = _pair(stride), _pair(dilation), weight.shape[2:]
        spans = [d * (k - 1) + 1 for d, k in zip(dilation, kernel, strict=True)]
        padding = {"valid": (0, 0), "same": [span // 2 for span in spans]}.get(str(padding), _pair(padding))
        if kernel == (1, 1) and stride == (1, 1) and padding == (0, 0):
            return F.conv2d(x, weight, bias, groups=groups)
        x = x[..., left : x.shape[3] - right]
        bare, padded = x[:, :, top : x.shape[2] - bottom], (padding[0] + top, padding[1] + left)
        if self.method == "healpix":
            sides = (padded[0], padding[0] + bottom), (padded[1], padding[1] + right)
            return on_healpix(bare, weight, bias, stride[0], sides, dilation, groups)
        if self.method == "tangent" and math.prod(kernel) % 2 and kernel != (1, 1):
            return references.tangent(bare, weight, bias, stride, padded, dilation, groups, bottom - top)
        if self.method == "swhdc" and kernel[1] % 2:
            return references.swhdc(x, weight, bias, stride, (padding[0], padded[1]), dilation, groups, 4)
        width = x.shape[3]
        outputs = max(
            (width + 2 * padding[1] + left + right - spans[1]) // stride[1] + 1, -(-width // stride[1])
        )
        wrapped = x[..., (torch.arange((outputs - 1) * stride[1] + spans[1]) - padded[1]) % width]
        return F.conv2d(wrapped, weight, bias, stride, (padding[0], 0), dilation, groups)


def to_faces(maps):
    return maps[:, :, references.face_images(round(math.log(maps.shape[2] / 12, 4)))].flatten(2, 3)


def to_nested(faces):
    return faces.flatten(2)[:, :, references.face_images(int(math.log2(faces.shape[3]))).ravel().argsort()]


def on_healpix(x, weight, bias, stride, padding, dilation, groups):
    if x.shape[2] == 1:  # pooled features
        return F.conv2d(x, weight, bias, stride, [before for before, _ in padding], dilation, groups)
    taps = references.healpix_taps(int(math.log2(x.shape[3])), weight.shape[2:], stride, dilation, padding)
    windows = F.pad(to_nested(x), (0, 1))[:, :, taps].flatten(2, 3)
    return to_faces(F.conv2d(windows, weight, bias, weight.shape[2:], groups=groups)[..., 0])


@pytest.mark.parametrize("level", [0, 1, 3])
@pytest.mark.parametrize(
    ("stride", "pads", "child"),
    [(1, (1, 1), None), (1, (0, 0), None), (2, (1, 1), 2), (2, (0, 0), 2), (2, (0, 1), 1)],
)
def test_the_definition_on_healpix_reads_a_pixels_neighbours(level, stride, pads, child):
    pixels = np.arange(12 * 4**level)
    centres = pixels if child is None or level == 0 else pixels[child::4]
    sw, w, nw, n, ne, e, se, s = healpy.get_all_neighbours(2**level, centres, nest=True)
    expected = np.array([[w, nw, n], [sw, centres, ne], [s, se, e]]).transpose(2, 0, 1)
    assert np.array_equal(references.healpix_taps(level, (3, 3), stride, (1, 1), (pads, pads)), expected)


@pytest.mark.parametrize("method", ["swhdc", "healpix", "tangent", "wrap"])
def test_every_convolution_equals_its_definition(planar, method):
    name, model, count = planar
    net = sz.convert(model, method)
    assert {k: v.shape for k, v in net.state_dict().items()} == {
        k: v.shape for k, v in model.state_dict().items()
    }
    model.load_state_dict(net.state_dict())
    x = torch.randn(1, 3, 12 * 4**6) if method == "healpix" else torch.randn(1, 3, 128, 256)
    if method == "healpix" and name in BINNED | ODD_STRIDE:
        with pytest.raises(sz.InputError, match=r"in layer .*has no meaning on HEALPix"):
            net(x)
        return

    with watching(convolutions := Convolutions(method)):
        y = tree_leaves(net(x.requires_grad_()))[0]
    y.square().sum().backward()
    assert convolutions.count == count
    assert x.grad.isfinite().all()
    if name not in BINNED | ODD_STRIDE | SCRAMBLED:
        sz.testing.assert_rotates(features(net), x.detach(), tolerance=TOLERANCE)


@pytest.mark.parametrize("grid", ["equirect", "healpix"])
@torch.no_grad()
def test_unconverted_it_fails_the_same_check(planar, grid):
    """By three times the tolerance. On HEALPix it runs on the faces, stacked as one tall image."""
    name, model, _ = planar
    if name in BINNED | ODD_STRIDE | SCRAMBLED:
        pytest.skip("no turn commutes with it, converted or not")
    if name in SHRINKING and grid == "healpix":
        pytest.skip("it cannot run on faces unconverted")
    planar_network = model if name in SHRINKING else features(model)

    def network(x):
        y = tree_leaves(planar_network(x if grid == "equirect" else to_faces(x)))[0]
        assert y.abs().max() > 0.01
        return to_nested(y) if grid == "healpix" and y.dim() == 4 and y.shape[2] == 12 * y.shape[3] else y

    x = torch.randn(1, 3, 12 * 4**6) if grid == "healpix" else torch.randn(1, 3, 128, 256)
    with pytest.raises(AssertionError, match="does not follow"):
        sz.testing.assert_rotates(network, x, tolerance=3 * TOLERANCE)


@pytest.mark.sweep
@pytest.mark.parametrize("name", REFUSED)
def test_what_counts_on_a_flat_image_is_refused_by_name(name):
    net, side = sz.convert(build(name)), 256 if "256" in name else 224
    with pytest.raises(sz.InputError, match=REFUSED[name] or "in layer 'stem'.*size"):
        net(torch.randn(1, 3, side, side if REFUSED[name] else 2 * side))
