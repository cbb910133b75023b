"""Train on panoramas with masks, and draw one beside its true and its predicted mask.

python examples/panoramas.py DATA RUN --out panoramas.png
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

import spherize as sz

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="laid out as {train,test}/{images,masks}/*")
parser.add_argument("run", help="trained first, if it is not there")
parser.add_argument("--out", default="panoramas.png")
args = parser.parse_args()

model = sz.train(args.data, args.run, resume=True)
photo = min(args.data.glob("test/images/*"))
truth = sz.read_map(args.data / "test" / "masks" / f"{photo.stem}.png", kind="labels").values[0]
(prediction,) = model.predict(photo)

panels = Figure(figsize=(12, 2.3), layout="constrained").subplots(1, 3)
panels[0].imshow(sz.read_map(photo, kind="photo").values.transpose(1, 2, 0))
for axes, name, mask in zip(panels[1:], ("truth", "prediction"), (truth, prediction["mask"]), strict=True):
    axes.imshow(mask, "tab10", vmin=0, vmax=9, interpolation="nearest")
    axes.set_title(name)
for axes in panels:
    axes.set_axis_off()
panels[0].figure.savefig(args.out, dpi=80)
