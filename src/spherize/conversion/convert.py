"""A planar model in, a spherical copy out."""

import copy
from collections.abc import Iterable
from inspect import signature
from operator import attrgetter
from typing import TypeVar

import torch
from torch import nn

from spherize._torch_internals import is_compiled, is_operator
from spherize.conversion.classes import place
from spherize.conversion.info import METHODS, ConversionInfo, info_of
from spherize.conversion.positions import registered_tensors
from spherize.errors import InputError

Model = TypeVar("Model", bound=nn.Module)

# The rest of torch.nn calls no spatial function, so it needs no class of its own.
_SPATIAL_LAYERS = (
    nn.Sequential,  # it carries a pad to its window
    nn.Conv3d,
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
    model: Model,
    method: str = "swhdc",
    *,
    max_dilation: int = 4,
    exclude: Iterable[str] = (),
    maps: Iterable[str] | None = None,
) -> Model:
    """A spherical copy of `model`, with the same `state_dict`, attributes and methods.

    Args:
        model: A convolutional network. It is left as it is.
        method: For equirect maps (B, C, H, W): "swhdc", whose kernels widen toward the poles; "tangent",
            which is SphereNet's sampling; or "wrap", which only closes the seam. For NESTED HEALPix maps
            (B, C, 12·4^level): "healpix".
        max_dilation: How many times wider an SWHDC kernel may grow, which is the paper's N.
        exclude: The names of the submodules and position tables that stay planar.
        maps: The names of the arguments of `forward` that are HEALPix maps. It is needed only where the
            model would run whether or not an argument is one.

    Returns:
        A module of the same class name, which takes and gives maps of the method's shape.

    Examples:
        >>> import spherize as sz
        >>> net = sz.convert(nn.Conv2d(3, 8, 3, padding=1))
        >>> net(torch.ones(1, 3, 16, 32)).shape, list(net.state_dict())
        (torch.Size([1, 8, 16, 32]), ['weight', 'bias'])
        >>> sz.convert(net, "healpix")(torch.ones(1, 3, 768)).shape
        torch.Size([1, 8, 768])
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"expected a torch.nn.Module to convert, got {type(model).__name__}")
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}: choose from {', '.join(METHODS)}")
    ops = METHODS[method](max_dilation)
    if any(map(_is_graph, model.modules())):
        raise InputError(
            "a scripted, traced, exported or compiled module cannot be converted; "
            "convert the model that it was made from"
        )

    if maps is not None:
        maps = (maps,) if isinstance(maps, str) else tuple(maps)
        if unknown := set(maps) - set(parameters := signature(model.forward).parameters):
            raise InputError(
                f"`forward` has no argument {unknown.pop()!r}; it takes {', '.join(parameters)}"
            )

    converted = _copy(model)
    planar, tables = _excluded(converted, [exclude] if isinstance(exclude, str) else exclude)
    for name, module in converted.named_modules():
        is_custom = not type(module).__module__.startswith("torch.nn.") or "forward" in vars(module)
        prefix = f"{name}.".lstrip(".")
        own = tuple(path.removeprefix(prefix) for path in tables if path.startswith(prefix))
        if not name or is_custom or own or isinstance(module, _SPATIAL_LAYERS) or info_of(module):
            place(
                module,
                ConversionInfo(name, None if id(module) in planar else ops, own, None if name else maps),
            )
    return converted


def _is_graph(module: nn.Module) -> bool:
    is_graph = isinstance(module, torch.fx.GraphModule) and any(
        is_operator(node.target) for node in module.graph.nodes
    )
    return is_graph or isinstance(module, torch.jit.ScriptModule) or is_compiled(module)


def _copy(model: Model) -> Model:
    # Hooks such as `weight_norm` and pruning leave a computed weight behind, which `deepcopy` refuses.
    attributes = (x for module in model.modules() for x in vars(module).values())
    computed = [x for x in attributes if isinstance(x, torch.Tensor) and not x.is_leaf]
    twin = copy.deepcopy(model, {id(x): x.detach().clone() for x in computed})
    return (
        twin if twin.training == model.training else twin.train(model.training)
    )  # as feature extractors need


def _excluded(model: nn.Module, names: Iterable[str]) -> tuple[set[int], list[str]]:
    """The ids of the modules that stay planar, and the paths of the tables that do."""
    modules: set[int] = set()
    tables = []
    for name in names:
        try:
            member = attrgetter(name)(model) if name else model
        except AttributeError:
            member = None
        if isinstance(member, nn.Module):
            modules.update(map(id, member.modules()))
            tables += _tables_in(member, name) if name else []
        elif isinstance(member, torch.Tensor):
            tables.append(name)
        else:
            children = ", ".join(dict(model.named_children())) or "none"
            raise InputError(
                f"cannot exclude {name!r}: the model has no such submodule or tensor (it has {children})"
            )
    return modules, tables


def _tables_in(module: nn.Module, name: str) -> list[str]:
    """The paths of the tensors that could be position tables, which an excluded layer may hand out."""
    return [
        f"{path}.{key}"
        for path, layer in module.named_modules(prefix=name)
        if isinstance(layer, nn.Embedding | nn.ParameterList)
        or not type(layer).__module__.startswith("torch.nn.")
        for key, x in registered_tensors(layer).items()
        if x is not None
        and not nn.parameter.is_lazy(x)
        and x.dim() > 1
        and not isinstance(layer, _SPATIAL_LAYERS)
    ]
