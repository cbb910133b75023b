"""Rewrite a planar model."""

from spherize.conversion.classes import restore_module
from spherize.conversion.convert import convert
from spherize.conversion.description import describe
from spherize.conversion.info import METHODS

__all__ = ["METHODS", "convert", "describe", "restore_module"]
