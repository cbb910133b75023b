"""A stencil's name: the call that plans it."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Origin(NamedTuple):
    """How to get a stencil again. Keys and graphs hold this, so that they keep no stencil alive."""

    function: Callable[..., Any]
    args: tuple[Any, ...]

    def stencil(self) -> Any:
        return self.function(*self.args)
