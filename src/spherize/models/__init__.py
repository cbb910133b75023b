"""The papers' networks, timm's backbones and spherize's own, by name."""

from spherize.models.registry import create_model, method_for

__all__ = ["create_model", "method_for"]
