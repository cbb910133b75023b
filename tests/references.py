"""The definitions, written as slowly and plainly as possible, and sharing no code with the package."""

import math
from functools import cache
from itertools import product

import healpy
import numpy as np
import torch
import torch.nn.functional as F

CUBE_VERTICES = np.array(list(product((-1.0, 1.0), repeat=3)))
CUBE_QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
CUBE_FACES = CUBE_QUADS[:, [(0, 1, 2), (0, 2, 3)]].reshape(-1, 3)


def assert_relative(actual, expected, tolerance=2e-5):
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= tolerance * expected.abs().max()


def assert_same_function(fast, slow, *inputs, tolerance=2e-5):
    """Values and gradients agree, with `slow` in float64 on the CPU."""
    ours = [x.detach().clone().requires_grad_() for x in inputs]
    theirs = [x.detach().cpu().double().requires_grad_() for x in inputs]
    actual, expected = fast(*ours), slow(*theirs)
    assert_relative(actual.cpu(), expected, tolerance)
    weights = torch.randn(expected.shape, dtype=torch.float64)
    gradients = torch.autograd.grad(actual, ours, weights.to(actual))
    for gradient, truth in zip(gradients, torch.autograd.grad(expected, theirs, weights), strict=True):
        assert_relative(gradient.cpu(), truth, tolerance)


def swhdc(x, weight, bias, stride, padding, dilation, groups, max_dilation):
    """Equations 3 to 5, one output row at a time."""
    kernel_height, kernel_width = weight.shape[2:]
    width, half = x.shape[3], kernel_width // 2
    x = F.pad(x, (0, 0, padding[0], padding[0]))
    height = (x.shape[2] - dilation[0] * (kernel_height - 1) - 1) // stride[0] + 1
    planar_width = (width + 2 * padding[1] - 2 * half * dilation[1] - 1) // stride[1] + 1
    centres = torch.arange(max(planar_width, math.ceil(width / stride[1]))) * stride[1]
    centres += half * dilation[1] - padding[1]
    rows = []
    for y in range(height):
        ideal = min(max_dilation, 1 / math.sin((y + 0.5) * math.pi / height))
        band, row = x[:, :, y * stride[0] + dilation[0] * torch.arange(kernel_height)], 0
        for n in range(1, max_dilation + 1):
            taps = (centres[:, None] + n * dilation[1] * torch.arange(-half, half + 1)) % width
            feature = F.conv2d(band[..., taps.flatten()], weight, None, (1, kernel_width), groups=groups)
            row = row + max(0, 1 - abs(ideal - n)) * feature
        rows.append(row)
    return torch.cat(rows, dim=2) + (0 if bias is None else bias[:, None, None])


