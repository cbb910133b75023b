"""The classes of spherical operations by name, which is how a compiled graph refers to one."""

from typing import Any

KINDS: dict[str, Any] = {}
