"""Fixed sparse linear maps over pixels."""

from spherize.stencil.stencil import Layout, Stencil, needs_plain_operators, planned

__all__ = ["Layout", "Stencil", "needs_plain_operators", "planned"]
