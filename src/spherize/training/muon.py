"""Muon (Jordan et al., 2024) for the inner convolutions, and AdamW for the rest.

PyTorch's own takes only matrices, and works in bfloat16, which most CPUs emulate.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
# The root mean square of an update, in learning rates. AdamW's is about 0.2.
STEP_SIZE = 0.4
MIN_CHANNELS = 4


class Muon(torch.optim.AdamW):
    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None or weight.dim() != 4 or weight.shape[1] < MIN_CHANNELS:
                continue
            state = self.state[weight]
            if not state:  # AdamW loads only states that have a step
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            average = state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            update = orthogonalised(weight.grad.lerp(average, MOMENTUM).flatten(1))
            rate = group["lr"] * STEP_SIZE * max(update.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.view(weight.shape), alpha=rate)
            weight.grad = None  # so that AdamW passes it over
        return super().step(closure)


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values near 1, by four Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    matrix = matrix / matrix.norm().clamp(min=1e-20)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
