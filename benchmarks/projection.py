"""Projecting meshes on one core, beside Embree; and reading OFF, beside trimesh."""

import random
import statistics
from functools import cache

import numpy as np
import open3d
import trimesh
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from meshes import given_or_generated, parser
from scipy.spatial import ConvexHull
from timing import interleaved, on_one_core

import spherize as sz
from spherize.meshes.mesh import normalise

EQUIRECT, HEALPIX = sz.Equirect(256), sz.Healpix(5)


@cache
def inward_rays(grid, radius):
    directions = grid.directions().numpy().reshape(-1, 3)
    return radius * directions, -directions


def scene_of(vertices, faces):
    scene = EmbreeScene()
    TriangleMesh(scene, vertices.astype(np.float32, copy=False), faces.astype(np.int32, copy=False))
    return scene


def embree_depth(vertices, faces):
    """One ray a pixel from outside toward the centre: its first hit is the farthest from the centre."""
    return 2 - np.minimum(scene_of(vertices, faces).run(*inward_rays(EQUIRECT, 2), query="DISTANCE"), 2)


def open3d_depth(vertices, faces):
    scene = open3d.t.geometry.RaycastingScene(nthreads=1)
    scene.add_triangles(open3d.core.Tensor(vertices), open3d.core.Tensor(faces.view(np.uint32)))
    return 2 - np.minimum(scene.cast_rays(open3d_rays(), nthreads=1)["t_hit"].numpy(), 2)


@cache
def open3d_rays():
    return open3d.core.Tensor(np.hstack(inward_rays(EQUIRECT, 2)))


def embree_rays(vertices, faces):
    (origins, directions), channels = inward_rays(HEALPIX, 1), []
    for surface in (faces, ConvexHull(vertices).simplices):
        hits = scene_of(vertices, surface).run(origins, directions, output=True)
        hit, normals = hits["primID"] >= 0, hits["Ng"].astype(np.float64)
        with np.errstate(all="ignore"):  # a miss has no normal
            cosine = np.minimum(np.abs((normals * directions).sum(1)) / np.linalg.norm(normals, axis=1), 1)
        channels += [*np.where(hit, [hits["tfar"], cosine, np.sqrt(1 - cosine**2)], [[1], [0], [0]])]
    return np.array(channels)


def compare(path):
    mesh = sz.read_mesh(path)
    # Embree is handed its rays and the normalised mesh for free; our time includes normalising.
    vertices, faces = normalise(mesh)
    singles, shrunk = (vertices.astype(np.float32), faces.astype(np.int32)), 0.99 * vertices
    contenders = {
        "depth": lambda: sz.project(mesh, EQUIRECT, "depth").numpy().ravel(),
        "Embree depth": lambda: embree_depth(*singles),
        "Open3D depth": lambda: open3d_depth(*singles),
        "rays": lambda: sz.project(mesh, HEALPIX, "rays").numpy(),
        "Embree rays": lambda: embree_rays(shrunk, singles[1]),
        "read_mesh": lambda: sz.read_mesh(path),
        "trimesh": lambda: trimesh.load_mesh(path, process=False),
    }
    depth_error, rays_error = (
        np.abs(contenders[kind]() - contenders[f"Embree {kind}"]()) for kind in ("depth", "rays")
    )
    return interleaved(contenders, rounds=3) | {
        f"depth on {EQUIRECT} within 1e-3": np.mean(depth_error <= 1e-3),
        f"rays on {HEALPIX} within 3e-3": np.mean(rays_error.max(0) <= 3e-3),
    }


def main():
    options = parser(__doc__)
    options.add_argument("--count", type=int, default=200)
    options.add_argument("--seed", type=int, default=0)
    args = options.parse_args()
    on_one_core()
    with given_or_generated(args.folder) as folder:
        paths = sorted(folder.rglob("*.off"))
        results = [
            compare(path) for path in random.Random(args.seed).sample(paths, min(args.count, len(paths)))
        ]
    mean = {name: statistics.fmean(result[name] for result in results) for name in results[0]}
    print(f"Mean of {len(results)} meshes, one core")
    for ours, peer in (
        ("depth", "Embree depth"),
        ("depth", "Open3D depth"),
        ("rays", "Embree rays"),
        ("read_mesh", "trimesh"),
    ):
        times = f"{ours} {mean[ours] * 1e3:.2f} ms, {peer} {mean[peer] * 1e3:.1f} ms"
        print(f"  {times}: {mean[peer] / mean[ours]:.1f}× faster")
    for name in (name for name in mean if "within" in name):
        worst = min(result[name] for result in results)
        print(f"  {name} of Embree: {mean[name]:.4%} of pixels; in the worst mesh, {worst:.3%}")


if __name__ == "__main__":
    main()
