"""Deep learning on the sphere.

Names load on first use, so that `import spherize` waits for neither torch nor Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spherize.errors import InputError, InputWarning

if TYPE_CHECKING:
    from spherize import nn, testing
    from spherize.conversion import convert, describe
    from spherize.grids import Equirect, Healpix
    from spherize.io import read_mesh
    from spherize.meshes import Mesh, project
    from spherize.models import create_model
    from spherize.training.saved import load

__version__ = "0.1.0"
__all__ = [
    "Equirect",
    "Healpix",
    "InputError",
    "InputWarning",
    "Mesh",
    "convert",
    "create_model",
    "describe",
    "load",
    "nn",
    "project",
    "read_mesh",
    "testing",
]

_HOMES = {
    "Equirect": "grids",
    "Healpix": "grids",
    "Mesh": "meshes",
    "convert": "conversion",
    "create_model": "models",
    "describe": "conversion",
    "load": "training.saved",
    "project": "meshes",
    "read_mesh": "io",
}


def __getattr__(name: str) -> Any:
    if name in ("nn", "testing"):
        return import_module(f"spherize.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'spherize' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"spherize.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
