"""Single layers beside the planar one, the paper's form, DISCO and deformable convolution."""

import random
from functools import partial
from statistics import geometric_mean

import torch
from networks import inputs, step
from timing import interleaved, parser
from torch import nn
from torchvision.ops import deform_conv2d

import spherize as sz

LAYERS = {
    "3×3": (lambda: nn.Conv2d(128, 128, 3, 1, 1), 128, 32),
    "7×7 stem": (lambda: nn.Conv2d(3, 64, 7, 2, 3), 3, 256),
    "stride 2": (lambda: nn.Conv2d(64, 128, 3, 2, 1), 64, 64),
    "depthwise 3×3": (lambda: nn.Conv2d(144, 144, 3, 1, 1, groups=144), 144, 64),
    "depthwise 7×7": (lambda: nn.Conv2d(96, 96, 7, 1, 3, groups=96), 96, 64),
    "max pool": (lambda: nn.MaxPool2d(3, 2, 1), 64, 128),
    "transposed": (lambda: nn.ConvTranspose2d(128, 64, 4, 2, 1), 128, 32),
    "bilinear": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), 64, 32),
}


def against_peers(args):
    """A 3×3 SWHDC layer's forward pass, at ResNet's four sizes and at one drawn at random."""
    from torch_harmonics import DiscreteContinuousConvS2

    ratios = []
    for channels, height in (
        (64, 64),
        (128, 32),
        (256, 16),
        (512, 8),
        (random.randint(64, 200), random.randint(16, 48)),
    ):
        conv = nn.Conv2d(channels, channels, 3, padding=1).to(
            args.device, memory_format=torch.channels_last
        )
        x = inputs(sz.Equirect(height), 8, channels)[0].to(args.device)
        offsets = (
            0.5 * torch.randn(1, 18, *x.shape[2:], device=args.device).expand(8, -1, -1, -1).contiguous()
        )
        layers = {
            "ours": (sz.convert(conv), x),
            "planar": (conv, x),
            "paper": (
                partial(sz.nn.reference.swhd_conv2d, weight=conv.weight, bias=conv.bias, padding=1),
                x,
            ),
            "DISCO": (
                DiscreteContinuousConvS2(channels, channels, x.shape[2:], x.shape[2:], (3, 3)).to(
                    args.device
                ),
                x.contiguous(),
            ),
            "deform_conv2d": (
                partial(deform_conv2d, offset=offsets, weight=conv.weight.contiguous(), padding=1),
                x.contiguous(),
            ),
        }
        t = interleaved(
            {name: partial(step, *pair, False, args.bf16) for name, pair in layers.items()},
            args.rounds,
            args.seconds,
        )
        ratios.append({name: t[name] / t["ours"] for name in list(t)[1:]})
        print(
            f"3×3, {channels} channels, {height} rows: {t['ours'] * 1e3:.1f} ms; {_line(ratios[-1])}",
            flush=True,
        )
    means = {name: geometric_mean(row[name] for row in ratios) for name in ratios[0]}
    print(f"geometric mean: {_line(means)}")


def _line(speedups):
    peers = ", ".join(f"{ratio:.1f}× {name}" for name, ratio in speedups.items() if name != "planar")
    return f"{1 / speedups['planar']:.2f}× planar's time; as fast as {peers}"


def against_planar(args):
    for name, (build, channels, height) in LAYERS.items():
        layer, cells = build().to(args.device, memory_format=torch.channels_last), []
        for method in ("swhdc", "healpix", "tangent", "wrap"):
            grid = sz.Healpix(height.bit_length() - 2) if method == "healpix" else sz.Equirect(height)
            maps, images = (x.to(args.device) for x in inputs(grid, 4, channels))
            # As inside a network: the root of a model would also reorder its maps.
            ours = sz.convert(nn.Sequential(layer), method)[0]
            maps = sz.nn.functional.nested_to_faces(maps) if method == "healpix" else maps
            for x in (maps, images):
                x.requires_grad_(channels > 3)
            for trains in (False, True):
                runs = {
                    "ours": partial(step, ours, maps, trains, args.bf16),
                    "planar": partial(step, layer, images, trains, args.bf16),
                }
                t = interleaved(runs, args.rounds, args.seconds)
                cells.append(f"{method} " * (not trains) + f"{t['ours'] / t['planar']:.2f}" + "," * trains)
        print(f"{name}, over planar, forward and with backward: {' '.join(cells).rstrip(',')}", flush=True)


def gpu_kernel(args):
    from spherize._conv.swhdc import _blend
    from spherize._conv.swhdc_taps import Taps
    from spherize._conv.window import Window
    from spherize._ops.face_layout import halo
    from spherize.stencil.products import by_embedding_bag
    from spherize.stencil.triton_kernel import by_triton

    window = Window.of(3, 1, 1, 1)
    for name, stencil in (
        ("blend", _blend(Taps(64, 128, window, 4, 128))),
        ("halo", halo(sz.Healpix(5), *window[:2])),
    ):
        for side, each in (("forward", stencil), ("backward", stencil.transposed)):
            rows = torch.randn(
                32, each.source.rows, 64, device="cuda", dtype=torch.bfloat16 if args.bf16 else None
            )
            t = interleaved(
                {
                    f: partial(step, partial(f, each.arrays), rows, False, False)
                    for f in (by_triton, by_embedding_bag)
                },
                50,
            )
            print(f"{name}, {side}: Triton is {t[by_embedding_bag] / t[by_triton]:.2f}× as fast")


if __name__ == "__main__":
    arguments = parser(__doc__).parse_args()
    against_planar(arguments)
    if arguments.device == "cuda":
        gpu_kernel(arguments)
    against_peers(arguments)
