"""Train on a library of parts, then look for one of them after a random turn.

python examples/parts.py DATA RUN --out parts.png
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import trimesh
from scipy.spatial.transform import Rotation

import spherize as sz

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="laid out as <class>/{train,test}/*, with STEP files or meshes")
parser.add_argument("run", help="trained first, if it is not there")
parser.add_argument("--out", default="parts.png")
args = parser.parse_args()

model = sz.load(args.run) if Path(args.run).exists() else sz.train(args.data, args.run, "parts")
part = sz.read_mesh(min(args.data.glob("*/test/*"))).transformed(Rotation.random(rng=0).as_matrix())
with TemporaryDirectory() as folder:
    trimesh.Trimesh(part.vertices, part.faces).export(query := Path(folder, "turned.stl"))
    for match in sz.similar(model, query, args.data, top=5, out=args.out, overwrite=True):
        print(match["file"], f"{match['similarity']:.4f}", sep="\t")
