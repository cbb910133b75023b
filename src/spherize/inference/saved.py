"""A trained model on disk: safetensors weights, with the recipe and the classes as metadata."""

import json
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load as deserialise
from safetensors.torch import save as serialise
from torch import Tensor, nn

from spherize.errors import InputError, InputWarning, naming
from spherize.inference.building import build_model
from spherize.inference.hardware import best_device
from spherize.inference.model import TrainedModel
from spherize.io.atomic_write import atomic_write
from spherize.recipes.schema import CUSTOM, Recipe

FILE_NAME = "model.safetensors"
METRICS_NAME = "metrics.json"
FORMAT_VERSION = 1
SHIPPED_NAME = "modelnet10"
SHIPPED = Path(__file__).parent / "shipped" / f"{SHIPPED_NAME}.safetensors"


def save(model: TrainedModel, run: Path, origin: dict[str, str]) -> None:
    facts = {"classes": json.dumps(model.classes)} | ({"order": "ring"} if model.trained_on_ring else {})
    write_tensors(run / FILE_NAME, model.state_dict(), origin | facts)


def origin_of(recipe: Recipe, digest: str) -> dict[str, str]:
    return {"recipe": json.dumps(msgspec.to_builtins(recipe)), "data": digest}


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    copies = {name: x.to("cpu", copy=True).contiguous() for name, x in tensors.items()}
    with atomic_write(path, durable=True) as file:
        file.write(serialise(copies, metadata | {"format_version": str(FORMAT_VERSION)}))


def read_tensors(path: Path, with_tensors: bool = True) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "np") as file:  # "pt" refuses a path that is not UTF-8
            metadata = file.metadata() or {}
        tensors = deserialise(path.read_bytes()) if with_tensors else {}
    except SafetensorError as error:
        raise InputError(f"is not a whole safetensors file ({error})") from error
    if not metadata.keys() >= {"format_version", "recipe"}:
        raise InputError("has weights but no recipe, so `spherize train` did not write it")
    if metadata["format_version"] != str(FORMAT_VERSION):
        raise InputError(
            f"has format {metadata['format_version']}, which is newer than this spherize; upgrade it"
        )
    return tensors, metadata


def recipe_in(metadata: dict[str, str]) -> Recipe:
    try:
        return msgspec.convert(json.loads(metadata["recipe"]), Recipe)
    except ValueError as error:
        raise InputError(f"has a recipe that this spherize cannot read ({error}); upgrade it") from error


def file_of(run: str | PathLike[str] | None) -> Path:
    """The file that holds a run's model."""
    if run is None:
        return SHIPPED
    if not isinstance(run, str | PathLike):
        raise InputError(
            f"expected a run's path, or a model from sz.train or sz.load, and got {type(run).__name__}"
        )
    return Path(run, FILE_NAME) if Path(run).is_dir() else Path(run)


def load(run: str | PathLike[str] | None = None, network: nn.Module | None = None) -> TrainedModel:
    """Open a trained model. The file holds only weights and text, so no code from it is run.

    Args:
        run: A run's folder, or its `model.safetensors`. Without one, the model is that of ModelNet10's
            ten kinds of furniture, which comes with spherize.
        network: For a run that trained an `nn.Module` of your own, a module that is built in the same
            way. The stored weights are loaded into a copy of it.

    Returns:
        The model, on the CPU and in evaluation mode.

    Examples:
        >>> import spherize as sz
        >>> model = sz.load()
        >>> model.classes[:3], model.metrics
        (['bathtub', 'bed', 'chair'], None)
    """
    path = file_of(run)
    with naming(path):
        if not path.exists():
            raise InputError("no such model; give the folder that `spherize train --out` wrote")
        weights, metadata = read_tensors(path)
        recipe = recipe_in(metadata)
        try:
            classes = msgspec.convert(json.loads(metadata.get("classes", "")), list[str])
        except ValueError as error:
            raise InputError(f"has no classes, so it is not a run's {FILE_NAME}") from error
        if network is not None and recipe.model != CUSTOM:
            raise InputError(f"holds the model {recipe.model}, which spherize builds; leave network out")
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random state
            if recipe.model == CUSTOM:
                from spherize.inference.custom import network_from

                network = network_from(metadata, recipe, network)
            model = build_model(recipe, classes, fresh=False, network=network)
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            if network is None:
                raise InputError(f"has weights that do not fit the model {recipe.model}") from error
            cause = str(error).splitlines()[1].strip()[:200]
            raise InputError(
                f"has weights that do not fit this {type(network).__name__}: {cause}"
            ) from error
    model.trained_on_ring = metadata.get("order") == "ring"
    model.path, model.metrics = path, _metrics_beside(path)
    return model.cpu().eval()


def as_model(model: TrainedModel | str | PathLike[str] | None) -> TrainedModel:
    """A loaded model as it is; or a run's, on the best device."""
    return model if isinstance(model, TrainedModel) else load(model).to(best_device())


def _metrics_beside(path: Path) -> dict[str, Any] | None:
    """A damaged file does not keep the weights from being used."""
    metrics = path.with_name(METRICS_NAME)
    if path.name != FILE_NAME or not metrics.is_file():
        return None
    try:
        return msgspec.convert(json.loads(metrics.read_bytes()), dict[str, Any])
    except (OSError, ValueError) as error:
        message = f"{metrics}: cannot be read ({error}), so the model has no metrics"
        warnings.warn(message, InputWarning, stacklevel=3)
        return None
