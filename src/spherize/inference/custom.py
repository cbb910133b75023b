"""The user's own network in a model's file, which holds no code.

The file names each layer's class, and has its attributes as JSON. Opening it imports nothing and calls no
constructor: it fills in instances of the subclasses of `nn.Module` that the process already has.
"""

import copy
import json
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrize

from spherize.conversion import convert
from spherize.conversion.info import INFO, info_of
from spherize.errors import InputError
from spherize.grids import network_grid
from spherize.models.registry import method_for
from spherize.recipes.schema import Recipe

_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, torch.Size)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict)}
_MAX_VALUES = 10**5  # of a tensor that is not in the `state_dict`, and so goes into the JSON
_WAY_OUT = "open it from Python with a new one, as sz.load(run, network=...)"


def network_from(metadata: dict[str, str], recipe: Recipe, network: nn.Module | None) -> nn.Module:
    """A network for a file's weights: a copy of the user's, or else the one that the file describes."""
    if network is not None:
        return spherical_copy(network, recipe)
    if "layers" not in metadata:
        raise InputError(f"holds the weights of your own {metadata.get('network', 'network')}; {_WAY_OUT}")
    try:
        return spherical_copy(_decoded(json.loads(metadata["layers"]), []), recipe)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        raise InputError(f"has a damaged description of its network; {_WAY_OUT}") from error


def spherical_copy(network: nn.Module, recipe: Recipe) -> nn.Module:
    """A copy of `network`, converted by the recipe's method unless it already is."""
    if not isinstance(network, nn.Module):
        raise InputError(f"expected a torch.nn.Module as the network, got {type(network).__name__}")
    method = method_for(recipe.method, network_grid(recipe.grid))
    if method == "planar" or info_of(network):
        return copy.deepcopy(network)
    return convert(network, method, max_dilation=recipe.max_dilation)


def network_metadata(network: nn.Module, recipe: Recipe) -> dict[str, str]:
    """The name of a `spherical_copy`; and its layers, where plain data says all there is to them."""
    metadata = {"network": type(network).__name__}
    try:
        stored = {id(x) for x in network.state_dict(keep_vars=True).values()}
        described = metadata | {"layers": json.dumps(_encoded(network, stored, {}))}
        rebuilt = network_from(described, recipe, None)
    except (InputError, TypeError, RuntimeError):  # such as complex or sparse constants
        return metadata
    # A model that was converted with layers left out cannot be converted again by its method alone.
    is_same = list(map(info_of, rebuilt.modules())) == list(map(info_of, network.modules()))
    return described if is_same else metadata


def _encoded(value: Any, stored: set[int], seen: dict[int, int]) -> Any:
    """A number, a text or None as it is, and all else as a list that starts with its kind."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in _SEQUENCES.values():
        return [kind.__name__, *(_encoded(item, stored, seen) for item in value)]
    if kind in _MAPPINGS.values():
        return [kind.__name__, *(_encoded(pair, stored, seen) for pair in value.items())]
    if vars(F).get(name := getattr(value, "__name__", "")) is value and _is_functional(value):
        return ["function", name]
    if id(value) in seen:
        return ["shared", seen[id(value)]]
    seen[id(value)] = len(seen)
    if kind in (Tensor, nn.Parameter) and (id(value) in stored or value.numel() <= _MAX_VALUES):
        values = None if id(value) in stored else value.tolist()
        dtype = str(value.dtype).removeprefix("torch.")
        return [kind.__name__, dtype, list(value.shape), values, value.requires_grad]
    if isinstance(value, nn.Module) and not parametrize.is_parametrized(value):
        blank = vars(nn.Module())
        state = {key: x for key, x in vars(value).items() if key != INFO and (key not in blank or x)}
        return ["module", _name(kind), _encoded(state, stored, seen)]
    raise InputError(f"a {kind.__name__} is no plain data")


def _decoded(value: Any, seen: list[Any]) -> Any:
    match value:
        case [kind, *items] if kind in _SEQUENCES or kind in _MAPPINGS:
            return (_SEQUENCES | _MAPPINGS)[kind]([_decoded(item, seen) for item in items])
        case ["function", name] if _is_functional(vars(F)[name]):
            return vars(F)[name]
        case ["shared", number]:
            return seen[number]
        case ["Tensor" | "Parameter" as kind, name, shape, values, learns]:
            dtype = vars(torch)[name]
            x = torch.empty(shape, dtype=dtype) if values is None else torch.tensor(values, dtype=dtype)
            seen.append(nn.Parameter(x, learns) if kind == "Parameter" else x.view(shape))
            return seen[-1]
        case ["module", name, state]:
            seen.append(module := object.__new__(_class_named(name)))
            nn.Module.__init__(module)
            vars(module).update(_decoded(state, seen))
            return module
        case list() | dict():
            raise ValueError("unknown kind")
    return value


def _is_functional(value: Any) -> bool:
    """Whether it is a layer's function, such as `F.relu`, and not something that their module imports."""
    return callable(value) and value.__module__ in (F.__name__, "torch._C._nn")


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _class_named(name: str) -> type[nn.Module]:
    """The latest, where a notebook's cell has run twice. A function's classes may differ at each call."""

    def below(base: type[nn.Module]) -> Iterator[type[nn.Module]]:
        if _name(base) == name:  # its converted subclass has the same name
            yield base
        else:
            for kind in base.__subclasses__():
                yield from below(kind)

    found = list(dict.fromkeys(below(nn.Module)))
    if not found or ("<locals>" in name and len(found) > 1):
        raise InputError(f"holds your own network, and needs its class {name}; import that, or {_WAY_OUT}")
    return found[-1]
