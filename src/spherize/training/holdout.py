"""Which samples a run trains and validates on, and what its scores must be read with."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from spherize.console import QUIET, note
from spherize.data.dataset import Prepared, check_targets
from spherize.data.split import NO_SIDES, Sides, split_off
from spherize.errors import InputWarning, naming
from spherize.recipes.schema import Recipe
from spherize.training.transfer import Start


def with_validation(data: Prepared, source: Path, recipe: Recipe, earlier: Sides = NO_SIDES) -> Prepared:
    """`data` with a validation split. `source` names it in messages."""
    if "val" in data.splits:
        return data
    with naming(source):
        train, val = split_off(data.splits["train"], recipe.validation_fraction, recipe.seed, earlier)
    check_targets(source, {"train": train, "val": val})
    return data._replace(splits=data.splits | {"train": train, "val": val})


def sides_in(start: Start, data: Prepared, source: Path) -> Sides:
    """The sides that samples have in the model that a run starts from."""
    if start.sides is not None:
        return start.sides
    if start.digest == data.digest:  # the same data, so its draw can be made again
        splits = with_validation(data, source, start.model.recipe).splits
        return NO_SIDES.including(splits["train"], splits["val"])
    note(f"{start.name} has no record of its files; if it was trained on some here, scores run high")
    return NO_SIDES


def data_warnings(data: Prepared, recipe: Recipe, earlier: Sides, sides: Sides) -> dict[str, Any]:
    """The files that were skipped, and the held-out files that training also sees, or saw before."""
    found: dict[str, Any] = {"skipped": data.skipped} if data.skipped else {}
    if learned := int(earlier.of(data.splits["val"])[0].sum()):  # in the user's own folder
        found["validated_on_training_files"] = learned
        note(f"{recipe.start_from} was trained on {learned} validation files, which score high")
    if test := data.splits.get("test"):
        copies = [test.name(i) for i in np.flatnonzero(np.any(sides.of(test), axis=0)).tolist()]
        found |= {"duplicates": len(copies)} | ({"duplicate_files": copies} if copies else {})
        if copies and not QUIET.is_set():
            message = (
                f"{len(copies)} of the {len(test)} test files are identical to training or validation "
                f"files, such as {copies[0]}; the test scores will run high"
            )
            warnings.warn(message, InputWarning, stacklevel=1)
    return found
