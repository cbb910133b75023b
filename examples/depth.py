"""Learn depth from 360° photos, beside a guess of each row's mean.

python examples/depth.py DATA RUN --out depth.png
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import spherize as sz

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="laid out as {train,test}/{images,targets}/*")
parser.add_argument("run", help="trained first, if it is not there")
parser.add_argument("--out", default="depth.png")
args = parser.parse_args()

model = sz.train(args.data, args.run, resume=True)
photos = sorted(args.data.glob("test/images/*"))
guesses = np.array([result["values"][0] for result in model.predict(photos)])
grid = sz.Equirect(*guesses.shape[1:])
seen, targets = (
    np.array(
        [
            sz.read_map(path, grid, kind="values").values[0]
            for path in sorted(args.data.glob(f"{split}/targets/*"))
        ]
    )
    for split in ("train", "test")
)
for name, guess in (("the network", guesses), ("each row's mean", np.nanmean(seen, (0, 2))[:, None])):
    squares = np.nanmean((guess - targets) ** 2, axis=0)
    print(f"{name}: RMSE {np.average(squares, weights=grid.areas()) ** 0.5:.4g}, by area")

panels = Figure(figsize=(12, 2.3), layout="constrained").subplots(1, 3)
panels[0].imshow(sz.read_map(photos[0], kind="photo").values.transpose(1, 2, 0))
for axes, name, depth in zip(panels[1:], ("truth", "prediction"), (targets[0], guesses[0]), strict=True):
    axes.imshow(depth, "magma", vmin=np.nanmin(targets[0]), vmax=np.nanmax(targets[0]))
    axes.set_title(name)
for axes in panels:
    axes.set_axis_off()
panels[0].figure.savefig(args.out, dpi=80)
