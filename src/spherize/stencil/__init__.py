"""Fixed sparse linear maps over pixels."""

from spherize.stencil.layout import Layout
from spherize.stencil.stencil import Stencil, is_eager, needs_plain_operators, one_call, planned

__all__ = ["Layout", "Stencil", "is_eager", "needs_plain_operators", "one_call", "planned"]
