"""A user's own network. The stored pickles name it, so it must stay here."""

import torch
import torch.nn.functional as F
from torch import nn


class Planar(nn.Module):
    def __init__(self, table=None, pyramid=False):
        super().__init__()
        self.stem = nn.Sequential(nn.ZeroPad2d(1), nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
        self.body = nn.Sequential(nn.Conv2d(4, 2, 3, padding=1), nn.ConvTranspose2d(2, 2, 3, padding=1))
        self.table = table and nn.Parameter(torch.randn(1, 2, *table))
        self.pyramid = pyramid

    def forward(self, x):
        fine = self.stem(x)
        coarse = self.body(F.max_pool2d(fine, 3, 2, 1))
        if self.table is not None:
            coarse = coarse + self.table
        return [fine, coarse] if self.pyramid else coarse
