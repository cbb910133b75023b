"""A training step under SWHDC, beside the planar network and the paper's four convolutions."""

import copy

import timm
import torch
from steps import compare, parser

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


def main():
    options = parser(__doc__)
    options.add_argument("--model", default="resnet18")
    options.add_argument("--height", type=int, default=256)
    options.add_argument("--channels", type=int, default=3)
    args = options.parse_args()
    planar = timm.create_model(args.model, in_chans=args.channels, num_classes=10)
    x = torch.randn(args.batch, args.channels, args.height, 2 * args.height).to(
        memory_format=torch.channels_last
    )
    contenders = {
        "planar": (planar, x),
        "spherize": (sz.convert(planar), x),
        "paper": (paper_form(planar), x),
    }
    compare(f"SWHDC {args.model}, {args.channels}×{args.height}×{2 * args.height}", contenders, args)


if __name__ == "__main__":
    main()
