"""What the tasks that give a map share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor, nn

from spherize.grids.grid import Floats
from spherize.inference.model import Gallery, TrainedModel
from spherize.io.maps.map import Map
from spherize.recipes.schema import Recipe

SHOWN = 4


class DenseModel(TrainedModel):
    is_dense = True
    areas: Tensor

    def __init__(self, recipe: Recipe, classes: Sequence[str], network: nn.Module) -> None:
        super().__init__(recipe, classes, network)
        areas = self.grid.areas().flatten()
        self.register_buffer("areas", areas / areas.mean(), persistent=False)


def best_and_worst(errors: Floats, captions: list[str]) -> list[Gallery]:
    order = np.argsort(errors)[: np.isfinite(errors).sum()]
    text = "Each row has the input, the truth and the prediction, on the training grid."
    ends = (
        ("Best predictions", order[: min(SHOWN, len(order) // 2)]),
        ("Worst predictions", order[::-1][:SHOWN]),
    )
    return [
        Gallery(title, text, indices, [captions[index] for index in indices]) for title, indices in ends
    ]


def like_source(map: Map, source: Map) -> Map:
    """`map` in the pixels of `source`'s file, which may be tilted, or a part of the sphere."""
    if source.image_size is None:
        return replace(map.on(source.grid), cards=source.cards)
    coverage, levelling = source.coverage, source.coverage.levelling
    whole = map.on(coverage.canvas(*source.image_size)[0], None if levelling is None else levelling.T)
    return replace(
        whole, values=coverage.cut(whole.values, *source.image_size), image_size=source.image_size
    )
