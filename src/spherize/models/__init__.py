"""The papers' networks, timm's backbones and spherize's own, by name."""

from spherize.models.registry import create_model, list_models, method_for

__all__ = ["create_model", "list_models", "method_for"]
