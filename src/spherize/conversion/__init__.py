"""Rewrite a planar model."""

from spherize.conversion.convert import METHODS, convert

__all__ = ["METHODS", "convert"]
