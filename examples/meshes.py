"""Train on a folder of meshes, and draw some of them with their predicted classes.

python examples/meshes.py DATA RUN --out meshes.png
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

import spherize as sz

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="laid out as <class>/{train,test}/*.off")
parser.add_argument("run", help="trained first, if it is not there")
parser.add_argument("--out", default="meshes.png")
args = parser.parse_args()

model = sz.train(args.data, args.run, resume=True)
paths = [min(args.data.glob(f"{name}/test/*.off")) for name in model.classes[:5]]

panels = Figure(figsize=(12, 1.5), layout="constrained").subplots(1, len(paths))
for axes, path, prediction in zip(panels, paths, model.predict(paths), strict=True):
    axes.imshow(sz.project(sz.read_mesh(path), sz.Equirect(128))[0], "magma")
    axes.set_title(f"{prediction['label']}, {prediction['probability']:.0%}", parse_math=False)
    axes.set_axis_off()
panels[0].figure.savefig(args.out, dpi=80)
