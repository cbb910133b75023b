"""Make a pretrained network spherical, and see that the seam of a panorama is gone.

python examples/convert.py PANORAMA --out convert.png
"""

import argparse

import timm
import torch
from matplotlib.figure import Figure

import spherize as sz

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("panorama")
parser.add_argument("--out", default="convert.png")
parser.add_argument("--untrained", action="store_true", help="download no weights")
args = parser.parse_args()

photo = torch.from_numpy(sz.read_map(args.panorama, sz.Equirect(256), kind="photo").values)
planar = timm.create_model("resnet18", pretrained=not args.untrained).eval()
spherical = sz.convert(planar)
x = (photo[None] - 0.45) / 0.225
print(sz.describe(spherical, x))

panels = Figure(figsize=(12, 2.3), layout="constrained").subplots(1, 3)
panels[0].imshow(photo.permute(1, 2, 0).clamp(0, 1))
for axes, name, network in zip(panels[1:], ("planar", "converted"), (planar, spherical), strict=True):
    with torch.no_grad():
        still, turned = network.forward_features(x), network.forward_features(x.roll(256, 3)).roll(8, 3)
    axes.imshow(((turned - still).norm(dim=1) / still.norm(dim=1))[0], "magma", vmin=0, vmax=1)
    axes.set_title(f"{name}: change in features after half a turn")
for axes in panels:
    axes.set_axis_off()
panels[0].figure.savefig(args.out, dpi=80)
