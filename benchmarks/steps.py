"""Timing the training steps of a converted network, the planar one and the paper's form, side by side."""

from functools import partial

import timing
import torch
import torch.nn.functional as F

from spherize.inference.hardware import has_fast_bf16


def parser(description):
    options = timing.parser(description)
    options.add_argument("--batch", type=int, default=8)
    return options


def step(model, optimiser, x, bf16):
    optimiser.zero_grad()
    with torch.autocast(x.device.type, torch.bfloat16, enabled=bf16):
        loss = F.cross_entropy(model(x), torch.zeros(len(x), dtype=torch.long, device=x.device))
    loss.backward()
    optimiser.step()
    return loss.item()  # waits for a GPU


def compare(title, contenders, args):
    """Time the (model, input) pairs named planar, spherize and paper, each with channels-last weights."""
    for bf16 in (False, True) if has_fast_bf16(torch.device(args.device)) else (False,):
        steps = {}
        for name, (model, x) in contenders.items():
            model.to(args.device, memory_format=torch.channels_last)
            optimiser = torch.optim.SGD(model.parameters(), lr=1e-6)
            steps[name] = partial(step, model, optimiser, x.to(args.device), bf16)
        t = timing.interleaved(steps, args.rounds)
        print(f"{title}, batch {args.batch}, {'bf16' if bf16 else 'float32'}")
        print("  " + ", ".join(f"{name} {seconds * 1e3:.0f} ms" for name, seconds in t.items()))
        print(
            f"  {t['spherize'] / t['planar']:.2f}× planar, "
            f"{t['paper'] / t['spherize']:.2f}× faster than the paper"
        )
