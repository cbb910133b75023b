"""From a folder of data to a run: a trained model, its metrics and its report."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from spherize.console import note
from spherize.data.batches import FixedBatches
from spherize.data.dataset import Dataset, split_off
from spherize.data.samples import Samples
from spherize.errors import InputError, naming
from spherize.io.whole import writing
from spherize.models.stm_classifiers import Overall
from spherize.training.classifier import Classifier, build_network
from spherize.training.history import best_epoch
from spherize.training.loop import fit
from spherize.training.metrics import score
from spherize.training.recipe import Recipe
from spherize.training.report import write_report
from spherize.training.saved import save

STATISTICS_SAMPLES = 1024


def train(dataset: Dataset, recipe: Recipe, out: Path) -> dict[str, Any]:
    """Write a run to `out`, and return what its `metrics.json` holds."""
    start = time.perf_counter()
    with _claimed(out):
        classes = dataset.training_classes()
        model = Classifier(recipe, classes, build_network(recipe, len(classes), fresh=True))
        _check_classifies(model)
        splits = _splits(dataset, list(dataset.labels), model)
        metrics: dict[str, Any] = {"parameters": sum(parameter.numel() for parameter in model.parameters())}
        if isinstance(model.network, Overall):
            metrics["parts"] = _train_parts(dataset, model, model.network)
        _standardise(model, splits["train"])
        history = fit(model, splits["train"], splits["val"], on_best=lambda: save(model, out))

        # The test split is first scored here, when nothing is left to choose.
        held_out = [split for split in sorted(splits, reverse=True) if split != "train"]
        scores = {split: score(model, splits[split]) for split in held_out}
        metrics |= {
            "seconds": time.perf_counter() - start,
            "best_epoch": best_epoch(history, recipe.select_by).number,
        }
        metrics |= {split: result.summary(classes) for split, result in scores.items()}
        metrics["history"] = [epoch._asdict() for epoch in history]
        with writing(out / "metrics.json") as file:
            file.write(json.dumps(metrics, indent=2).encode())
        shown = held_out[-1]
        write_report(
            out / "report.html",
            dataset.folder.resolve().name,
            model,
            metrics,
            shown,
            splits[shown],
            scores[shown],
        )
    return metrics


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """Hold `out` against another run, even one that starts at the same moment."""
    mark, is_new = out / ".training", not out.exists()
    with naming(out):
        if not is_new and (not out.is_dir() or any(out.iterdir())):
            raise InputError(
                "already exists, and a run never overwrites; choose another --out, or remove it"
            )
        out.mkdir(parents=True, exist_ok=True)
        mark.touch(exist_ok=False)
    try:
        yield
    finally:
        mark.unlink(missing_ok=True)
        if is_new and out.is_dir() and not any(out.iterdir()):
            out.rmdir()


def _check_classifies(model: Classifier) -> None:
    """Find a model that does not fit its maps before any data is projected."""
    recipe = model.recipe
    try:
        logits = model.infer(model, np.zeros((1, *recipe.input_shape), np.float32))
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"the model {recipe.model} cannot run on the grid {recipe.grid}: {cause}"
        ) from error
    if logits.shape != (1, len(model.classes)):
        raise InputError(
            f"the model {recipe.model} is no classifier: it gives {tuple(logits.shape[1:])} a sample"
        )


def _splits(dataset: Dataset, names: list[str], model: Classifier) -> dict[str, Samples]:
    recipe = model.recipe
    splits = dataset.samples(names, model.classes, model.grid, recipe.channels, recipe.up)
    if "val" not in splits:
        splits["train"], splits["val"] = split_off(splits["train"], recipe.validation_fraction, recipe.seed)
    return splits


def _train_parts(dataset: Dataset, model: Classifier, overall: Overall) -> list[dict[str, Any]]:
    """Train each part as a classifier of its own, and freeze it again. Returns their validation scores."""
    results = []
    for number, (recipe, network) in enumerate(zip(model.recipe.parts, overall.parts, strict=True), 1):
        note(f"Part {number} of {len(overall.parts)}, on the channels {recipe.channels}")
        part = Classifier(recipe, model.classes, network.requires_grad_(True))
        splits = _splits(dataset, [name for name in dataset.labels if name != "test"], part)
        _standardise(part, splits["train"])
        fit(part, splits["train"], splits["val"], on_best=lambda: None)
        network.requires_grad_(False)
        results.append(
            {"channels": recipe.channels, "val": score(part, splits["val"]).summary(model.classes)}
        )
    return results


def _standardise(model: Classifier, training: Samples) -> None:
    """Give each channel mean 0 and deviation 1, over an even spread of the training split."""
    recipe = model.recipe
    if not recipe.standardise:
        return
    spread = training.subset(np.arange(0, len(training), -(-len(training) // STATISTICS_SAMPLES)))
    moments = torch.zeros(2, len(model.mean), dtype=torch.float64)
    for maps, _ in FixedBatches(spread, recipe.batch_size, recipe.train_rotations, recipe.seed):
        values = torch.from_numpy(maps).flatten(2).double()
        moments += torch.stack([values, values.square()]).mean(3).sum(1) / len(spread)
    std = (moments[1] - moments[0].square()).clamp(min=0).sqrt()
    model.mean.copy_(moments[0].view_as(model.mean))
    model.std.copy_(torch.where(std > 1e-6, std, 1).view_as(model.std))
