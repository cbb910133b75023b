import numpy as np
import pytest
import torch
from torchmetrics import MetricCollection

import spherize as sz
from spherize.inference.model import TrainedModel

GRIDS = pytest.mark.parametrize("grid", [sz.Equirect(6), sz.Healpix(1)], ids=str)


def labelled(grid):
    """Of the four classes, the last is neither there nor predicted."""
    torch.manual_seed(0)
    masks, logits = torch.randint(4, (5, *grid.shape)), torch.randn(5, 4, *grid.shape)
    logits[:, 3] = -99
    return logits, masks.masked_fill(masks == 3, 255)


def valued(grid):
    torch.manual_seed(0)
    outputs, targets = torch.randn(2, 5, 1, *grid.shape)
    return outputs, targets.masked_fill(targets > 1, torch.nan)


def of_labels(grid, **options):
    return MetricCollection([sz.metrics.MeanIoU(grid, 4, **options), sz.metrics.Accuracy(grid, **options)])


def of_values(grid, **options):
    return MetricCollection([sz.metrics.RMSE(grid, **options), sz.metrics.MAE(grid, **options)])


def in_batches(metrics, outputs, targets):
    for batch in zip(outputs.split(2), targets.split(2), strict=True):
        metrics.update(*batch)
    return {name: value.item() for name, value in metrics.compute().items()}


@GRIDS
def test_labels_are_scored_by_area_over_all_batches(grid):
    logits, masks = labelled(grid)
    predicted, areas = logits.argmax(1), grid.areas(torch.float64) * (masks != 255)
    ious = [
        float(areas[(predicted == k) & (masks == k)].sum() / areas[(predicted == k) | (masks == k)].sum())
        for k in range(3)
    ]
    expected = {"MeanIoU": np.mean(ious), "Accuracy": float(areas[predicted == masks].sum() / areas.sum())}
    metrics = of_labels(grid)
    for pair in ((logits, masks), (predicted, masks[:, None].byte()), (predicted[:, None].int(), masks)):
        metrics.reset()
        assert in_batches(metrics, *pair) == pytest.approx(expected, rel=1e-5)
    each = sz.metrics.MeanIoU(grid, 4, per_class=True)(logits, masks)
    assert each.tolist() == pytest.approx([*ious, np.nan], rel=1e-5, nan_ok=True)


def test_a_pixel_that_is_predicted_as_ignored_is_wrong():
    masks = torch.zeros(1, 12, dtype=torch.long)
    predicted = masks.index_fill(1, torch.arange(3), 255)
    assert in_batches(of_labels(sz.Healpix(0)), predicted, masks) == {"MeanIoU": 0.75, "Accuracy": 0.75}
    logits = torch.eye(2)[(predicted == 0).long()].mT
    assert sz.metrics.MeanIoU(sz.Healpix(0), 2, ignore_index=0)(logits, masks + 1) == 0.75


@GRIDS
def test_errors_are_scored_by_area_without_missing_targets(grid):
    outputs, targets = valued(grid)
    present = ~targets.isnan()
    errors, areas = (outputs - targets)[present], grid.areas().expand_as(targets)[present]
    expected = {
        "RMSE": np.average(errors**2, weights=areas) ** 0.5,
        "MAE": np.average(errors.abs(), weights=areas),
    }
    metrics = of_values(grid)
    assert in_batches(metrics, outputs.requires_grad_(), targets) == pytest.approx(expected, rel=1e-5)
    assert not metrics["RMSE"].errors.requires_grad


def test_they_give_the_scores_of_the_built_in_loop():
    def summary(task, classes, outputs, targets):
        own = TrainedModel(sz.Recipe(task=task, grid=str(grid)), classes, torch.nn.Identity()).task
        return own.summary(own.records(outputs, targets).numpy())

    grid = sz.Equirect(6)
    logits, masks = labelled(grid)
    scores = summary("segmentation", "abcd", logits, masks[:, None])["area_weighted"]
    expected = {"MeanIoU": scores["miou"], "Accuracy": scores["accuracy"]}
    assert in_batches(of_labels(grid), logits, masks) == pytest.approx(expected)
    scores = summary("map regression", "a", *valued(grid))
    expected = {"RMSE": scores["rmse"], "MAE": scores["mae"]}
    assert in_batches(of_values(grid), *valued(grid)) == pytest.approx(expected)


@pytest.mark.parametrize(("collection", "data"), [(of_labels, labelled), (of_values, valued)])
def test_the_sums_of_processes_add_up(collection, data):
    grid = sz.Equirect(6)
    outputs, targets = data(grid)
    for name, other in collection(grid).items():
        other.update(outputs[3:], targets[3:])
        (theirs,) = other.metric_state.values()
        own = collection(
            grid,
            distributed_available_fn=lambda: True,
            dist_sync_fn=lambda ours, group, theirs=theirs: [ours, theirs],
        )[name]
        own.update(outputs[:3], targets[:3])
        torch.testing.assert_close(own.compute(), collection(grid)[name](outputs, targets))


def test_mistakes_are_named():
    grid = sz.Equirect(6)
    logits, masks = labelled(grid)
    for cause, call in {
        "num_classes is 3": lambda: sz.metrics.MeanIoU(grid, 3)(logits, masks),
        "the prediction has the label 2": lambda: sz.metrics.MeanIoU(grid, 2)(logits.argmax(1), masks),
        "the target has the label 255": lambda: sz.metrics.Accuracy(grid, ignore_index=-1)(logits, masks),
        "one channel": lambda: sz.metrics.Accuracy(grid)(logits[:, :1], masks),
        "maps on the grid healpix:1": lambda: sz.metrics.RMSE(sz.Healpix(1))(logits, logits),
    }.items():
        with pytest.raises(sz.InputError, match=cause):
            call()
