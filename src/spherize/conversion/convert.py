"""A planar model in, a spherical copy out."""

import copy
from collections.abc import Callable, Iterable
from typing import TypeVar

import torch
from torch import nn

from spherize.conversion.classes import SITE, spherical_class
from spherize.conversion.mode import Site
from spherize.errors import InputError
from spherize.nn.cylinder import Cylinder
from spherize.nn.faces import Faces
from spherize.nn.surface import Surface

Model = TypeVar("Model", bound=nn.Module)

METHODS: dict[str, Callable[[int], Surface]] = {
    "swhdc": Cylinder,
    "wrap": lambda max_dilation: Cylinder(1),
    "healpix": lambda max_dilation: Faces(),
}

# The rest of torch.nn calls no spatial function, so it needs no class of its own.
_SPATIAL_LAYERS = (
    nn.Conv2d,
    nn.ConvTranspose2d,
    nn.MaxPool2d,
    nn.AvgPool2d,
    nn.LPPool2d,
    nn.FractionalMaxPool2d,
    nn.AdaptiveAvgPool2d,
    nn.AdaptiveMaxPool2d,
    nn.Upsample,
    nn.Unfold,
    nn.Fold,
    nn.ConstantPad2d,
    nn.ReflectionPad2d,
    nn.ReplicationPad2d,
    nn.CircularPad2d,
)


def convert(
    model: Model, method: str = "swhdc", *, max_dilation: int = 4, exclude: Iterable[str] = ()
) -> Model:
    """A spherical copy of `model`, with the same `state_dict`, attributes and methods.

    For equirect maps (B, C, H, W), `method` is "swhdc", with the paper's N as `max_dilation`, or "wrap",
    which only closes the seam. For NESTED HEALPix maps (B, C, 12·4^level), it is "healpix".
    The submodules named in `exclude` stay planar.

    >>> net = convert(nn.Conv2d(3, 8, 3, padding=1))
    >>> net(torch.ones(1, 3, 16, 32)).shape, list(net.state_dict())
    (torch.Size([1, 8, 16, 32]), ['weight', 'bias'])
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"expected a torch.nn.Module to convert, got {type(model).__name__}")
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}: choose from {', '.join(METHODS)}")
    surface = METHODS[method](max_dilation)
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise InputError(
            "a scripted or traced module cannot be converted; convert the model it was made from"
        )

    converted = copy.deepcopy(model)
    planar = _excluded(converted, [exclude] if isinstance(exclude, str) else exclude)
    for name, module in converted.named_modules():
        is_custom = not type(module).__module__.startswith("torch.nn.")
        if module is converted or is_custom or isinstance(module, _SPATIAL_LAYERS):
            module.__class__ = spherical_class(module.__class__)
            vars(module)[SITE] = Site(name, None if id(module) in planar else surface)
    return converted


def _excluded(model: nn.Module, names: Iterable[str]) -> set[int]:
    modules = dict(model.named_modules(remove_duplicate=False))
    excluded: set[int] = set()
    for name in names:
        if name not in modules:
            children = ", ".join(dict(model.named_children())) or "none"
            raise InputError(
                f"cannot exclude {name!r}: the model has no such submodule (it has {children})"
            )
        excluded.update(map(id, modules[name].modules()))
    return excluded
