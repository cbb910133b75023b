"""What each kind of channel holds. Every function gives (channels, pixels), ring after ring."""

import warnings

import numpy as np

from spherize.errors import InputWarning
from spherize.grids import Equirect, Healpix, RingGrid
from spherize.grids.grid import Float32Array, Floats, Integers
from spherize.grids.healpix import base_faces
from spherize.jit import kernel
from spherize.meshes import meridians
from spherize.meshes.alignment import heading, turned_back
from spherize.meshes.box import side_views
from spherize.meshes.duplicate_faces import without_duplicate_faces
from spherize.meshes.hull import convex_hull
from spherize.meshes.mesh import Mesh, normalise
from spherize.meshes.rasteriser import Faces, cast, face_at_origin, farthest_distances
from spherize.meshes.rays import grid_rays, scattered_rays
from spherize.meshes.vectors import Vector, dot, minus, normal_of, point, times, triangle
from spherize.plan_cache import cached

# STM's rays start on the unit sphere, so the mesh is kept just inside it.
RAYS_RADIUS = 0.99
NO_TURN = 1e-15  # radians, which is float64's rounding
STUDIO_RADIUS = 3.0
LIGHTS = STUDIO_RADIUS * np.concatenate([np.eye(3), -np.eye(3)])


def depth(mesh: Mesh, grid: RingGrid) -> Float32Array:
    """SWHDC, section IV-A: the farthest hit of the ray from the centre, and 0 for a miss."""
    distances = _farthest(*_surface(mesh, 1.0), grid)
    if distances.max() == 0:
        _warn_flat(mesh, grid)
    return distances[None]


def rays(mesh: Mesh, grid: RingGrid) -> Float32Array:
    """STM, section 4.2: the inward ray's length, and the cos and sin of its angle to the face's normal.

    The mesh's three channels come first, and then its convex hull's. A miss is 1, 0, 0.
    """
    vertices, faces = _surface(mesh, RAYS_RADIUS)
    channels = np.empty((6, grid.size), np.float32)
    for out, surface in ((channels[:3], faces), (channels[3:], convex_hull(vertices, faces))):
        reach, face = _first_hits(vertices, surface, grid)
        _length_cos_sin(vertices, surface, _pixels(grid)[0], reach, face, out)
    if channels[0].min() == 1:
        _warn_flat(mesh, grid)
    return channels


def shading(mesh: Mesh, grid: RingGrid) -> Float32Array:
    """STM, section 4.2: the grey that the camera over a pixel's base face sees toward its first hit."""
    vertices, faces = _surface(mesh, RAYS_RADIUS)
    reach, first_face = _first_hits(vertices, faces, grid)
    if not reach.any():
        _warn_flat(mesh, grid)
    directions, _, cameras = _pixels(grid)
    grey = np.zeros((1, grid.size), np.float32)
    for index, axes in enumerate(_camera_axes()):
        pixels = np.flatnonzero((cameras == index) & (first_face >= 0))
        if len(pixels) == 0:
            continue
        aims = _seen_from(axes, directions[pixels] * reach[pixels, None])
        sight, order = scattered_rays(aims[:, 0] / aims[:, 2], aims[:, 1] / aims[:, 2])
        scene, aims, pixels = _seen_from(axes, vertices), aims[order], pixels[order]
        hits = cast(scene, faces, sight)
        # What the camera aims at is on the mesh, even where rounding lets its ray slip past an edge.
        hidden = (hits.near_face >= 0) & (hits.near < aims[:, 2] * (1 - 1e-6))
        points = aims * np.where(hidden, hits.near / aims[:, 2], 1)[:, None]
        face = np.where(hidden, hits.near_face, first_face[pixels])
        grey[0, pixels] = _lambertian(scene, faces, face, points, _seen_from(axes, LIGHTS))
    return grey


def box(mesh: Mesh, grid: RingGrid, own_depth: Float32Array | None = None) -> Float32Array:
    """With its walls turned onto the axes: depth from two centres, and the views from the sides.

    The first is the mesh's `own_depth`, if its walls lay on the axes already.
    """
    vertices, faces = normalise(mesh)
    angle = heading(vertices, faces)
    vertices, faces = turned_back(vertices, angle), without_duplicate_faces(vertices, faces)
    # Unreferenced vertices lie at the centroid, which is inside the box.
    centred = vertices - [(column.min() + column.max()) / 2 for column in vertices.T]
    centred /= np.sqrt(np.einsum("vi,vi->v", centred, centred).max())
    first = _farthest(vertices, faces, grid) if own_depth is None or abs(angle) > NO_TURN else own_depth[0]
    if first.max() == 0:
        _warn_flat(mesh, grid)
    return np.stack([first, _farthest(centred, faces, grid), *side_views(centred, faces, grid)])


