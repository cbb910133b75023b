"""The statistics that a model takes from its training split."""

import numpy as np

from spherize.data.batches import FixedBatches
from spherize.data.samples import Samples
from spherize.inference.model import TrainedModel
from spherize.inference.tasks.base import moments

MAX_SAMPLES = 1024


def fit_statistics(model: TrainedModel, training: Samples) -> None:
    """Those of the inputs and the targets, from an even spread of the samples."""
    recipe = model.recipe
    spread = training.subset(np.arange(0, len(training), -(-len(training) // MAX_SAMPLES)))
    batches = FixedBatches(spread, recipe.batch_size, recipe.train_rotations, recipe.seed)
    model.task.adapt(batches)
    if recipe.standardise:
        mean, std = moments(maps for maps, _ in batches)
        model.mean.copy_(mean.view_as(model.mean))
        model.std.copy_(std.view_as(model.std))
        model.use_pretrained_moments()
