"""Deep learning on the sphere.

Names load on first use, so that `import spherize` waits for neither torch nor Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spherize import _old_pickles
from spherize.errors import InputError, InputWarning
from spherize.forking import guard_forks

if TYPE_CHECKING:
    from spherize import data, demo, metrics, nn, testing, transforms
    from spherize.conversion import describe, restore_module
    from spherize.conversion.convert import convert
    from spherize.data.map_files import project_files, resample_file
    from spherize.grids import Cubemap, Equirect, Grid, Healpix, Perspective
    from spherize.inference.export import export
    from spherize.inference.model import TrainedModel
    from spherize.inference.prediction import predict
    from spherize.inference.saved import load
    from spherize.inference.scoring import evaluate
    from spherize.inference.similarity import similar
    from spherize.io.maps.map import Map
    from spherize.io.maps.map_file import read_map, write_map
    from spherize.io.maps.resample import resample
    from spherize.io.shapes.mesh_file import read_mesh
    from spherize.io.shapes.project import project
    from spherize.meshes import Mesh
    from spherize.models import create_model, list_models
    from spherize.plan_cache import clear_plans
    from spherize.plots.show import show
    from spherize.recipes.files import list_recipes
    from spherize.recipes.schema import Recipe
    from spherize.training.api import train

__version__ = "0.1.0"
__all__ = [
    "Cubemap",
    "Equirect",
    "Grid",
    "Healpix",
    "InputError",
    "InputWarning",
    "Map",
    "Mesh",
    "Perspective",
    "Recipe",
    "TrainedModel",
    "clear_plans",
    "convert",
    "create_model",
    "data",
    "demo",
    "describe",
    "evaluate",
    "export",
    "list_models",
    "list_recipes",
    "load",
    "metrics",
    "nn",
    "predict",
    "project",
    "project_files",
    "read_map",
    "read_mesh",
    "resample",
    "resample_file",
    "restore_module",
    "show",
    "similar",
    "testing",
    "train",
    "transforms",
    "write_map",
]

_PACKAGES = ("data", "demo", "metrics", "nn", "testing", "transforms")
_HOMES = {
    "Cubemap": "grids",
    "Equirect": "grids",
    "Grid": "grids",
    "Healpix": "grids",
    "Map": "io.maps.map",
    "Mesh": "meshes",
    "Perspective": "grids",
    "Recipe": "recipes.schema",
    "TrainedModel": "inference.model",
    "clear_plans": "plan_cache",
    "convert": "conversion",
    "create_model": "models",
    "describe": "conversion",
    "evaluate": "inference.scoring",
    "export": "inference.export",
    "list_models": "models",
    "list_recipes": "recipes.files",
    "load": "inference.saved",
    "predict": "inference.prediction",
    "project": "io.shapes.project",
    "project_files": "data.map_files",
    "read_map": "io.maps.map_file",
    "read_mesh": "io.shapes.mesh_file",
    "resample": "io.maps.resample",
    "resample_file": "data.map_files",
    "restore_module": "conversion",
    "show": "plots.show",
    "similar": "inference.similarity",
    "train": "training.api",
    "write_map": "io.maps.map_file",
}

guard_forks()
_old_pickles.install()


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"spherize.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'spherize' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"spherize.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
