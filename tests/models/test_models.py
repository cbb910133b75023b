import pytest
import timm
import torch
import torchvision
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import spherize as sz

CLASSIFIERS = ["compact", "stm_mnist", "stm_vgg11", "stm_anti_rotation", "stm_overall"]
NARROW = {"width": 4, "hidden": 16}
OPTIONS = {"stm_vgg11": NARROW, "stm_anti_rotation": NARROW | {"batch_norm": True}, "stm_overall": NARROW}


def parameters(model):
    return sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(
    "grid", [sz.Healpix(2), sz.Healpix(6), sz.Equirect(32), sz.Equirect(21, 45)], ids=str
)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_classifier_runs_on_every_grid(name, grid):
    model = sz.create_model(name, in_chans=7, num_classes=3, grid=grid, **OPTIONS.get(name, {})).eval()
    x = torch.randn(2, 7, *grid.shape)
    logits = model(x)
    logits.sum().backward()
    assert logits.shape == (2, 3)
    assert all(p.grad is not None for p in model.parameters() if p.requires_grad)
    torch.testing.assert_close(
        model.head(model.forward_head(model.forward_features(x), pre_logits=True)), logits
    )


@pytest.mark.parametrize(
    "grid", [sz.Healpix(2), sz.Healpix(5), sz.Equirect(32), sz.Equirect(21, 45)], ids=str
)
def test_the_unet_labels_every_pixel(grid):
    model = sz.create_model("stm_unet", grid=grid, width=2)
    assert model(torch.randn(2, 4, *grid.shape)).shape == (2, 13, *grid.shape)


def test_the_papers_sizes():
    assert 31_000 < parameters(sz.create_model("stm_mnist")) <= 33_000
    assert (
        max(m.out_channels for m in sz.create_model("stm_unet").modules() if isinstance(m, nn.Conv2d))
        == 512
    )
    linear = [m for m in sz.create_model("stm_vgg11").modules() if isinstance(m, nn.Linear)]
    assert [(m.in_features, m.out_features) for m in linear] == [(6144, 1024), (1024, 1024), (1024, 40)]


@pytest.mark.parametrize(
    "name", ["vgg16", "resnet18", "resnet34", "resnet50", "efficientnet_b0", "efficientnet_b7"]
)
def test_the_swhdc_papers_backbones(name):
    model = sz.create_model(name, in_chans=1, num_classes=10).eval()
    with torch.device("meta"):
        assert parameters(model) == parameters(timm.create_model(name, in_chans=1, num_classes=10))
    x = torch.randn(1, 1, 224 if name == "vgg16" else 32, 224 if name == "vgg16" else 64)
    with torch.no_grad():
        torch.testing.assert_close(model(x.roll(32, 3)), model(x))


def test_planar_is_timms_own_class():
    assert type(sz.create_model("resnet18", "planar")) is timm.models.ResNet


@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize("name", ["stm_vgg11", "stm_anti_rotation"])
def test_imagenet_weights_fit_the_vgg(name, batch_norm, monkeypatch):
    planar = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["A"], batch_norm)
    model = sz.create_model(name, in_chans=3, batch_norm=batch_norm)
    model.features.load_state_dict(planar.state_dict())
    assert torch.equal(model.features[0].weight, planar[0].weight)

    create, made = timm.create_model, []

    def random_in_place_of_a_download(name, pretrained, **options):
        assert pretrained
        made.append(create(name, mlp_ratio=0.01, **options))
        return made[0]

    monkeypatch.setattr(timm, "create_model", random_in_place_of_a_download)
    model = sz.create_model(name, in_chans=1, batch_norm=batch_norm, pretrained=True)
    torch.testing.assert_close(model.features.state_dict(), made[0].features.state_dict())


def test_the_anti_rotation_branch_feeds_the_other_and_not_the_reverse():
    model, x = sz.create_model("stm_anti_rotation", **NARROW), torch.randn(1, 6, 12288)
    wide, pointwise = model.forward_features(x).chunk(2, dim=1)
    assert pointwise.shape == (1, 32, 12)
    assert not torch.autograd.grad(pointwise.sum(), model.features[0].weight, retain_graph=True)[0].any()
    assert torch.autograd.grad(wide.sum(), model.pointwise[0][0].weight)[0].any()


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        (("resnet-18",), {}, "did you mean resnet18"),
        (("hf-hub:someone/model",), {}, "unknown model"),
        (("compact",), {"pretrained": True}, "no pretrained weights"),
        (("compact",), {"depth": 3}, "depth"),
        (("stm_vgg11", "swhdc"), {}, "needs grid"),
        (("compact", "swhdc"), {"grid": "healpix:3"}, "does not run on the grid"),
    ],
)
def test_mistakes_are_explained(args, options, message):
    with pytest.raises(sz.InputError, match=message):
        sz.create_model(*args, **options)


def test_a_dilated_planar_network_stays_planar_and_keeps_its_gradient_in_bfloat16():
    model = sz.create_model("resnet10t", "planar", output_stride=16).eval()
    reference = timm.create_model("resnet10t", output_stride=16).eval()
    reference.load_state_dict(model.state_dict())
    x = torch.randn(1, 3, 32, 32)
    torch.testing.assert_close(model(x), reference(x))
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(x)
    types = set()

    class DilatedGradients(TorchDispatchMode):
        def __torch_dispatch__(self, operator, kinds, args=(), kwargs=None):
            if operator is torch.ops.aten.convolution_backward.default and max(args[6]) > 1:
                types.add(args[1].dtype)
            return operator(*args, **kwargs or {})

    with DilatedGradients():
        logits.sum().backward()
    assert types == {torch.float32}
