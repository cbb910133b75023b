"""Pretrained networks on more channels than they were trained on."""

import sys
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spherize.errors import InputError

_GAIN = "input_gain"


def colour_moments(network: nn.Module) -> tuple[Tensor, Tensor]:
    """The mean and the deviation, each (3,), that a timm backbone in `network` was trained with."""
    config = next(
        vars(part)["pretrained_cfg"] for part in network.modules() if "pretrained_cfg" in vars(part)
    )
    return torch.tensor(config["mean"]), torch.tensor(config["std"])


def add_stem_gains(network: nn.Module, in_chans: int) -> None:
    """Give BiT's kind of stem a factor, at first 1, since no scale of its weights changes its output."""
    if layers := sys.modules.get("timm.layers"):  # if it is not loaded, the network is not timm's
        for stem in network.modules():
            if isinstance(stem, layers.StdConv2d | layers.StdConv2dSame) and stem.in_channels == in_chans:
                stem.register_buffer(_GAIN, torch.ones(()))
                stem.register_forward_pre_hook(_apply_gain)
                stem.register_load_state_dict_pre_hook(_default_gain)


def load_widened(network: nn.Module, source: nn.Module, source_chans: int) -> None:
    """Make `network` compute of its first `source_chans` channels what `source` does, and ignore the rest.

    timm's own way spreads the stem's weights over all channels, which changes every feature.
    """
    from timm.layers import ScaledStdConv2d, ScaledStdConv2dSame, StdConv2d, StdConv2dSame

    weights, wanted = source.state_dict(), network.state_dict()
    for name, weight in list(weights.items()):
        if (shape := wanted[name].shape) == weight.shape:
            continue
        path = name.rpartition(".")[0]
        layer = network.get_submodule(path)
        if not isinstance(layer, nn.Conv2d | nn.Linear) or shape[0] != len(weight):
            raise InputError(
                f"the pretrained {name} takes {source_chans} channels and no more; give it no depth and "
                "--set latitude=false, or choose another model"
            )
        if isinstance(layer, StdConv2d | StdConv2dSame | ScaledStdConv2d | ScaledStdConv2dSame):
            # Centred, so that standardising leaves the zeros at 0; scaled, so that the variance stays.
            gain = (shape[1] / weight.shape[1]) ** 0.5
            weight = (weight - weight.mean((1, 2, 3), keepdim=True)) * gain
            if hasattr(layer, _GAIN):  # the scaled kinds divide by the root of their fan-in themselves
                weights[f"{path}.{_GAIN}"] = torch.tensor(1 / gain)
        # A stem that first folds patches into channels has a group of them for each pixel of a patch.
        groups = weight.unflatten(1, (-1, source_chans)).movedim(2, -1)
        padded = F.pad(groups, (0, shape[1] // groups.shape[1] - source_chans))
        weights[name] = padded.movedim(-1, 2).flatten(1, 2)
    network.load_state_dict(weights)


def _apply_gain(stem: nn.Module, args: tuple[Tensor]) -> Tensor:
    return args[0] * stem.get_buffer(_GAIN)


def _default_gain(stem: nn.Module, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Weights that were stored without the factor have none."""
    weights.setdefault(prefix + _GAIN, torch.ones(()))