def tangent(x, weight, bias, stride, padding, dilation, groups, more_below=0):
    """Each tap as a point in space, read from a map continued past the seam and the poles."""
    (height, width), kernel = x.shape[2:], weight.shape[2:]
    centres = []
    for size, k, s, p, d, closed in zip(
        (height + more_below, width), kernel, stride, padding, dilation, (0, 1), strict=True
    ):
        count = max((size + 2 * p - d * (k - 1) - 1) // s + 1, closed * math.ceil(size / s))
        centres.append(torch.arange(count, dtype=torch.float64) * s - p + d * (k // 2) + 0.5)
    phi, theta = torch.meshgrid(
        centres[0] * math.pi / height, centres[1] * 2 * math.pi / width, indexing="ij"
    )
    point = torch.stack([theta.cos() * phi.sin(), theta.sin() * phi.sin(), phi.cos()])
    east = torch.stack([-theta.sin(), theta.cos(), 0 * theta])
    south = torch.linalg.cross(east, point, dim=0)
    # Twice the columns hold the same piecewise linear rows, and half a turn is then a whole number of them.
    fine = torch.stack([x, (x + x.roll(-1, 3)) / 2], 4).flatten(3)
    fine = torch.cat([fine[:, :, :1].roll(width, 3), fine, fine[:, :, -1:].roll(width, 3)], 2)
    fine, total = torch.cat([fine, fine[..., :1]], 3), 0
    for i, j in product(*map(range, kernel)):
        offset = (i - kernel[0] // 2) * dilation[0] * south + (j - kernel[1] // 2) * dilation[1] * east
        tap = F.normalize(point + math.tan(2 * math.pi / width) * offset, dim=0)
        row = tap[2].clamp(-1, 1).acos() * height / math.pi + 0.5
        # A tap on a pole has no longitude of its own, so it keeps its window's.
        longitude = torch.atan2(tap[1], tap[0]).where(tap[:2].norm(dim=0) > 1e-9, theta)
        column = (longitude * width / (2 * math.pi) - 0.5) % width
        places = torch.stack([2 * column / width - 1, 2 * row / (height + 1) - 1], 2).to(x.dtype)
        values = F.grid_sample(fine, places.expand(len(x), -1, -1, -1), align_corners=True)
        total = total + F.conv2d(values, weight[:, :, i : i + 1, j : j + 1], groups=groups)
    return total + (0 if bias is None else bias[:, None, None])


def on_endless_strip(operation, x, width):
    """A planar operation on the middle one of many copies side by side."""
    copies = 8
    return operation(x.repeat(1, 1, 1, 2 * copies + 1))[..., copies * width : (copies + 1) * width]


@cache
def face_images(level):
    """NESTED indices as twelve images, with column x and row n − 1 − y."""
    n = 2**level
    face, row, column = np.mgrid[:12, :n, :n]
    return healpy.xyf2pix(n, column, n - 1 - row, face, nest=True)


@cache
def face_canvases(level):
    """Each face amid its eight neighbours (12, 3n, 3n), each turned as healpy's neighbours demand."""
    n, images, small = 2**level, face_images(level), face_images(2)
    canvases = np.full((12, 3 * n, 3 * n), -1)
    steps = [(0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1)]
    for face in range(12):
        canvases[face, n : 2 * n, n : 2 * n] = images[face]
        for direction, (down, right) in enumerate(steps):
            row, column = 3 * (down > 0), 3 * (right > 0)
            across = healpy.get_all_neighbours(4, small[face, row, column], nest=True)[direction]
            if across >= 0:
                place = (row + down) % 4, (column + right) % 4
                (turns,) = [k for k in range(4) if np.rot90(small[across // 16], k)[place] == across]
                top, left = (1 + down) * n, (1 + right) * n
                canvases[face, top : top + n, left : left + n] = np.rot90(images[across // 16], turns)
    return canvases


def on_faces(operation, x, before, level_out, fill=0.0, far=16):
    """An unpadded planar `operation` on each face's canvas, from `before` pixels outside the face."""
    level = round(math.log(x.shape[2] / 12, 4))
    n, m = 2**level, 2**level_out
    canvases = np.pad(face_canvases(level), ((0, 0), (far, far), (far, far)), constant_values=-1)
    top, left = (n + far - pad for pad in before)
    values = F.pad(x, (0, 1), value=fill)[:, :, canvases[:, top:, left:]]
    faces = torch.stack([operation(values[:, :, face]) for face in range(12)], dim=2)
    return faces[..., :m, :m].flatten(2)[:, :, np.argsort(face_images(level_out).ravel())]


def healpix_taps(level, kernel, stride, dilation, padding):
    """The NESTED pixels (outputs, *kernel) under a window, or −1 for none, by docs/layers.md.

    `padding` is ((top, bottom), (left, right)). Each tap is some steps from the output's anchor, which is
    its child 2, that one's child 2, and so on.
    """
    n, down = 2**level, min(int(math.log2(stride)), level)
    anchors, steps = np.arange(12 * 4 ** (level - down)), []
    for _ in range(down):
        anchors = 4 * anchors + 2
    for k, d, (before, after) in zip(kernel, dilation, padding, strict=True):
        offsets = d * np.arange(k)
        is_centred = before == after == 0 or (before == after and stride == 1) or level == 0
        # A middle tap lies on the anchor. A window without one has its middle at that of the children.
        middle = 0 if k % 2 else (2**down - 1) / 2
        steps.append(np.ceil(offsets - offsets.mean() + middle) if is_centred else offsets - before)
    x, y, face = (part[:, None, None] for part in healpy.pix2xyf(n, anchors, nest=True))
    rows, columns = (2 * n - 1 - y + steps[0][:, None]).astype(int), (n + x + steps[1]).astype(int)
    canvases = np.pad(face_canvases(level), ((0, 0), (1, 1), (1, 1)), constant_values=-1)
    return canvases[face, rows.clip(-1, 3 * n) + 1, columns.clip(-1, 3 * n) + 1]


def normalised(mesh, radius):
    triangles = mesh.vertices[mesh.faces]
    areas = np.linalg.norm(
        np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1
    )
    triangles = triangles[areas > 0] - np.average(triangles.mean(axis=1), axis=0, weights=areas)
    return triangles * radius / np.linalg.norm(triangles, axis=2).max()


def first_hits(triangles, origins, directions):
    """Every ray against every triangle: the distance to the first hit, or infinity, and its unit normal."""
    a, ab, ac = triangles[:, 0], triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]
    normals = np.cross(ab, ac)
    offsets = origins[:, None] - a
    swept = np.cross(offsets, directions[:, None])
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = -1 / (directions @ normals.T)
        u, v, t = (
            (swept * ac).sum(2) * scale,
            -(swept * ab).sum(2) * scale,
            (offsets * normals).sum(2) * scale,
        )
        t = np.where((u >= -1e-9) & (v >= -1e-9) & (u + v <= 1 + 1e-9) & (t > 0), t, np.inf)
    chosen = normals[t.argmin(axis=1)]
    return t.min(axis=1), chosen / np.linalg.norm(chosen, axis=1, keepdims=True)


def step_file(mesh, prefix=".MILLI."):
    """A convex mesh as a faceted solid in STEP."""
    entities = []

    def add(text):
        entities.append(f"#{len(entities) + 1}={text};")
        return f"#{len(entities)}"

    def triple(kind, values):
        return add(f"{kind}('',({','.join(f'{value:.12E}' for value in values)}))")

    points, faces = [triple("CARTESIAN_POINT", vertex) for vertex in mesh.vertices], []
    for corners in mesh.faces:
        a, b, c = mesh.vertices[corners]
        normal = np.cross(b - a, c - a)
        sign = 1 if normal @ (a - mesh.vertices.mean(axis=0)) > 0 else -1
        axes = (triple("DIRECTION", axis / np.linalg.norm(axis)) for axis in (sign * normal, b - a))
        frame = add(f"AXIS2_PLACEMENT_3D('',{points[corners[0]]},{','.join(axes)})")
        loop = add(f"POLY_LOOP('',({','.join(points[i] for i in corners[::sign])}))")
        bound, plane = add(f"FACE_OUTER_BOUND('',{loop},.T.)"), add(f"PLANE('',{frame})")
        faces.append(add(f"FACE_SURFACE('',({bound}),{plane},.T.)"))
    shell = add(f"CLOSED_SHELL('',({','.join(faces)}))")
    solid, unit = (
        add(f"FACETED_BREP('',{shell})"),
        add(f"(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT({prefix},.METRE.))"),
    )
    space = add(
        f"(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT(({unit}))REPRESENTATION_CONTEXT('',''))"
    )
    shape, field = (
        add(f"FACETED_BREP_SHAPE_REPRESENTATION('',({solid}),{space})"),
        add("APPLICATION_CONTEXT('design')"),
    )
    kind, stage = (
        add(f"PRODUCT_CONTEXT('',{field},'mechanical')"),
        add(f"PRODUCT_DEFINITION_CONTEXT('',{field},'design')"),
    )
    product = add(f"PRODUCT('part','part','',({kind}))")
    version = add(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
    definition = add(f"PRODUCT_DEFINITION('','',{version},{stage})")
    owner = add(f"PRODUCT_DEFINITION_SHAPE('','',{definition})")
    add(f"SHAPE_DEFINITION_REPRESENTATION({owner},{shape})")
    header = "FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');"
    header += "FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
    return "\n".join(
        ["ISO-10303-21;", "HEADER;", header, "ENDSEC;", "DATA;", *entities, "ENDSEC;", "END-ISO-10303-21;"]
    )
