"""Numbers for each pixel. The loss and the scores are weighted by area, and leave out missing pixels."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spherize.grids.grid import Floats
from spherize.inference.tasks.base import Summary
from spherize.inference.tasks.dense import like_source
from spherize.inference.tasks.regression import InUnits
from spherize.io.maps.map import Map
from spherize.metrics.functional import error_sums
from spherize.nn.losses import masked_errors, weighted_mean


class MapRegression(InUnits):
    is_dense = True

    def baseline(self, targets: Iterable[Any]) -> Tensor:
        totals, areas = np.zeros((2, len(self.classes))), self.grid.solid_angles().ravel()
        for batch in targets:
            values = batch.reshape(*batch.shape[:2], -1)
            totals += [np.nansum(part * areas, axis=(0, 2)) for part in (values, ~np.isnan(values))]
        mean = torch.from_numpy(totals[0] / totals[1].clip(1e-9))
        return mean.view_as(self.target_mean).expand(-1, *self.grid.shape)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        errors, areas = masked_errors(outputs, targets, self.buffers["areas"])
        errors = errors / self.target_std.flatten(1).float()
        return weighted_mean((errors.square() * areas).sum(), areas.sum())

    def records(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """For each target: the area that has a truth, and the squared and absolute errors over it."""
        return error_sums(outputs, targets, self.buffers["areas"]).flatten(1)

    def summary(self, records: Floats) -> Summary:
        areas, squares, sizes = records.sum(axis=0).reshape(3, -1)
        return self.scores(len(records), squares / areas.clip(1e-9), sizes / areas.clip(1e-9))

    def prediction(self, output: Tensor, source: Map | None) -> dict[str, Any]:
        assert source is not None
        map = replace(like_source(Map(output.numpy(), self.grid), source), columns=[])
        return {"values": map.values, "map": map, "source": source}
