"""Rewrite a planar model."""

from spherize.conversion.convert import METHODS, convert
from spherize.conversion.description import describe

__all__ = ["METHODS", "convert", "describe"]
