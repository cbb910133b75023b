"""Pickles name each class by its module. This finds those that have moved since the pickle was saved."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

_MODEL = "inference.model.TrainedModel"
_STEPS = ("Augmentation", "Blur", "Colour", "Noise", "Step", "Stretch", "Turn")

# An old module's names, each with where it is today.
MOVED: dict[str, dict[str, str]] = {
    "conversion.site": {"Site": "conversion.info.ConversionInfo"},
    "nn.cylinder": {"Cylinder": "_ops.equirect.EquirectOps"},
    "nn.faces": {"Faces": "_ops.healpix.HealpixOps"},
    "nn.tangent": {"Tangent": "_ops.tangent.TangentOps"},
    "io.coverage": {"Coverage": "io.maps.coverage.Coverage"},
    "data.augmentation": {name: f"transforms.augmentation.{name}" for name in _STEPS},
    "training.recipe": {name: f"recipes.schema.{name}" for name in ("Optimiser", "Recipe")},
    "training.tasks": {},  # Python imports the package above a module too
    "training.tasks.classification": {"Classifier": _MODEL},
    "training.tasks.map_regression": {"MapRegressor": _MODEL},
    "training.tasks.regression": {"Regressor": _MODEL},
    "training.tasks.segmentation": {"Segmenter": _MODEL},
}
# The same for modules that still exist. Each sets its `__getattr__` to `old_names(__name__)`.
RENAMED: dict[str, dict[str, str]] = {
    "conversion.classes": {"empty_module": "conversion.classes.restore_module"},
    "io.maps": {"Map": "io.maps.map.Map"},
    "models.compact": {"SideBySide": "models.compact.Ensemble"},
    "models.stm_classifiers": {"Overall": "models.stm_classifiers.LateFusion"},
}


def install() -> None:
    """Put a stand-in under each old module's name. It imports nothing until a pickle asks for a class."""
    for old in MOVED:
        module = ModuleType(f"spherize.{old}")
        vars(module)["__getattr__"] = old_names(module.__name__)
        if any(other.startswith(f"{old}.") for other in MOVED):
            module.__path__ = []
        sys.modules[module.__name__] = module


def old_names(module: str) -> Callable[[str], Any]:
    """A `__getattr__` that gives what `module` once held."""
    homes = (MOVED | RENAMED)[module.removeprefix("spherize.")]

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home, _, new_name = homes[name].rpartition(".")
        return getattr(import_module(f"spherize.{home}"), new_name)

    return find
