"""Mesh to 256×512 depth on one core, beside Embree; and reading OFF, beside trimesh."""

import argparse
import random
import statistics
from pathlib import Path

import numpy as np
import trimesh
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from timing import interleaved, on_one_core

import spherize as sz
from spherize.meshes.mesh import normalise


def embree_depth(vertices, faces, origins, inward):
    """One ray a pixel from outside toward the centre: its first hit is the farthest from the centre."""
    scene = EmbreeScene()
    TriangleMesh(scene, vertices, faces)
    return np.maximum(2 - np.minimum(scene.run(origins, inward, query="DISTANCE"), 2), 0)


def compare(path, grid, origins, inward):
    mesh = sz.read_mesh(path)
    # Embree is handed its rays and the normalised mesh for free; our time includes normalising.
    vertices, faces = normalise(mesh)
    vertices, faces = vertices.astype(np.float32), faces.astype(np.int32)
    contenders = {
        "project": lambda: sz.project(mesh, grid, "depth"),
        "Embree": lambda: embree_depth(vertices, faces, origins, inward),
        "read_mesh": lambda: sz.read_mesh(path),
        "trimesh": lambda: trimesh.load_mesh(path, process=False),
    }
    error = np.abs(contenders["project"]().numpy().ravel() - contenders["Embree"]())
    return interleaved(contenders, rounds=3) | {"agreement": np.mean(error <= 1e-3)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of OFF files, such as ModelNet10")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    paths = sorted(args.folder.rglob("*.off"))
    paths = random.Random(args.seed).sample(paths, min(args.count, len(paths)))

    on_one_core()
    grid = sz.Equirect(256)
    directions = grid.directions().numpy().reshape(-1, 3)
    origins, inward = 2 * directions, -directions
    results = [compare(path, grid, origins, inward) for path in paths]
    mean = {name: statistics.fmean(result[name] for result in results) for name in results[0]}
    print(f"Mean of {len(paths)} meshes, one core")
    for ours, peer in (("project", "Embree"), ("read_mesh", "trimesh")):
        times = f"{ours} {mean[ours] * 1e3:.2f} ms, {peer} {mean[peer] * 1e3:.1f} ms"
        print(f"  {times}: {mean[peer] / mean[ours]:.1f}× faster")
    worst = min(result["agreement"] for result in results)
    print(f"  pixels within 1e-3 of Embree: {mean['agreement']:.4%}; in the worst mesh, {worst:.3%}")


if __name__ == "__main__":
    main()
