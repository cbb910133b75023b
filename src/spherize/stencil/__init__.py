"""Fixed sparse linear maps over pixels."""

from spherize.stencil.stencil import Layout, Stencil, planned

__all__ = ["Layout", "Stencil", "planned"]