def size(mesh: Mesh, grid: RingGrid) -> Float32Array:
    """The logarithm of the radius that the other channels scale away, the same at every pixel."""
    vertices, faces = normalise(mesh)
    lengths = [
        np.linalg.norm(np.ptp(points[faces.ravel()], axis=0)) for points in (mesh.vertices, vertices)
    ]
    return np.full((1, grid.size), np.log(lengths[0] / lengths[1]), np.float32)


def _surface(mesh: Mesh, radius: float) -> tuple[Floats, Integers]:
    vertices, faces = normalise(mesh, radius)
    return vertices, without_duplicate_faces(vertices, faces)


def _farthest(vertices: Floats, faces: Integers, grid: RingGrid) -> Float32Array:
    if isinstance(grid, Equirect):
        return meridians.farthest_distances(vertices, faces, grid)
    return farthest_distances(vertices, faces, grid_rays(grid))


def _first_hits(vertices: Floats, faces: Integers, grid: RingGrid) -> tuple[Float32Array, Faces]:
    """The face that the ray from each pixel p through the centre meets first, and t for that point t·p.

    That is the farthest hit along p; or, for a ray that passes the centre, the nearest along −p.
    """
    hits, opposite = cast(vertices, faces, grid_rays(grid)), _pixels(grid)[1]
    found = hits.far_face >= 0
    if found.all():
        return hits.far, hits.far_face
    if (centre := face_at_origin(vertices, faces)) >= 0:
        return hits.far, np.where(found, hits.far_face, centre)
    if opposite is None:  # no pixel lies opposite, so the mesh is turned inside out
        behind = cast(-vertices, faces, grid_rays(grid))
        near, near_face = behind.near, behind.near_face
    else:
        near, near_face = hits.near[opposite], hits.near_face[opposite]
    return np.where(found, hits.far, -near), np.where(found, hits.far_face, near_face)


@cached
def _pixels(grid: RingGrid) -> tuple[Floats, Integers | None, Integers]:
    """In ring order: each pixel's direction, the pixel opposite it, and its HEALPix base face."""
    count = grid.rings().counts
    ring, place = grid.ring_places()
    directions = grid.ring_vectors()
    opposite = (np.cumsum(count) - count)[::-1][ring] + (place + count[ring] // 2) % count[ring]
    return directions, None if (count % 2).any() else opposite, base_faces(directions)


@cached
def _camera_axes() -> Floats:
    """For each base face, two axes across the view of its camera and the one along it: (12, 3, 3)."""
    forward = -Healpix(0).unit_vectors()
    right = np.cross(forward, [0.0, 0.0, 1.0])
    right /= np.linalg.norm(right, axis=1, keepdims=True)
    return np.stack([right, np.cross(forward, right), forward], axis=1)


def _warn_flat(mesh: Mesh, grid: RingGrid) -> None:
    message = f"{mesh.name}: its map is blank, since the mesh is flat or too thin for {grid}"
    warnings.warn(message, InputWarning, stacklevel=2)


@kernel
def _seen_from(axes: Floats, points: Floats) -> Floats:
    seen = np.empty_like(points)
    for i in range(len(points)):
        for axis in range(3):
            seen[i, axis] = dot(point(axes, axis), point(points, i))
        seen[i, 2] += STUDIO_RADIUS
    return seen


@kernel
def _unit_normal(vertices: Floats, faces: Integers, face: int) -> Vector:
    normal = normal_of(triangle(vertices, faces, face))
    return times(normal, 1 / max(np.sqrt(dot(normal, normal)), 1e-300))  # rounding can flatten a sliver


@kernel
def _length_cos_sin(
    vertices: Floats,
    faces: Integers,
    directions: Floats,
    reach: Float32Array,
    face: Faces,
    out: Float32Array,
) -> None:
    for i in range(len(face)):
        cosine = sine = 0.0
        if face[i] >= 0:
            cosine = min(1.0, abs(dot(_unit_normal(vertices, faces, face[i]), point(directions, i))))
            sine = np.sqrt(1 - cosine * cosine)
        out[0, i], out[1, i], out[2, i] = 1 - reach[i], cosine, sine


@kernel
def _lambertian(vertices: Floats, faces: Integers, face: Faces, points: Floats, lights: Floats) -> Floats:
    """The lights' mean of |n · l|: faces are lit from both sides, with no shadow or falloff."""
    grey = np.zeros(len(face))
    for i in range(len(face)):
        normal = _unit_normal(vertices, faces, face[i])
        for light in range(len(lights)):
            toward = minus(point(lights, light), point(points, i))
            grey[i] += abs(dot(normal, toward)) / np.sqrt(dot(toward, toward)) / len(lights)
    return grey
