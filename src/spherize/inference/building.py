"""A recipe's network, built and given its starting weights."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import nn

from spherize.data.readers import RGB, RGBD
from spherize.errors import InputError
from spherize.inference.model import TrainedModel
from spherize.inference.tasks import TASKS
from spherize.models import create_model
from spherize.models.pretrained import add_stem_gains, load_widened
from spherize.models.registry import UNET, UNETS
from spherize.models.stm_classifiers import LateFusion
from spherize.recipes.schema import CUSTOM, Recipe

_RESERVED = {"name", "method", "in_chans", "num_classes", "pretrained", "grid", "max_dilation"}


def build_model(
    recipe: Recipe, outputs: Sequence[str], fresh: bool, network: nn.Module | None = None
) -> TrainedModel:
    """The recipe's model. Only a `fresh` one is seeded, and fetches starting weights.

    `network` is the user's own, which is taken as it is.
    """
    if network is None:
        network = _network(recipe, len(outputs), fresh)
    elif fresh:
        torch.manual_seed(recipe.seed)
    model = TrainedModel(recipe, outputs, network)
    if fresh:
        model.use_pretrained_moments()
    return model


def _channels_of_parts(recipe: Recipe) -> list[list[int]]:
    """Theirs lie one after another, and then the latitude."""
    bounds = list(accumulate((part.input_shape[0] for part in recipe.parts), initial=0))
    return [
        [*range(*own), *bounds[-1:] * part.latitude]
        for part, own in zip(recipe.parts, pairwise(bounds), strict=True)
    ]


def _network(recipe: Recipe, outputs: int, fresh: bool) -> nn.Module:
    if recipe.model == CUSTOM:
        raise InputError(f"the model {CUSTOM} stands for an nn.Module of your own; give it from Python")
    if fresh:
        torch.manual_seed(recipe.seed)
    if recipe.parts:
        parts = [_network(part, outputs, fresh) for part in recipe.parts]
        return LateFusion(parts, _channels_of_parts(recipe), outputs, frozen=not recipe.start_from)
    name, options = recipe.model, dict(recipe.model_options)
    if taken := sorted(options.keys() & _RESERVED):
        raise InputError(
            f"model_options cannot set {', '.join(taken)}; the recipe and the data decide that"
        )
    if not fresh:
        options.pop("checkpoint_path", None)
    if TASKS[recipe.task].is_dense and name not in UNETS:
        name, options["encoder"] = UNET, name

    def created(in_chans: int, pretrained: bool) -> nn.Module:
        return create_model(
            name,
            recipe.method,
            in_chans=in_chans,
            num_classes=outputs,
            pretrained=pretrained,
            grid=recipe.grid,
            max_dilation=recipe.max_dilation,
            **options,
        )

    # Pretrained weights are for the picture itself. Depth and latitude start with no say.
    channels = recipe.input_shape[0] + recipe.latitude
    picture = 3 if recipe.channels in (RGB, RGBD) else recipe.input_shape[0]
    pretrained = fresh and recipe.pretrained
    widens = pretrained and channels > picture and "checkpoint_path" not in options
    network = created(channels, pretrained and not widens)
    if channels > picture:
        add_stem_gains(network, channels)
    if widens:
        backbone = "encoder" if name == UNET else ""
        source = created(picture, True)
        load_widened(network.get_submodule(backbone), source.get_submodule(backbone), picture)
    return network
