"""A VGG-11 training step on HEALPix, beside the planar network on as many pixels and the paper's gather."""

import copy

import torch
from networks import peak_bytes
from steps import compare, parser, step

import spherize as sz


class PaperConv(torch.nn.Module):
    """On NESTED maps held as (B, C, 1, pixels), so that the other layers stay channels-last."""

    def __init__(self, conv, level):
        super().__init__()
        self.conv = conv
        self.register_buffer("neighbours", sz.Healpix(level).neighbours())

    def forward(self, x):
        return sz.nn.reference.healpix_conv(
            x.squeeze(2), self.conv.weight, self.conv.bias, self.neighbours
        ).unsqueeze(2)


def paper_form(planar, level):
    model = copy.deepcopy(planar)
    for index, layer in enumerate(model.features):
        if isinstance(layer, torch.nn.Conv2d):
            model.features[index] = PaperConv(layer, level)
        elif isinstance(layer, torch.nn.MaxPool2d):
            model.features[index], level = torch.nn.MaxPool2d((1, 4)), level - 1
    return model


def peak_activation_bytes(model, x):
    """The most that a float32 step holds at once on the CPU, apart from the weights and their gradients."""
    model, optimiser = model.cpu(), torch.optim.SGD(model.parameters(), lr=0)
    step(model, optimiser, x, bf16=False)
    optimiser.zero_grad(set_to_none=False)  # gradients are then added in place
    return peak_bytes(lambda: model(x).sum().backward(), "cpu")


def main():
    options = parser(__doc__)
    options.add_argument("--level", type=int, default=5, help="5 or more")
    options.set_defaults(batch=32, rounds=5)  # the recipes' batch
    args = options.parse_args()
    grid = sz.Healpix(args.level)
    planar = sz.create_model("stm_vgg11", "planar", grid=sz.Equirect(3 * grid.nside, 4 * grid.nside))
    x = torch.randn(args.batch, 6, grid.size)
    contenders = {
        "planar": (planar, x.unflatten(2, (3 * grid.nside, -1)).to(memory_format=torch.channels_last)),
        "spherize": (sz.convert(planar, "healpix"), x),
        "paper": (paper_form(planar, args.level), x.unsqueeze(2)),
    }
    compare(f"HEALPix VGG-11, level {args.level}", contenders, args)
    peaks = {name: peak_activation_bytes(*pair) for name, pair in contenders.items()}
    print(
        "Peak activation memory, float32: "
        + ", ".join(f"{name} {peak / 2**20:.0f} MiB" for name, peak in peaks.items())
    )
    print(f"  {peaks['spherize'] / peaks['paper']:.2f} of the paper's")


if __name__ == "__main__":
    main()
