"""How well a model does on a split."""

from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor

from spherize.console import progress_bar
from spherize.data.batches import FixedBatches
from spherize.data.layouts import open_dataset
from spherize.data.samples import Samples
from spherize.errors import InputError
from spherize.grids.grid import Floats
from spherize.inference.model import TrainedModel
from spherize.inference.ranks import Ranks
from spherize.inference.tasks.base import Summary


def held_out_batches(model: TrainedModel, samples: Samples) -> FixedBatches:
    recipe = model.recipe
    return FixedBatches(samples, recipe.batch_size, recipe.test_rotations, recipe.seed)


def records_of(
    model: TrainedModel,
    samples: Samples,
    ranks: Ranks,
    with_bar: bool = True,
    extra: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Floats:
    """Each sample's record, once and in order. `extra` of the outputs and targets gives more columns.

    Processes share out whole batches, so their number changes no result.
    """

    def record(outputs: Tensor, targets: Tensor) -> Floats:
        columns = [task.records(outputs, targets), *([extra(outputs, targets)] if extra else [])]
        return torch.cat(columns, dim=1).numpy()

    task, batches = model.task, held_out_batches(model, samples)
    own = range(ranks.rank, len(batches), ranks.size)
    with progress_bar(shown=with_bar) as bar:
        records = [
            record(model.infer(model, maps), torch.from_numpy(targets))
            for maps, targets in bar.track(batches.some(own), len(own), description="Scoring")
        ]
    shares = ranks.gathered(records)
    return np.concatenate(
        [shares[number % ranks.size][number // ranks.size] for number in range(len(batches))]
    )


def evaluate(
    model: TrainedModel, data: Path, ranks: Ranks, skip_bad: bool = False, **changes: object
) -> Summary:
    """Score `data`'s test split; without one, its validation split; without that, all of it."""
    recipe = msgspec.structs.replace(model.recipe, **changes)
    dataset = open_dataset(data, recipe.fold)
    if dataset.task != recipe.task:
        raise InputError(
            f"{data}: is laid out for {dataset.task}, and the model was trained for {recipe.task}"
        )
    split = next(split for split in ("test", "val", "train") if split in dataset.split_names)
    prepared = dataset.prepare([split], recipe.reading(), model.classes, skip_bad)
    ranks.start()
    scores = model.task.summary(records_of(model.to(ranks.device), prepared.splits[split], ranks))
    skipped = {"skipped": prepared.skipped} if prepared.skipped else {}
    return {"split": "all" if split == "train" else split} | scores | skipped
