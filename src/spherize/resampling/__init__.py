"""Sphere to sphere."""

from spherize.resampling.resample import resample

__all__ = ["resample"]
