"""Which of a call's tensors are HEALPix maps.

A shape does not tell: (B, T, 768) is a map of level 3, or the tokens of a text. So the model is asked, by
running it both ways.
"""

import inspect
from collections.abc import Callable
from itertools import combinations
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor, nn

from spherize._conv.window import shape_of
from spherize._ops.face_layout import is_nested
from spherize._ops.tensors import map_tensors, tensors_in
from spherize.conversion.dry_run import dry_run
from spherize.errors import InputError
from spherize.memory import exhausted_memory
from spherize.stencil import is_eager

Places = tuple[int, ...]
Run = Callable[[Any, Any, Places], Any]  # of arguments, keywords and the places of tensors that are no maps

MAX_GROUPS = 6  # each subset may be tried

_known: WeakKeyDictionary[nn.Module, dict[Any, Places]] = WeakKeyDictionary()


def stated_others(method: Callable[..., Any], names: tuple[str, ...], args: Any, kwargs: Any) -> Places:
    """The places of the tensors that are not within the named arguments."""
    code = inspect.unwrap(method).__code__
    positions = code.co_varnames[1 : code.co_argcount]
    rest = (
        [code.co_varnames[code.co_argcount + code.co_kwonlyargcount]] if len(args) > len(positions) else []
    )
    given = [*zip([*positions, *rest * len(args)], args, strict=False), *kwargs.items()]
    owners = [name for name, value in given for _ in tensors_in([value])]
    return tuple(place for place, name in enumerate(owners) if name not in names)


def known_others(module: nn.Module, method: str, tensors: list[Tensor]) -> Places:
    return _known.get(module, {}).get(_signature(module, method, tensors), ())


def run_with_maps(module: nn.Module, method: str, run: Run, args: Any, kwargs: Any) -> Any:
    """A tensor of a map's shape is a map, unless the model can only take it as it is."""
    tensors = tensors_in(args, kwargs)
    known, signature = _known.setdefault(module, {}), _signature(module, method, tensors)
    if signature in known:
        return run(args, kwargs, known[signature])

    def attempt(others: Places) -> list[Tensor] | None:
        try:
            with dry_run(module, evaluating=False):
                copies = map_tensors(Tensor.clone, (args, kwargs))
                return tensors_in([run(copies[0], copies[1], others)])
        except Exception as error:
            if exhausted_memory(error):
                raise
            return None

    groups = _groups(tensors)
    others = _others(attempt, groups, tensors) if 1 < len(groups) <= MAX_GROUPS else ()
    try:
        result = run(args, kwargs, others)
    except RuntimeError as error:  # a size did not fit, so perhaps there is no map at all
        if exhausted_memory(error) or not groups or not attempt(others := sum(groups, ())):
            raise
        result = run(args, kwargs, others)
    known[signature] = others
    return result


def _signature(module: nn.Module, method: str, tensors: list[Tensor]) -> Any:
    return method, module.training, *(int(x.shape[2]) if is_nested(x) else 0 for x in tensors)


def _groups(tensors: list[Tensor]) -> list[Places]:
    """Each tensor that could be a map; or, if those are many, all of one shape."""
    places = [place for place, x in enumerate(tensors) if is_nested(x)]
    keys = places if len(places) <= MAX_GROUPS else [repr(tensors[place].shape) for place in places]
    return [
        tuple(p for p, own in zip(places, keys, strict=True) if own == key) for key in dict.fromkeys(keys)
    ]


def _others(
    attempt: Callable[[Places], list[Tensor] | None], groups: list[Places], tensors: list[Tensor]
) -> Places:
    subsets = (sum(chosen, ()) for count in range(len(groups)) for chosen in combinations(groups, count))
    for others in subsets:
        if (outputs := attempt(others)) is None:
            continue
        for group in groups:
            if group[0] not in others and not _agree(outputs, attempt(others + group) or outputs):
                raise InputError(
                    f"the argument {shape_of(tensors[group[0]])} has the shape of a HEALPix map, and "
                    "the model gives one result if it is one and another if it is not; name the arguments "
                    "that are maps, as in sz.convert(model, 'healpix', maps=['x'])"
                )
        return others
    return ()


def _agree(first: list[Tensor], second: list[Tensor]) -> bool:
    def is_close(a: Tensor, b: Tensor) -> bool:
        if a.shape != b.shape or a.is_meta or not is_eager(a) or not a.numel():
            return a.shape == b.shape
        a, b = a.float().nan_to_num(), b.float().nan_to_num()
        return bool((a - b).abs().max() <= 1e-4 * a.abs().max())

    return len(first) == len(second) and all(map(is_close, first, second))
