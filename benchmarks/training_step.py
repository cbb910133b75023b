"""A training step of a converted network, beside the planar one and the paper's form of the layer."""

import argparse
import copy
from functools import partial

import timm
import torch
import torch.nn.functional as F
from timing import interleaved

import spherize as sz


class PaperSWHDC(torch.nn.Conv2d):
    def forward(self, x):
        return sz.nn.reference.swhd_conv2d(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


def paper_form(planar):
    model = copy.deepcopy(planar)
    for module in model.modules():
        if type(module) is torch.nn.Conv2d and module.kernel_size[1] > 1:
            module.__class__ = PaperSWHDC
    return model


def step(model, optimiser, x, bf16):
    optimiser.zero_grad()
    with torch.autocast(x.device.type, torch.bfloat16, enabled=bf16):
        loss = F.cross_entropy(model(x), torch.zeros(len(x), dtype=torch.long, device=x.device))
    loss.backward()
    optimiser.step()
    return loss.item()  # waits for a GPU


def compare(title, contenders, args):
    """Time (model, input) pairs named planar, spherize and paper."""
    for bf16 in (False, True):
        steps = {}
        for name, (model, x) in contenders.items():
            model.to(args.device, memory_format=torch.channels_last)
            steps[name] = partial(
                step, model, torch.optim.SGD(model.parameters(), lr=0), x.to(args.device), bf16
            )
        t = interleaved(steps, args.rounds)
        print(
            f"{title}, batch {args.batch}, {'bf16' if bf16 else 'float32'}: "
            + ", ".join(f"{name} {seconds * 1e3:.0f} ms" for name, seconds in t.items())
            + f"; {t['spherize'] / t['planar']:.2f}× planar, "
            + f"{t['paper'] / t['spherize']:.2f}× faster than the paper's form"
        )


def swhdc(args):
    planar = timm.create_model(args.model, in_chans=args.channels, num_classes=10)
    x = torch.randn(args.batch, args.channels, args.height, 2 * args.height)
    x = x.contiguous(memory_format=torch.channels_last)
    models = {"planar": planar, "spherize": sz.convert(planar), "paper": paper_form(planar)}
    title = f"SWHDC {args.model}, {args.channels}×{args.height}×{2 * args.height}"
    compare(title, {name: (model, x) for name, model in models.items()}, args)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="resnet18")
    parser.add_argument("--height", type=int, default=256)
    parser.add_argument("--channels", type=int, default=1)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    swhdc(parser.parse_args())


if __name__ == "__main__":
    main()
