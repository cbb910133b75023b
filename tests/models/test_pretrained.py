import numpy as np
import pytest
import timm
import torch
from PIL import Image

import spherize as sz
from spherize.inference.building import build_model
from spherize.recipes.schema import Recipe

CREATE = timm.create_model


@pytest.fixture
def published(monkeypatch):
    """Random weights in place of a download, loaded by timm itself. Holds each planar original."""
    originals = {}

    def create(name, pretrained=False, **options):
        if pretrained:
            if name not in originals:
                originals[name] = CREATE(name).eval()
            options["pretrained_cfg_overlay"] = {"state_dict": originals[name].state_dict()}
        return CREATE(name, pretrained, **options)

    monkeypatch.setattr(timm, "create_model", create)
    return originals


def normalised(photos, original):
    mean, std = (torch.tensor(original.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    return (photos - mean) / std


def assert_close(found, expected):
    assert (found - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("pretrained", [False, True])
def test_the_second_argument_may_be_timms(published, pretrained):
    model, x = sz.create_model("test_resnet", pretrained).eval(), torch.randn(1, 3, 32, 64)
    torch.testing.assert_close(model.conv1(x.roll(32, 3)), model.conv1(x).roll(16, 3))
    assert list(published) == ["test_resnet"] * pretrained
    with pytest.raises(sz.InputError, match="pretrained"):
        sz.create_model("test_resnet", pretrained, pretrained=not pretrained)
    with pytest.raises(sz.InputError, match="unknown method"):
        sz.create_model("test_resnet", int(pretrained))


@pytest.mark.parametrize(
    "name",
    ["test_resnet", "test_nfnet", "mobileone_s0"]
    + [
        pytest.param(name, marks=pytest.mark.sweep)
        for name in ("repvgg_a0", "fastvit_t8", "resnetv2_50x1_bit", "dm_nfnet_f0", "tresnet_m")
    ],
)
def test_depth_and_latitude_leave_a_pretrained_network_as_it_was(published, name):
    recipe = Recipe(model=name, pretrained=True, method="planar", channels="rgbd", latitude=True)
    model, maps = build_model(recipe, ["a", "b"], fresh=True).eval(), torch.rand(1, *recipe.input_shape)
    original = published[name]
    features = original.forward_features(normalised(maps[:, :3], original))
    assert_close(model.features(maps), original.forward_head(features, pre_logits=True))


def test_a_standardised_stem_keeps_its_scale_and_is_stored_with_it(monkeypatch):
    def small_bit(name, pretrained, in_chans, features_only):
        torch.manual_seed(0)
        network = timm.models.ResNetV2([1, 1], (32, 64), in_chans=in_chans, width_factor=4, stem_chs=8)
        network.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.5,) * 3}
        encoder = timm.models.FeatureListNet(network, (0, 1), flatten_sequential=True)
        encoder.pretrained_cfg = network.pretrained_cfg
        return encoder

    monkeypatch.setattr(timm, "create_model", small_bit)
    recipe = Recipe(task="segmentation", model="resnetv2_50x1_bit", pretrained=True, channels="rgbd")
    weights, x = build_model(recipe, ["a", "b"], fresh=True).state_dict(), torch.randn(1, 4, 32, 64)
    loaded = build_model(recipe, ["a", "b"], fresh=False)
    loaded.load_state_dict(weights)
    assert_close(loaded.network.encoder(x)[0], sz.convert(small_bit("", True, 3, True))(x[:, :3])[0])

    plain = sz.convert(small_bit("", False, 4, True))
    stored = {key: value for key, value in weights.items() if "encoder" not in key}
    loaded.load_state_dict(stored | plain.state_dict(prefix="network.encoder."))
    assert_close(loaded.network.encoder(x)[0], plain(x)[0])


def test_a_run_keeps_the_pretrained_mean_and_deviation(published, tmp_path, train):
    for number, photo in enumerate(np.random.default_rng(0).integers(0, 40, (6, 16, 32, 3), np.uint8)):
        (tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        Image.fromarray(photo).save(tmp_path / "ab"[number % 2] / f"{number}.png")
    model = sz.load(train(tmp_path, "--model", "test_resnet", "--grid", "equirect:16", "--epochs", 1))
    config = published["test_resnet"].pretrained_cfg
    assert model.mean.flatten().tolist() == pytest.approx(config["mean"])
    assert model.std.flatten().tolist() == pytest.approx(config["std"])
