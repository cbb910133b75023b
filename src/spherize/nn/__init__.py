"""Spherical layers and losses, for people who build their own networks."""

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
from spherize.nn.losses import AreaWeightedCrossEntropyLoss, AreaWeightedL1Loss, AreaWeightedMSELoss

__all__ = [
    "AreaWeightedCrossEntropyLoss",
    "AreaWeightedL1Loss",
    "AreaWeightedMSELoss",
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
