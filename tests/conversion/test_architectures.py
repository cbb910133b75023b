"""Real networks, convolution by convolution. `make sweep` runs them all, and `make test` the quick ones."""

import math

import pytest
import references
import timm
import torch
import torch.nn.functional as F
import torchvision
from references import assert_relative
from torch.nn.modules.utils import _pair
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
REFUSED = {
    "timm/vit_tiny_patch16_224": r"'pos_embed' is a fixed position table.*exclude=\['pos_embed'\]",
    "timm/swin_tiny_patch4_window7_224": r"in layer 'layers.0.blocks.0.attn'.*position table",
    "timm/botnet26t_256": r"pos_embed.width_rel' is a fixed position table",
    "timm/volo_d1_224": r"in layer '.*unfold'.*exclude",
    "timm/mixer_s32_224": None,
    "torchvision/vit_b_32": r"'encoder.pos_embedding' is a fixed position table",
}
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
            return on_healpix(
                bare, weight, bias, stride[0], padded, dilation, groups, bool(right or bottom)
            )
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


def on_healpix(x, weight, bias, stride, padding, dilation, groups, was_padded):
    n, before = x.shape[3], []
    if x.shape[2] == 1:  # pooled features
        return F.conv2d(x, weight, bias, stride, padding, dilation, groups)
    for pad, k, d in zip(padding, weight.shape[2:], dilation, strict=True):
        span = d * (k - 1) + 1
        if (n == 1 and stride > 1) or (span > stride and (stride == 1 or not (pad or was_padded))):
            pad = span // 2 if k % 2 else max(span - stride, 0) // 2
        before.append(pad)
    stride = min(stride, n)
    y = references.on_faces(
        lambda face: F.conv2d(face, weight, bias, stride, 0, dilation, groups),
        sz.nn.functional.faces_to_nested(x),
        before,
        (n // stride).bit_length() - 1,
        far=max(before) + 4,
    )
    return sz.nn.functional.nested_to_faces(y)


@pytest.mark.parametrize("method", ["swhdc", "healpix", "tangent", "wrap"])
@pytest.mark.parametrize(
    "name", QUICK.split() + [pytest.param(n, marks=pytest.mark.sweep) for n in SLOW.split()]
)
def test_every_convolution_equals_its_definition(name, method):
    model = build(name).eval()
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
    assert convolutions.count >= 5
    assert x.grad.isfinite().all()
    if name not in BINNED | ODD_STRIDE | SCRAMBLED:
        sz.testing.assert_rotates(getattr(net, "forward_features", net), x.detach(), tolerance=3e-4)


@pytest.mark.sweep
@pytest.mark.parametrize("name", REFUSED)
def test_what_counts_on_a_flat_image_is_refused_by_name(name):
    net, side = sz.convert(build(name)), 256 if "256" in name else 224
    with pytest.raises(sz.InputError, match=REFUSED[name] or "in layer 'stem'.*size"):
        net(torch.randn(1, 3, side, side if REFUSED[name] else 2 * side))
