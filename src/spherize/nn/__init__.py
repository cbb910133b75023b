"""Spherical layers, for people who build their own networks."""

from spherize.nn import functional, reference
from spherize.nn.equirect_layers import EquirectAvgPool2d, EquirectMaxPool2d, EquirectUpsample, SWHDConv2d

__all__ = [
    "EquirectAvgPool2d",
    "EquirectMaxPool2d",
    "EquirectUpsample",
    "SWHDConv2d",
    "functional",
    "reference",
]
