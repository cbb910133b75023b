"""A trained model on disk: safetensors weights, with the recipe and the classes as metadata."""

import json
from os import PathLike
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialise

from spherize.errors import InputError, naming
from spherize.io.whole import writing
from spherize.training.classifier import Classifier, build_network
from spherize.training.recipe import Recipe

FILE_NAME = "model.safetensors"
FORMAT_VERSION = 1


def save(model: Classifier, run: Path) -> None:
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "recipe": msgspec.json.encode(model.recipe).decode(),
        "classes": json.dumps(model.classes),
    }
    weights = {name: value.to("cpu", copy=True).contiguous() for name, value in model.state_dict().items()}
    with writing(run / FILE_NAME) as file:
        file.write(serialise(weights, metadata))


def load(run: str | PathLike[str]) -> Classifier:
    """The model in a run's folder, or in its `model.safetensors`, on the CPU and in evaluation mode."""
    path = Path(run, FILE_NAME) if Path(run).is_dir() else Path(run)
    with naming(path):
        if not path.exists():
            raise InputError("no such model; give the folder that `spherize train --out` wrote")
        try:
            with safe_open(path, "pt") as file:
                metadata, names = file.metadata() or {}, file.keys()
                weights = {name: file.get_tensor(name) for name in names}
        except SafetensorError as error:
            raise InputError(f"is not a whole safetensors file ({error})") from error
        if not metadata.keys() >= {"format_version", "recipe", "classes"}:
            raise InputError("has weights but no recipe, so `spherize train` did not write it")
        if metadata["format_version"] != str(FORMAT_VERSION):
            raise InputError(
                f"has format {metadata['format_version']}, which is newer than this spherize; upgrade it"
            )
        try:
            recipe, classes = (
                msgspec.json.decode(metadata["recipe"], type=Recipe),
                json.loads(metadata["classes"]),
            )
        except ValueError as error:
            raise InputError(
                f"has a recipe that this spherize cannot read ({error}); upgrade it"
            ) from error
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random state
            model = Classifier(recipe, classes, build_network(recipe, len(classes), fresh=False))
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(f"has weights that do not fit the model {recipe.model}") from error
    return model.eval()
