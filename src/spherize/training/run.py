"""From a folder of data to a run: a trained model, its metrics and its report."""

import json
import time
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spherize.console import note
from spherize.data.batches import FixedBatches
from spherize.data.dataset import Dataset, Prepared
from spherize.data.samples import Samples, split_off
from spherize.errors import InputError, InputWarning, naming
from spherize.io.whole import writing
from spherize.models.stm_classifiers import Overall
from spherize.training import checkpoint, folder
from spherize.training.checkpoint import Checkpoint
from spherize.training.history import Epoch, best_epoch
from spherize.training.loop import Loop
from spherize.training.model import TrainedModel, moments
from spherize.training.ranks import Ranks
from spherize.training.recipe import Recipe
from spherize.training.report import write_report
from spherize.training.saved import origin_of, save
from spherize.training.scoring import records_of
from spherize.training.tasks import build_model
from spherize.training.teacher import taught
from spherize.training.transfer import take_weights

STATISTICS_SAMPLES = 1024
METRICS = "metrics.json"


@dataclass
class Run:
    dataset: Dataset
    recipe: Recipe
    out: Path
    ranks: Ranks
    resume: bool = False
    skip_bad: bool = False

    def train(self) -> dict[str, Any]:
        """Write the run, and return what its `metrics.json` holds."""
        start = time.perf_counter()
        if "train" not in self.dataset.split_names:
            raise InputError(
                f"{self.dataset.folder}: has no training split; add a train folder with files in it"
            )
        with folder.claimed(self.out, self.resume) if self.ranks.is_first else nullcontext():
            earlier = folder.earlier_run(self.out) if self.resume else None
            if earlier:
                folder.check_same_recipe(self.out, earlier[0], self.recipe)
            _check_fits(self.recipe, is_new=not earlier)
            data = self._prepared(self.recipe, self.dataset.split_names)
            if earlier and earlier[1] != data.digest:
                raise InputError(
                    f"{self.out}: was trained on other data than {self.dataset.folder} now holds"
                )
            if earlier and not folder.checkpoints(self.out):
                note("This run is already finished")
                with naming(self.out / METRICS):
                    return json.loads((self.out / METRICS).read_bytes())
            return self._train(data, start)

    def _train(self, data: Prepared, start: float) -> dict[str, Any]:
        _teach(self.recipe, data)
        self.origin, self.earlier_seconds = origin_of(self.recipe, data.digest), 0.0
        model = build_model(self.recipe, data.outputs, fresh=not (self.out / checkpoint.FILE_NAME).exists())
        metrics: dict[str, Any] = {"parameters": sum(parameter.numel() for parameter in model.parameters())}
        metrics |= self._flaws(data)
        self.ranks.start()
        if len(set(self.ranks.gathered(tuple(self.origin.values())))) > 1:
            raise InputError("the processes of this run do not all have the same data and recipe")
        if isinstance(model.network, Overall) and model.network.frozen:
            metrics["parts"] = self._train_parts(model, model.network)
        history = self._fit(model, data.splits, checkpoint.FILE_NAME)

        # The test split is first scored here, when nothing is left to choose.
        held_out = [split for split in ("val", "test") if split in data.splits]
        records = {split: records_of(model, data.splits[split], self.ranks) for split in held_out}
        metrics["seconds"] = self.earlier_seconds + time.perf_counter() - start
        metrics["best_epoch"] = best_epoch(history, self.recipe.select_by)
        metrics |= {split: model.summary(records[split]) for split in held_out} | {"history": history}
        if self.ranks.is_first:
            save(model, self.out, self.origin)
            with writing(self.out / METRICS, durable=True) as file:
                file.write(json.dumps(metrics, indent=2).encode())
            shown, title = held_out[-1], self.dataset.folder.resolve().name
            write_report(
                self.out / "report.html", title, model, metrics, shown, data.splits[shown], records[shown]
            )
            for path in folder.checkpoints(self.out)[::-1]:
                path.unlink()
        return metrics

    def _prepared(self, recipe: Recipe, splits: list[str], outputs: list[str] | None = None) -> Prepared:
        data = self.dataset.prepare(splits, recipe.reading(), outputs, self.skip_bad)
        if "val" not in data.splits:
            with naming(self.dataset.folder):
                parts = split_off(data.splits["train"], recipe.validation_fraction, recipe.seed)
            data.splits["train"], data.splits["val"] = parts
        return data

    def _flaws(self, data: Prepared) -> dict[str, Any]:
        """The files that were skipped, and the test files that training also sees."""
        flaws: dict[str, Any] = {"skipped": data.skipped} if data.skipped else {}
        if test := data.splits.get("test"):
            seen = {
                part.fingerprint(i)
                for part in (data.splits["train"], data.splits["val"])
                for i in range(len(part))
            }
            copies = [test.name(i) for i in range(len(test)) if test.fingerprint(i) in seen]
            flaws |= {"duplicates": len(copies)} | ({"duplicate_files": copies} if copies else {})
            if copies and self.ranks.is_first:
                message = (
                    f"{len(copies)} of the {len(test)} test files are identical to training or validation "
                    f"files, such as {copies[0]}; the test scores will run high"
                )
                warnings.warn(message, InputWarning, stacklevel=1)
        return flaws

    def _fit(self, model: TrainedModel, splits: dict[str, Samples], name: str) -> list[Epoch]:
        def keep(state: Checkpoint, is_best: bool) -> None:
            if self.ranks.is_first:
                state.write(self.out / name, self.origin)
                if is_best and name == checkpoint.FILE_NAME:
                    save(model, self.out, self.origin)

        _adapt(model, splits["train"])
        state = self.ranks.from_first(
            Checkpoint.read(self.out / name) if self.ranks.is_first else Checkpoint()
        )
        if model.recipe.start_from and not state.history:
            take_weights(model, model.recipe.start_from)
        self.earlier_seconds += sum(epoch["seconds"] for epoch in state.history)
        return Loop(model, splits["train"], splits["val"], self.ranks).fit(state, keep)

    def _train_parts(self, model: TrainedModel, overall: Overall) -> list[dict[str, Any]]:
        """Train each part as a model of its own, and freeze it again. Returns their validation scores."""
        results = []
        for number, (recipe, network) in enumerate(zip(model.recipe.parts, overall.parts, strict=True), 1):
            note(f"Part {number} of {len(overall.parts)}, on the channels {recipe.channels}")
            part = type(model)(recipe, model.classes, network.requires_grad_(True))
            names = [name for name in self.dataset.split_names if name != "test"]
            data = self._prepared(recipe, names, model.classes)
            _teach(recipe, data)
            self._fit(part, data.splits, f"part{number}.{checkpoint.FILE_NAME}")
            network.requires_grad_(False)
            scores = part.summary(records_of(part, data.splits["val"], self.ranks))
            results.append({"channels": recipe.channels, "val": scores})
        return results


