"""The training loop, on Lightning."""

import logging
import math
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor

from spherize.console import note, progress_bar
from spherize.data.batches import Batch, FixedBatches, TrainingBatches
from spherize.data.samples import Samples
from spherize.errors import InputError
from spherize.training.classifier import Classifier
from spherize.training.hardware import best_device, has_fast_bf16
from spherize.training.history import Epoch, best_epoch
from spherize.training.metrics import Scores, held_out_batches
from spherize.training.recipe import Optimiser

WARM_UP = 0.2  # the share of a one-cycle schedule's steps in which the learning rate rises


def learning_rate_factor(optimiser: Optimiser, step: int, steps_per_epoch: int, epochs: int) -> float:
    """The learning rate at a step, as a share of the recipe's."""
    if optimiser.schedule == "step":
        factor = optimiser.decay ** (step // steps_per_epoch // optimiser.decay_every)
    else:
        done = (step + 0.5) / (steps_per_epoch * epochs)
        factor = (
            done / WARM_UP
            if done < WARM_UP
            else (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
        )
    return max(factor, optimiser.min_learning_rate / optimiser.learning_rate)


class _Task(LightningModule):
    def __init__(
        self, model: Classifier, training: Samples, validation: Samples, on_best: Callable[[], None]
    ) -> None:
        super().__init__()
        self.model, self.validation, self.on_best = model, validation, on_best
        self.recipe = recipe = model.recipe
        fixed = FixedBatches(training, recipe.batch_size, recipe.train_rotations, recipe.seed)
        self.batches = TrainingBatches(fixed, recipe.augment, recipe.balance)
        self.history: list[Epoch] = []
        self.best_weights: dict[str, Tensor] = {}
        self.steps: list[Tensor] = []
        self.logits: list[Tensor] = []
        self.epoch_start = time.perf_counter()

    def configure_optimizers(self) -> Any:
        settings, steps = self.recipe.optimiser, len(self.batches)
        kind = torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam
        learned = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimiser = kind(learned, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: learning_rate_factor(settings, step, steps, self.recipe.epochs)
        )
        return [optimiser], [{"scheduler": schedule, "interval": "step"}]

    def transfer_batch_to_device(
        self, batch: Batch, device: torch.device, dataloader_idx: int
    ) -> list[Tensor]:
        return [torch.from_numpy(part).to(device, non_blocking=True) for part in batch]

    def training_step(self, batch: list[Tensor], index: int) -> Tensor:
        maps, labels = batch
        logits = self.model(maps)
        loss = F.cross_entropy(logits, labels, label_smoothing=self.recipe.label_smoothing)
        self.steps.append(torch.stack([loss.detach(), (logits.argmax(1) == labels).float().mean()]))
        return loss

    def validation_step(self, batch: list[Tensor], index: int) -> None:
        self.logits.append(self.model(batch[0]))

    def on_train_epoch_end(self) -> None:
        loss, accuracy = torch.stack(self.steps).mean(0).tolist()
        scores = Scores.of(self.logits, self.validation.labels, self.recipe.label_smoothing)
        number = len(self.history) + 1
        if not math.isfinite(loss + scores.loss):
            raise InputError(f"the loss turned NaN in epoch {number}; lower optimiser.learning_rate")
        start, self.epoch_start = self.epoch_start, time.perf_counter()
        self.history.append(
            Epoch(number, loss, accuracy, scores.loss, scores.accuracy, self.epoch_start - start)
        )
        self.steps, self.logits, self.batches.epoch = [], [], number

        best = best_epoch(self.history, self.recipe.select_by).number
        note(f"epoch {number}/{self.recipe.epochs}  {self.history[-1]}" + "  best" * (best == number))
        if best == number:
            self.best_weights = {
                name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()
            }
            self.on_best()
        elif self.recipe.patience and number - best >= self.recipe.patience:
            note(f"Stopping early: no better epoch since {best}")
            self.trainer.should_stop = True


class _Progress(Callback):
    """Lightning's own bars draw on standard output."""

    def __init__(self) -> None:
        self.bar = progress_bar()
        self.task = self.bar.add_task("Training")

    def on_train_batch_end(self, trainer: Trainer, *args: Any) -> None:
        self.bar.update(self.task, completed=trainer.global_step, total=trainer.estimated_stepping_batches)


def fit(
    model: Classifier, training: Samples, validation: Samples, on_best: Callable[[], None]
) -> list[Epoch]:
    """Train `model`, call `on_best` after each best epoch so far, and end on the best one's weights."""
    recipe, device = model.recipe, best_device()
    bf16 = recipe.precision == "bf16" or (recipe.precision == "auto" and has_fast_bf16(device))
    note(
        f"Training {recipe.model} on {len(training)} samples, validating on {len(validation)}; "
        f"{device}, {'bf16' if bf16 else 'float32'}"
    )
    torch.manual_seed(recipe.seed)
    task, progress = _Task(model.train(), training, validation, on_best), _Progress()
    with _quiet_lightning(), progress.bar:
        trainer = Trainer(
            accelerator=device.type,
            devices=1,
            precision="bf16-mixed" if bf16 else "32-true",
            max_epochs=recipe.epochs,
            callbacks=[progress],
            plugins=[LightningEnvironment()],  # or it would take a cluster's job variables as orders
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
            num_sanity_val_steps=0,
        )
        try:
            trainer.fit(task, task.batches, held_out_batches(model, validation))
        except SIGTERMException as stop:  # which Lightning would report as success
            raise SystemExit(128 + signal.SIGTERM) from stop
    model.load_state_dict(task.best_weights)
    model.to(device).eval()
    return task.history


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Without its advertisements, and its advice on settings that users cannot reach."""
    logger = logging.getLogger("lightning.pytorch")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        logger.setLevel(level)
