"""Spherical layers, for people who build their own networks."""

from spherize.nn import functional, reference
from spherize.nn.equirect_layers import (
    EquirectAvgPool2d,
    EquirectConvTranspose2d,
    EquirectMaxPool2d,
    EquirectUpsample,
    SWHDConv2d,
)
from spherize.nn.healpix_layers import (
    HealpixAvgPool,
    HealpixConv,
    HealpixConvTranspose,
    HealpixGlobalPool,
    HealpixMaxPool,
    HealpixUpsample,
)

__all__ = [
    "EquirectAvgPool2d",
    "EquirectConvTranspose2d",
    "EquirectMaxPool2d",
    "EquirectUpsample",
    "HealpixAvgPool",
    "HealpixConv",
    "HealpixConvTranspose",
    "HealpixGlobalPool",
    "HealpixMaxPool",
    "HealpixUpsample",
    "SWHDConv2d",
    "functional",
    "reference",
]