def _check_fits(recipe: Recipe, is_new: bool) -> None:
    """Find a model that does not fit its maps, or the weights it starts from, before any data is read."""
    model = build_model(recipe, ["one", "two"], fresh=False)
    if recipe.start_from and is_new:
        take_weights(model, recipe.start_from)
    try:
        outputs = model.infer(model, np.zeros((1, *recipe.input_shape), np.float32))
    except (RuntimeError, AssertionError, InputError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"the model {recipe.model} cannot run on the grid {recipe.grid}: {cause}"
        ) from error
    if outputs.shape != (1, 2, *model.grid.shape * model.is_dense):
        raise InputError(
            f"the model {recipe.model} gives maps, so it is no classifier or regressor of numbers"
        )


def _teach(recipe: Recipe, data: Prepared) -> None:
    if recipe.distil:
        splits = data.splits
        splits["train"] = taught(splits["train"], len(data.outputs), recipe.distil, recipe.reading())


def _adapt(model: TrainedModel, training: Samples) -> None:
    """Take the statistics of the inputs and the targets from an even spread of the training split."""
    recipe = model.recipe
    spread = training.subset(np.arange(0, len(training), -(-len(training) // STATISTICS_SAMPLES)))
    batches = FixedBatches(spread, recipe.batch_size, recipe.train_rotations, recipe.seed)
    model.adapt(batches)
    if recipe.standardise:
        mean, std = moments(maps for maps, _ in batches)
        model.mean.copy_(mean.view_as(model.mean))
        model.std.copy_(std.view_as(model.std))
