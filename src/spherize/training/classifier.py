"""A network with its classes and its preprocessing."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor, nn

from spherize.console import on_all_cores
from spherize.data.dataset import DIGIT
from spherize.data.digits import draw_digits
from spherize.errors import InputError, all_or_refuse
from spherize.grids import Grid, parse_grid
from spherize.grids.grid import Singles
from spherize.io import read_mesh
from spherize.io.npy import read_map
from spherize.meshes import Mesh, Projection
from spherize.models import create_model
from spherize.models.stm_classifiers import Overall
from spherize.training.recipe import Recipe

Input = str | PathLike[str] | Mesh | np.ndarray[Any, Any] | Tensor


class Prediction(TypedDict):
    file: str | None
    label: str
    probability: float


class Classifier(nn.Module):
    """Called on projected maps (B, C, *grid.shape), it gives logits over `classes`."""

    mean: Tensor
    std: Tensor

    def __init__(self, recipe: Recipe, classes: Sequence[str], network: nn.Module) -> None:
        super().__init__()
        self.recipe, self.classes, self.network = recipe, list(classes), network
        channels, *pixels = recipe.input_shape
        self.register_buffer("mean", torch.zeros(channels, *[1] * len(pixels)))
        self.register_buffer("std", torch.ones(channels, *[1] * len(pixels)))

    @cached_property
    def grid(self) -> Grid:
        return parse_grid(self.recipe.grid)

    def forward(self, maps: Tensor) -> Tensor:
        return self.network(self._standardised(maps))

    def predict(self, inputs: Input | Iterable[Input], up: str | None = None) -> list[Prediction]:
        """The likeliest class of each path, mesh or projected map. `up` names mesh files' upward axis."""
        return all_or_refuse(self.predict_each(inputs, up))

    def predict_each(
        self, inputs: Input | Iterable[Input], up: str | None = None
    ) -> Iterator[Prediction | InputError]:
        """As `predict`, but an input that cannot be read yields its error, and the others go on."""
        for item, row in self._rows(self, inputs, up):
            if isinstance(row, InputError):
                yield row
                continue
            file = fspath(item) if isinstance(item, str | PathLike) else None
            yield Prediction(
                file=file, label=self.classes[int(row.argmax())], probability=float(row.softmax(0).max())
            )

    def embed(self, inputs: Input | Iterable[Input], up: str | None = None) -> Tensor:
        """The features (N, D) that the last linear layer sees."""
        network: Any = self.network

        def features(maps: Tensor) -> Tensor:
            return network.forward_head(network.forward_features(self._standardised(maps)), pre_logits=True)

        rows = all_or_refuse(row for _, row in self._rows(features, inputs, up))
        return (
            torch.stack(rows)
            if rows
            else self.infer(features, np.zeros((1, *self.recipe.input_shape), np.float32))[:0]
        )

    def infer(self, function: Any, maps: Singles) -> Tensor:
        """`function` of maps, in evaluation mode and without gradients, on the CPU."""
        training = self.training
        self.eval()
        try:
            with torch.no_grad():
                return function(torch.from_numpy(maps).to(self.mean)).float().cpu()
        finally:
            self.train(training)

    def _standardised(self, maps: Tensor) -> Tensor:
        maps = (maps - self.mean) / self.std
        # `to`, since `contiguous` would leave one channel in the format that planar layers run slower in
        return maps.to(memory_format=torch.channels_last) if maps.dim() == 4 else maps

    def _rows(
        self, function: Any, inputs: Input | Iterable[Input], up: str | None
    ) -> Iterator[tuple[Input, Tensor | InputError]]:
        items, size = self._listed(inputs), self.recipe.batch_size
        for start in range(0, len(items), size):
            batch = items[start : start + size]
            maps = list(on_all_cores(lambda item: self._map(item, up or self.recipe.up), batch))
            good = [values for values in maps if not isinstance(values, InputError)]
            rows = iter(self.infer(function, np.stack(good)) if good else ())
            for item, values in zip(batch, maps, strict=True):
                yield item, values if isinstance(values, InputError) else next(rows)

    def _listed(self, inputs: Input | Iterable[Input]) -> list[Input]:
        if isinstance(inputs, np.ndarray | Tensor):
            is_batch = inputs.shape[1:] == self.recipe.input_shape or (
                self._is_digit(inputs[0]) if inputs.ndim == 3 else False
            )
            return list(inputs) if is_batch else [inputs]
        return [inputs] if isinstance(inputs, str | PathLike | Mesh) else list(inputs)

    def _is_digit(self, values: Any) -> bool:
        return (
            self.recipe.channels == DIGIT and values.ndim == 2 and values.dtype in (np.uint8, torch.uint8)
        )

    def _map(self, item: Input, up: str | None) -> Singles:
        name = "an array"
        if isinstance(item, str | PathLike):
            name = fspath(item)
            item = read_map(Path(name))[0] if name.lower().endswith(".npy") else read_mesh(name, up)
        if isinstance(item, Mesh):
            if self.recipe.channels == DIGIT:
                raise InputError(f"{item.name}: is a mesh, and this model was trained on digits")
            return Projection.of(self.grid, self.recipe.channels)(item)
        if not isinstance(item, np.ndarray | Tensor):
            raise InputError(f"expected a path, a Mesh or an array, got {type(item).__name__}")
        if self._is_digit(item):
            return draw_digits(np.asarray(item)[None], np.eye(3)[None], self.grid)[0]
        values = (
            item.detach().float().cpu().numpy() if isinstance(item, Tensor) else item.astype(np.float32)
        )
        shape = self.recipe.input_shape
        if shape not in (values.shape, (1, *values.shape)):
            raise InputError(
                f"{name}: has the shape {values.shape}, and this model reads {shape}: "
                f"the channels {self.recipe.channels} on the grid {self.grid}"
            )
        if not np.isfinite(values).all():
            raise InputError(f"{name}: has NaN or infinite values, which no projection gives")
        return values.reshape(shape)


def build_network(recipe: Recipe, classes: int, fresh: bool) -> nn.Module:
    """The recipe's network. Only a `fresh` one is seeded, and fetches starting weights."""
    if fresh:
        torch.manual_seed(recipe.seed)
    if recipe.parts:
        parts = [build_network(part, classes, fresh) for part in recipe.parts]
        return Overall(parts, [part.input_shape[0] for part in recipe.parts], classes)
    options = {
        key: value for key, value in recipe.model_options.items() if fresh or key != "checkpoint_path"
    }
    given: dict[str, Any] = {
        "in_chans": recipe.input_shape[0],
        "num_classes": classes,
        "pretrained": fresh and recipe.pretrained,
        "grid": recipe.grid,
        "max_dilation": recipe.max_dilation,
    }
    if taken := sorted(options.keys() & {"name", "method", *given}):
        raise InputError(
            f"model_options cannot set {', '.join(taken)}; the recipe and the data decide that"
        )
    return create_model(recipe.model, recipe.method, **given, **options)
