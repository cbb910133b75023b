"""Distillation from a pretrained image model, which softens the labels that a shape does not bear out."""

import hashlib
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spherize.console import note, on_all_cores
from spherize.data.embeddings import Embeddings
from spherize.data.readers import PreprocessConfig
from spherize.data.samples import Cached, Samples
from spherize.errors import InputError, all_or_refuse
from spherize.grids.grid import Float32Array
from spherize.inference.hardware import best_device, exact_float32
from spherize.io.shapes.mesh_file import read_mesh
from spherize.meshes.alignment import ALIGNMENTS
from spherize.models import create_model
from spherize.models.pretrained import colour_moments
from spherize.plots.preview import preview
from spherize.transforms.augmentation import euler

BACKBONE, SIDE = "vit_small_patch14_dinov2.lvd142m", 112
RIDGES, SHARPNESSES = 0.03 * 3.0 ** np.arange(7), 1.2 ** np.arange(18)


class Teacher:
    """One serves a whole run, since a joined model and its parts ask about the same meshes."""

    def __init__(self) -> None:
        self.fitted: dict[Hashable, Tensor] = {}

    def taught(
        self, training: Samples, class_count: int, share: float, reading: PreprocessConfig
    ) -> Samples:
        """The samples with that `share` of each label replaced by the teacher's probabilities."""
        if not isinstance(training.inputs, Cached):
            raise InputError("only a folder of meshes can be distilled; set distil = 0")
        files = [training.inputs.items[item].path for item in training.items]
        labels = F.one_hot(torch.from_numpy(training.labels), class_count).double()
        if (key := (reading.up, reading.align, *files)) not in self.fitted:
            self.fitted[key] = held_out_probabilities(_features(files, reading), labels)
            agreement = (self.fitted[key].argmax(1) == labels.argmax(1)).double().mean()
            note(f"The teacher agrees with {agreement:.1%} of the training labels")
        soft_labels = np.zeros((training.items.max() + 1, class_count), np.float32)
        soft_labels[training.items] = labels.lerp(self.fitted[key], share).numpy()
        return replace(training, soft_labels=soft_labels)


def held_out_probabilities(features: Tensor, labels: Tensor) -> Tensor:
    """Each sample's probabilities, by a ridge regression on all the others; the likeliest of several."""
    scaled = (features - features.mean(0)) / features.std(0).clamp(min=1e-6) / features.shape[1] ** 0.5
    candidates = product(left_out_scores(scaled, labels, RIDGES.tolist()), SHARPNESSES.tolist())
    logits = (scores * sharpness for scores, sharpness in candidates)
    return min(logits, key=lambda candidate: float(F.cross_entropy(candidate, labels))).softmax(1)


def left_out_scores(centred: Tensor, labels: Tensor, ridges: list[float]) -> Iterator[Tensor]:
    """For each ridge, the fit at each sample as if it had been left out."""
    left, singular, _ = torch.linalg.svd(centred, full_matrices=False)
    for ridge in ridges:
        kept = singular**2 / (singular**2 + ridge)
        fitted = labels.mean(0) + left @ (kept[:, None] * (left.T @ labels))
        own_weight = (left**2 @ kept + 1 / len(labels))[:, None]
        yield (fitted - own_weight * labels) / (1 - own_weight)


def _features(files: list[Path], reading: PreprocessConfig) -> Tensor:
    """Statistics over four views, so that a quarter turn about z changes nothing."""
    device = best_device()

    @cache
    def backbone() -> Any:
        return create_model(BACKBONE, "planar", pretrained=True, img_size=SIDE).eval().to(device)

    def views(file: Path) -> Tensor:
        mesh = ALIGNMENTS[reading.align](read_mesh(file, reading.up))
        turns = euler([[0, 0, degrees] for degrees in (0, 90, 180, 270)])
        greys = np.stack([preview(mesh.transformed(turn), 2 * SIDE) for turn in turns])
        return F.avg_pool2d(torch.from_numpy(greys).float()[:, None], 2).expand(-1, 3, -1, -1)

    @torch.no_grad()
    @exact_float32()
    def described(pictures: Tensor) -> Float32Array:
        mean, std = (moment.view(3, 1, 1) for moment in colour_moments(backbone()))
        tokens = backbone().forward_features(((pictures - mean) / std).to(device))
        each = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
        return torch.cat([each.mean(0), each.amax(0), each.amin(0)]).cpu().numpy()

    def embed(batch: list[Path]) -> list[Float32Array | InputError]:
        return [
            seen if isinstance(seen, InputError) else described(seen) for seen in on_all_cores(views, batch)
        ]

    key = hashlib.sha256(
        repr((BACKBONE, SIDE, "own moments", reading.up, reading.align)).encode()
    ).hexdigest()
    return torch.from_numpy(np.array(all_or_refuse(Embeddings(key, reading).of(files, embed)), np.float64))
