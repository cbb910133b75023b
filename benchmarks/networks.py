"""Converted networks beside planar ones on as many pixels: time, and peak memory in training."""

import random
import statistics
from functools import partial

import timm
import torch
from timing import interleaved, parser, wait

import spherize as sz

NETWORKS = {
    name: partial(timm.create_model, name)
    for name in ("resnet18", "resnet50", "efficientnet_b0", "convnext_tiny")
} | {
    "vgg11": lambda: timm.create_model("vgg11_bn").features,
    "unet": partial(sz.create_model, "stm_unet", "planar", in_chans=3, width=32),
}
# Height or level, batch, and whether it trains.
CASES = {
    "equirect": [(32, 32, True), (32, 1, False), (128, 4, True), (256, 1, False), (1024, 1, False)],
    "healpix": [(3, 32, True), (3, 1, False), (5, 8, True), (6, 1, False), (8, 1, False)],
}


def inputs(grid, batch, channels=3):
    """Maps on the grid, and channels-last images with as many pixels."""
    is_healpix = isinstance(grid, sz.Healpix)
    shape = (3 * grid.nside, 4 * grid.nside) if is_healpix else grid.shape
    images = torch.randn(batch, channels, *shape).contiguous(memory_format=torch.channels_last)
    return torch.randn(batch, channels, *grid.shape) if is_healpix else images, images


def step(model, x, trains, bf16):
    with torch.set_grad_enabled(trains), torch.autocast(x.device.type, torch.bfloat16, bf16):
        y = model(x)
    if trains:
        y.sum().backward()
        model.zero_grad()
    wait(x.device)


def peak_bytes(run, device):
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        run()
        return torch.cuda.max_memory_allocated() - before
    with torch.profiler.profile(profile_memory=True) as profile:
        run()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return int(
        torch.tensor([event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())])
        .cumsum(0)
        .max()
    )


def compare(model, method, grid, batch, trains, args):
    """Our time over the planar network's, and in training our peak memory over its."""
    runs = {
        name: partial(step, net.train(trains), x.to(args.device), trains, args.bf16)
        for name, net, x in zip(
            ("ours", "planar"), (sz.convert(model, method), model), inputs(grid, batch), strict=True
        )
    }
    try:
        runs["planar"]()
    except RuntimeError:  # too small for the planar network
        return None
    t = interleaved(runs, args.rounds, args.seconds)
    memory = (
        peak_bytes(runs["ours"], args.device) / peak_bytes(runs["planar"], args.device) if trains else None
    )
    return t["planar"], t["ours"] / t["planar"], memory


def draw(ratios, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(8, 3), layout="constrained").subplots()
    for place, method in enumerate(ratios):
        spots = [
            row + 0.25 * (place - (len(ratios) - 1) / 2)
            for row, name in enumerate(ratios[method])
            for _ in ratios[method][name]
        ]
        axes.scatter(
            spots, [ratio for own in ratios[method].values() for ratio in own], alpha=0.7, label=method
        )
    axes.set_xticks(range(len(ratios[method])), ratios[method])
    axes.axhline(1, color="#444", linestyle=":")
    axes.set(ylabel="time over the planar network's", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=4, loc="lower right")
    axes.figure.savefig(path, dpi=110)


def main():
    options = parser(__doc__)
    options.add_argument("--networks", nargs="+", default=list(NETWORKS))
    options.add_argument("--methods", nargs="+", default=["swhdc", "healpix"], help="also tangent and wrap")
    options.add_argument(
        "--cases", nargs="+", type=int, default=range(6), help="the last is drawn at random"
    )
    options.add_argument("--chart", help="a picture to draw")
    args = options.parse_args()
    ratios, memories = {method: {name: [] for name in args.networks} for method in args.methods}, []
    for name in args.networks:
        model = NETWORKS[name]().to(args.device, memory_format=torch.channels_last)
        for method in args.methods:
            size = random.randint(4, 6) if method == "healpix" else 32 * random.randint(2, 6)
            cases = [
                *CASES["healpix" if method == "healpix" else "equirect"],
                (size, random.randint(2, 6), random.random() < 0.5),
            ]
            for size, batch, trains in (cases[number] for number in args.cases):
                grid = sz.Healpix(size) if method == "healpix" else sz.Equirect(size)
                if result := compare(model, method, grid, batch, trains, args):
                    seconds, ratio, memory = result
                    ratios[method][name].append(ratio)
                    memories += [memory] * trains
                    case = (
                        f"{name}, {method}, {grid}, batch {batch}, {'training' if trains else 'inference'}"
                    )
                    print(
                        f"{case}: {ratio:.2f}× planar's {seconds * 1e3:.0f} ms"
                        + (f"; memory {memory:.2f}×" if trains else ""),
                        flush=True,
                    )
    for method, by_name in ratios.items():
        own = [ratio for each in by_name.values() for ratio in each]
        print(f"{method}: mean {statistics.mean(own):.2f}×, worst {max(own):.2f}×")
    print(f"memory: worst {max(memories, default=0):.2f}×")
    if args.chart:
        draw(ratios, args.chart)


if __name__ == "__main__":
    main()
