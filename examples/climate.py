"""Learn from one HEALPix map: the Köppen-Geiger climate groups from the Earth's colours.

    python examples/climate.py BLUE_MARBLE.jpg KOPPEN.png --out climate.png

KOPPEN.png is an equirect map of the classes 1 to 31, and 32 for the ocean. A quarter of the sphere, in
patches, is held out.
"""

import argparse

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure

import spherize as sz

# Tropical, arid, temperate, continental and polar begin at these classes.
GROUPS, OCEAN = [1, 5, 9, 18, 30], 32

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("colours")
parser.add_argument("classes")
parser.add_argument("--out", default="climate.png")
parser.add_argument("--level", type=int, default=6)
parser.add_argument("--steps", type=int, default=150)
args = parser.parse_args()

torch.manual_seed(0)
grid = sz.Healpix(args.level)
colours = torch.from_numpy(sz.read_map(args.colours, grid, kind="photo").values)
x = torch.cat([4 * colours - 1, grid.directions()[:, 2].abs()[None]])[None]
classes = sz.read_map(args.classes, grid, kind="labels").values[0]
truth = torch.from_numpy(np.where(classes < OCEAN, np.digitize(classes, GROUPS) - 1, -1))
is_held_out = (torch.rand(768) < 0.25).repeat_interleave(grid.size // 768)  # NESTED neighbours lie together

network = sz.create_model("stm_unet", "healpix", in_chans=4, num_classes=len(GROUPS), width=8)
optimiser = torch.optim.AdamW(network.parameters(), 5e-3)
for _ in range(args.steps):
    optimiser.zero_grad()
    F.cross_entropy(network(x), truth.masked_fill(is_held_out, -1)[None], ignore_index=-1).backward()
    optimiser.step()
with torch.no_grad():
    guess = network.eval()(x)[0].argmax(0).masked_fill(truth < 0, -1)
print(f"accuracy on held-out land: {(guess == truth)[is_held_out & (truth >= 0)].float().mean():.1%}")

panels, flat = Figure(figsize=(12, 2.3), layout="constrained").subplots(1, 3), sz.Equirect(256)
panels[0].imshow(sz.resample(colours, grid, flat).permute(1, 2, 0).clamp(0, 1))
for axes, name, labels in zip(
    panels[1:], ("climate groups", "learned from colour"), (truth, guess), strict=True
):
    axes.imshow(np.ma.masked_less(sz.resample(labels, grid, flat).numpy(), 0), "Set1", vmin=0, vmax=8)
    axes.set_title(name)
for axes in panels:
    axes.set_axis_off()
panels[0].figure.savefig(args.out, dpi=80)
