"""A trained model on disk: safetensors weights, with the recipe and the classes as metadata."""

import json
from os import PathLike
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load as deserialise
from safetensors.torch import save as serialise
from torch import Tensor

from spherize.errors import InputError, naming
from spherize.inference.model import TrainedModel
from spherize.inference.tasks import build_model
from spherize.io.atomic_write import atomic_write
from spherize.recipes.schema import Recipe

FILE_NAME = "model.safetensors"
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


def load(run: str | PathLike[str] | None = None) -> TrainedModel:
    """The model in a run's folder, or in its `model.safetensors`, on the CPU and in evaluation mode.

    Without a run, it is the model of ModelNet10's ten kinds of furniture that comes with spherize.
    """
    run = SHIPPED if run is None else run
    path = Path(run, FILE_NAME) if Path(run).is_dir() else Path(run)
    with naming(path):
        if not path.exists():
            raise InputError("no such model; give the folder that `spherize train --out` wrote")
        weights, metadata = read_tensors(path)
        recipe = recipe_in(metadata)
        try:
            classes = msgspec.convert(json.loads(metadata.get("classes", "")), list[str])
        except ValueError as error:
            raise InputError(f"has no classes, so it is not a run's {FILE_NAME}") from error
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random state
            model = build_model(recipe, classes, fresh=False)
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(f"has weights that do not fit the model {recipe.model}") from error
    model.trained_on_ring = metadata.get("order") == "ring"
    return model.eval()
