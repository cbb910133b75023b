"""The networks that the benchmarks share, and their inputs."""

from functools import partial

import timm
import torch

import spherize as sz

NETWORKS = {
    name: partial(timm.create_model, name)
    for name in ("resnet18", "resnet50", "efficientnet_b0", "convnext_tiny")
} | {"unet": partial(sz.create_model, "stm_unet", "planar", in_chans=3)}


def inputs(grid, batch, channels=3):
    """Maps on the grid, and channels-last images with as many pixels."""
    shape = (3 * grid.nside, 4 * grid.nside) if isinstance(grid, sz.Healpix) else grid.shape
    images = torch.randn(batch, channels, *shape).contiguous(memory_format=torch.channels_last)
    return torch.randn(batch, channels, *grid.shape) if isinstance(grid, sz.Healpix) else images, images
