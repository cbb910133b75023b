"""The one cache of plans: stencils, tables of grids, and all that is later made from them, on any device.

A plan is kept once a second call asks for it. Until then it lasts only until a later call makes another, so
random rotations and sizes leave nothing behind, and a repeated call never plans twice.
"""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import wraps
from itertools import count
from threading import RLock, local
from types import FunctionType
from typing import Any, Generic, TypeVar, cast
from weakref import ref

import numpy as np

from spherize.memory import release_free_pages

PLAN_BYTES = 2**30
# What a plan costs besides its arrays, so that tiny ones cannot pile up without limit.
ENTRY_BYTES = 2**16
REMEMBERED_PLANS = 2**14
# Dropped plans leave gaps in the heap, which go back to the system each time this much has been dropped.
RELEASED_BYTES = 2**28

Builder = TypeVar("Builder", bound=Callable[..., Any])
Value = TypeVar("Value")


class Call:
    """A context whose lookups are one use of each plan. It holds those that it makes until it ends."""

    is_running = False

    def __enter__(self) -> None:
        if _thread.call is None:
            _thread.call, self.is_running = self, True

    def __exit__(self, *error: object) -> None:
        if self.is_running:
            _thread.call, self.is_running = None, False
            _cache.trim()


class Derived(dict[Any, Any]):
    """What is made from a plan. It counts as part of each plan that holds it, and is dropped with them."""

    def __init__(self) -> None:
        self.holders: list[ref[_Entry]] = []

    def __setitem__(self, key: Any, value: Any) -> None:
        with _cache.lock:
            value = self.setdefault(key, value)  # another thread may have made it first
            self.holders = [holder for holder in self.holders if holder()]
            for entry in [holder() for holder in self.holders]:
                if entry is not None and _cache.entries.get(entry.key) is entry:
                    _cache.charge(entry, (key, value))
        if _thread.call is None:
            _cache.trim()


class derived_property(Generic[Value]):
    """A `cached_property` that counts toward the bound, for a class with a `Derived` named `derived`."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self.make = make

    def __get__(self, owner: Any, kind: type | None = None) -> Value:
        if owner is None:
            return cast(Value, self)
        name = self.make.__name__
        owner.derived[name] = self.make(owner)
        return vars(owner).setdefault(name, owner.derived[name])


def cached(build: Builder, calls: int = 2) -> Builder:
    """Keep a function's arrays by its positional arguments, once that many `calls` have asked for them."""

    @wraps(build)
    def find(*args: Hashable) -> Any:
        entry = _cache.entries.get((build, args))
        if entry is None or entry.uses < calls:
            with Call():
                entry = _cache.use(build, args, calls)
        entry.time = next(_cache.clock)
        return entry.value

    return cast(Builder, find)


def clear_plans() -> int:
    """Drop every cached plan, on the CPU and on GPUs.

    Plans are the tables that resampling, projection and spherical layers keep for repeated calls, within
    1 GiB in all. Any that is needed again is made again, so this is safe at any time and on any thread.

    Returns:
        The number of bytes that the plans held.

    Examples:
        >>> import numpy as np
        >>> import spherize as sz
        >>> cube = sz.resample(np.ones((16, 32), np.float32), sz.Equirect(16), sz.Cubemap(8))
        >>> sz.clear_plans() > 0, sz.clear_plans()
        (True, 0)
    """
    size = _cache.clear()
    release_free_pages()
    return size


@dataclass(eq=False)
class _Entry:
    key: Hashable
    value: Any
    uses: int
    time: int
    size: int = ENTRY_BYTES
    parts: set[int] = field(default_factory=set)  # the identities of what `size` counts


class _Cache:
    def __init__(self) -> None:
        self.lock, self.clock, self.size, self.dropped = RLock(), count(), 0, 0
        self.entries: dict[Hashable, _Entry] = {}
        self.on_trial: dict[_Entry, Call] = {}  # those not kept yet, with the call that last used each
        self.past_uses: dict[int, int] = {}  # of dropped plans, by their keys' hashes

    def use(self, build: Callable[..., Any], args: tuple[Hashable, ...], calls: int) -> _Entry:
        key = build, args
        with self.lock:
            if (entry := self.entries.get(key)) is not None:
                return self._counted(entry, calls)
            self._drop([entry for entry, call in self.on_trial.items() if not call.is_running])
        if self.dropped >= RELEASED_BYTES:
            self.dropped = 0
            release_free_pages()
        value = build(*args)  # outside the lock, so that threads plan side by side
        with self.lock:
            if (entry := self.entries.get(key)) is None:
                uses = min(self.past_uses.pop(hash(key), 0), calls - 1)
                entry = self.entries[key] = _Entry(key, value, uses, next(self.clock))
                self.size += entry.size
                self.charge(entry, (args, value))
            return self._counted(entry, calls)

    def charge(self, entry: _Entry, value: Any) -> None:
        """Add the arrays that `value` holds to an entry's size. A view holds all of its base."""
        while isinstance(value, np.ndarray) and isinstance(value.base, np.ndarray):
            value = value.base
        if isinstance(value, tuple | list):
            for part in value:
                if not isinstance(part, int | float | str):
                    self.charge(entry, part)
        elif id(value) in entry.parts:
            pass
        elif isinstance(value, Derived):
            entry.parts.add(id(value))
            value.holders.append(ref(entry))
            self.charge(entry, list(value.items()))
        elif hasattr(value, "nbytes"):
            entry.parts.add(id(value))
            entry.size += value.nbytes
            self.size += value.nbytes
        elif hasattr(value, "__dict__") and not isinstance(value, FunctionType | type):
            self.charge(entry, list(vars(value).values()))

    def trim(self) -> None:
        """Drop what is past the bound: any plan that is too large alone, then the longest unused."""
        if self.size <= PLAN_BYTES:
            return
        with self.lock:
            for entry in sorted(self.entries.values(), key=lambda e: (e.size <= PLAN_BYTES, e.time)):
                if self.size <= PLAN_BYTES:
                    break
                if entry not in self.on_trial or not self.on_trial[entry].is_running:
                    self._drop([entry])

    def clear(self) -> int:
        with self.lock:
            size, self.size = self.size, 0
            for table in (self.entries, self.on_trial, self.past_uses):
                table.clear()
        return size

    def resume_in_child(self) -> None:
        """The calls of the parent's other threads never end here."""
        self._drop([entry for entry, call in self.on_trial.items() if call.is_running])
        self.lock.release()

    def _counted(self, entry: _Entry, calls: int) -> _Entry:
        call = _thread.call
        assert call is not None
        entry.uses += self.on_trial.pop(entry, None) is not call
        if entry.uses < calls:
            self.on_trial[entry] = call
        return entry

    def _drop(self, entries: list[_Entry]) -> None:
        for entry in entries:
            del self.entries[entry.key]
            self.on_trial.pop(entry, None)
            self.size, self.dropped = self.size - entry.size, self.dropped + entry.size
            self.past_uses[hash(entry.key)] = entry.uses
            if len(self.past_uses) > REMEMBERED_PLANS:
                del self.past_uses[next(iter(self.past_uses))]


class _Thread(local):
    call: Call | None = None


_cache, _thread = _Cache(), _Thread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_cache.lock.acquire,
        after_in_parent=_cache.lock.release,
        after_in_child=_cache.resume_in_child,
    )
