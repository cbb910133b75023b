"""Numbers for each pixel. The loss and the scores are weighted by area, and leave out missing pixels."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spherize.grids.grid import Floats
from spherize.inference.model import Gallery, Summary
from spherize.inference.tasks.dense import DenseModel, best_and_worst, like_source
from spherize.inference.tasks.regression import InUnits
from spherize.io.maps.map import Map


class MapRegressor(InUnits, DenseModel):
    def baseline(self, targets: Iterable[Any]) -> Tensor:
        totals, areas = np.zeros((2, len(self.classes))), self.grid.solid_angles().ravel()
        for batch in targets:
            values = batch.reshape(*batch.shape[:2], -1)
            totals += [np.nansum(part * areas, axis=(0, 2)) for part in (values, ~np.isnan(values))]
        mean = torch.from_numpy(totals[0] / totals[1].clip(1e-9))
        return mean.view_as(self.target_mean).expand(-1, *self.grid.shape)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        errors, areas = self._errors(outputs, targets)
        errors = errors / self.target_std.flatten(1).float()
        return (errors.square() * areas).sum() / areas.sum().clamp(min=1e-6)

    def records(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """For each target: the area that has a truth, and the squared and absolute errors over it."""
        errors, areas = (x.double() for x in self._errors(outputs, targets))
        return torch.cat([(areas * values).sum(2) for values in (1, errors.square(), errors.abs())], dim=1)

    def _errors(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        present = ~targets.isnan()
        return (outputs - targets).where(present, 0).flatten(2), present.flatten(2) * self.areas.to(
            targets.device
        )

    def summary(self, records: Floats) -> Summary:
        areas, squares, sizes = records.sum(axis=0).reshape(3, -1)
        return self.scores(len(records), squares / areas.clip(1e-9), sizes / areas.clip(1e-9))

    def prediction(self, output: Tensor, source: Map | None) -> dict[str, Any]:
        assert source is not None
        map = replace(like_source(Map(output.numpy(), self.grid), source), columns=[])
        return {"values": map.values, "map": map, "source": source}

    def galleries(self, records: Floats) -> list[Gallery]:
        areas, squares, _ = (part.sum(axis=1) for part in np.hsplit(records, 3))
        errors = np.sqrt(squares / np.where(areas > 0, areas, np.nan))
        return best_and_worst(errors, [f"RMSE {error:.4g}" for error in errors])

    def as_maps(self, output: Tensor, truth: Any) -> list[Map]:
        return [Map(values, self.grid) for values in (truth, output.numpy())]
