"""Deep learning on the sphere.

Names load on first use, so that `import spherize` waits for neither torch nor Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spherize.errors import InputError, InputWarning
from spherize.forking import guard_forks

if TYPE_CHECKING:
    from spherize import nn, testing
    from spherize.conversion import convert, describe
    from spherize.grids import Cubemap, Equirect, Healpix, Perspective
    from spherize.inference.saved import load
    from spherize.io.maps.map import Map
    from spherize.io.maps.map_file import read_map, write_map
    from spherize.io.shapes.mesh_file import read_mesh
    from spherize.meshes import Mesh, project
    from spherize.models import create_model
    from spherize.plan_cache import clear_plans
    from spherize.resampling.resample import resample

__version__ = "0.1.0"
__all__ = [
    "Cubemap",
    "Equirect",
    "Healpix",
    "InputError",
    "InputWarning",
    "Map",
    "Mesh",
    "Perspective",
    "clear_plans",
    "convert",
    "create_model",
    "describe",
    "load",
    "nn",
    "project",
    "read_map",
    "read_mesh",
    "resample",
    "testing",
    "write_map",
]

_HOMES = {
    "Cubemap": "grids",
    "Equirect": "grids",
    "Healpix": "grids",
    "Map": "io.maps.map",
    "Mesh": "meshes",
    "Perspective": "grids",
    "clear_plans": "plan_cache",
    "convert": "conversion",
    "create_model": "models",
    "describe": "conversion",
    "load": "inference.saved",
    "project": "meshes",
    "read_map": "io.maps.map_file",
    "read_mesh": "io.shapes.mesh_file",
    "resample": "resampling",
    "write_map": "io.maps.map_file",
}

guard_forks()


def __getattr__(name: str) -> Any:
    if name in ("nn", "testing"):
        return import_module(f"spherize.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'spherize' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"spherize.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
