import numpy as np
import pytest
import torch
import torch.nn.functional as F

import spherize as sz

GRIDS = pytest.mark.parametrize("grid", [sz.Equirect(6), sz.Healpix(1)], ids=str)


def masks_and_logits(grid, ignored=255):
    torch.manual_seed(0)
    masks = torch.randint(4, (2, *grid.shape))
    return masks.masked_fill(masks == 3, ignored), torch.randn(2, 3, *grid.shape, dtype=torch.float64)


@pytest.mark.parametrize("options", [{}, {"weight": torch.tensor([1.0, 2, 0.5]), "label_smoothing": 0.2}])
def test_cross_entropy_is_pytorchs_where_areas_are_equal(options):
    masks, logits = masks_and_logits(sz.Healpix(1), ignored=-100)
    loss = sz.nn.AreaWeightedCrossEntropyLoss(sz.Healpix(1), ignore_index=-100, **options)
    torch.testing.assert_close(
        loss(logits.float(), masks), F.cross_entropy(logits.float(), masks, **options)
    )


def test_cross_entropy_weighs_each_row_by_its_band_of_the_sphere():
    masks, logits = masks_and_logits(sz.Equirect(6))
    bands, weights, total, count = -np.diff(np.cos(np.linspace(0, np.pi, 7))), [1, 2, 0.5], 0, 0
    for sample, row, column in (masks != 255).nonzero().tolist():
        label = masks[sample, row, column]
        total -= bands[row] * weights[label] * logits[sample, :, row, column].log_softmax(0)[label].item()
        count += bands[row] * weights[label]
    loss = sz.nn.AreaWeightedCrossEntropyLoss(sz.Equirect(6), weights)
    for form in (masks, masks[:, None].to(torch.uint8), masks.short(), masks.to(torch.uint16)):
        assert loss(logits, form).item() == pytest.approx(total / count, rel=1e-6)


@GRIDS
@pytest.mark.parametrize(("name", "power"), [("AreaWeightedMSELoss", 2), ("AreaWeightedL1Loss", 1)])
def test_missing_targets_count_in_neither_the_loss_nor_its_gradient(grid, name, power):
    torch.manual_seed(0)
    outputs, targets = torch.randn(2, 2, 3, *grid.shape)
    targets[missing := targets > 1] = torch.nan
    areas = np.broadcast_to(grid.solid_angles(), targets.shape)
    expected = np.average((outputs - targets)[~missing].abs() ** power, weights=areas[~missing.numpy()])
    loss = getattr(sz.nn, name)(grid)
    (value := loss(outputs.requires_grad_(), targets)).backward()
    assert value.item() == pytest.approx(expected, rel=1e-5)
    assert torch.equal(outputs.grad == 0, missing)
    assert outputs.grad.isfinite().all()
    assert loss(outputs[:, :1], targets[:, 0]) == loss(outputs[:, :1], targets[:, :1])


@GRIDS
def test_a_batch_without_targets_has_no_loss_and_no_gradient(grid):
    outputs = torch.ones(1, 2, *grid.shape, requires_grad=True)
    loss = sz.nn.AreaWeightedCrossEntropyLoss(grid)(outputs, torch.full((1, *grid.shape), 255))
    loss = loss + sz.nn.AreaWeightedMSELoss(grid)(outputs, torch.full_like(outputs, torch.nan))
    loss.backward()
    assert (loss.item(), outputs.grad.abs().sum().item()) == (0, 0)


def test_half_precision_does_not_overflow():
    grid = sz.Equirect(256)
    zeros = torch.zeros(1, 2, *grid.shape, dtype=torch.float16)
    assert sz.nn.AreaWeightedMSELoss(grid).half()(zeros, zeros + 300).item() == pytest.approx(9e4, rel=1e-4)
    loss = sz.nn.AreaWeightedCrossEntropyLoss(grid)(zeros, zeros[:, 0].byte())
    assert loss.item() == pytest.approx(np.log(2), rel=1e-4)


def test_mistakes_are_named():
    grid = sz.Equirect(6)
    masks, logits = masks_and_logits(grid)
    entropy, squares = sz.nn.AreaWeightedCrossEntropyLoss, sz.nn.AreaWeightedMSELoss
    for cause, call in {
        "labels are integers": lambda: entropy(grid)(logits, masks.float()),
        r"masks on the grid equirect:4 are \(B, 4, 8\)": lambda: entropy(sz.Equirect(4))(logits, masks),
        r"these masks need \(2, classes, 6, 12\)": lambda: entropy(grid)(logits[..., ::2], masks),
        "has the label 255": lambda: entropy(grid, ignore_index=-100)(logits, masks),
        "the logits have 3 classes": lambda: entropy(grid, [1, 2])(logits, masks),
        r"and the target \(2, 1, 6, 12\)": lambda: squares(grid)(logits, logits[:, :1]),
        "expected a grid": lambda: squares(6),
    }.items():
        with pytest.raises(sz.InputError, match=cause):
            call()
