"""Random programs keep two laws, unless they are refused.

1. Under `wrap`, a program equals the planar one wherever that read nothing past the seam.
2. Programs that are equal on the plane are equal once converted.

A program is a list of steps, and each step has several spellings that are equal on the plane. Its first
spelling puts NaN wherever it reads past the left or the right edge, which marks the pixels of law 1.
"""

import random
from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import spherize as sz

NAN, CHANNELS = float("nan"), 3


def marked(x, left, right):
    return F.pad(x, (left, right), value=NAN)


def pasted(x, left, right, top, bottom, value):
    canvas = x.new_full((*x.shape[:2], x.shape[2] + top + bottom, x.shape[3] + left + right), value)
    canvas[:, :, top : top + x.shape[2], left : left + x.shape[3]] = x
    return canvas


def pad(draw):
    left, right, top, bottom = pads = [draw.choice([0, 0, 1, 1, 2, 3]) for _ in range(4)]
    value = draw.choice([0.0, 0.0, 0.5])
    return [
        lambda x: marked(F.pad(x, (0, 0, top, bottom), value=value), left, right),
        lambda x: F.pad(x, pads, value=value),
        lambda x: pasted(x, *pads, value),
        lambda x: F.pad(F.pad(x, (left, 0, 0, bottom), value=value), (0, right, top, 0), value=value),
        lambda x: F.pad(x.flip(3), (right, left, top, bottom), value=value).flip(3),
        lambda x: torch.flip(F.pad(x.flip(-1, -2), (right, left, bottom, top), value=value), [2, 3]),
        lambda x: F.pad(x, (left + 1, right + 2, top, bottom), value=value)[..., 1:-2],
        lambda x: F.pad(x.permute(0, 2, 3, 1), (0, 0, *pads), value=value).permute(0, 3, 1, 2),
        lambda x: F.pad(x.transpose(2, 3), (top, bottom, left, right), value=value).transpose(2, 3),
    ]


def shift(draw):
    n = draw.choice([-2, -1, 1, 2])
    return [
        lambda x: marked(x, n, -n),
        lambda x: F.pad(x, (n, -n)),
        lambda x: F.pad(x, (2, 2))[..., 2 - n : x.shape[3] + 2 - n].clone(),
        lambda x: F.pad(x, (3, 3)).narrow(3, 3 - n, x.shape[3]),
        lambda x: F.pad(x.flip(3), (-n, n)).flip(3),
    ]


def crop(draw):
    left, right, top = (draw.choice([0, 0, 0, 1, 2]) for _ in range(3))
    return [lambda x: x[..., top:, left : x.shape[3] - right]] * 2 + [
        lambda x: F.pad(x, (-left, -right, -top, 0)),
        lambda x: x[:, :, top:].narrow(-1, left, x.shape[3] - left - right),
        lambda x: x.split([left, x.shape[3] - left - right, right], 3)[1][:, :, top:],
        lambda x: x.flip(3)[..., top:, right : x.shape[3] - left].flip(3),
    ]


def around(draw):
    """Pad, run and crop."""
    left, right, inner = draw.randrange(4), draw.randrange(4), convolution(draw, is_same=True)

    def spelling(inner, pad):
        return lambda x: inner(pad(x, (left, right)))[..., left : left + x.shape[3]]

    return [spelling(inner[0], lambda x, pads: marked(x, *pads)), *(spelling(f, F.pad) for f in inner[1:])]


def move(draw):
    n, dims = draw.choice([1, 2, 5]), draw.choice([[3], [2], [2, 3], [1]])
    flips = [lambda x: x.flip(dims)] * 2 + [
        lambda x: x.transpose(0, 1).flip([dim % 4 if dim > 1 else 0 for dim in dims]).transpose(0, 1)
    ]
    rolls = [
        lambda x: marked(x, n, -n),
        lambda x: x.roll(n, 3),
        lambda x: torch.cat([x[..., -n:], x[..., :-n]], 3),
    ]
    return draw.choice([flips + [lambda x: x.rot90(2, (2, 3))] * (dims == [2, 3]), flips, rolls])


def same(draw):
    return [lambda x: x] * 2 + [
        lambda x: x.clone(),
        lambda x: x.contiguous(),
        lambda x: torch.add(other=x, input=torch.zeros(x.shape, dtype=x.dtype)),
        lambda x: 2 * x / 2,
        lambda x: torch.cat(x.chunk(2, 1), 1),
        lambda x: torch.stack(x.unbind(1), 1),
        lambda x: x[:, [0, 1, 2]],
        lambda x: x[None].squeeze(0),
        lambda x: x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2),
        lambda x: x.movedim(1, -1).mul(1).movedim(-1, 1),
        lambda x: x.mT.mT,
        lambda x: x.flatten(2).reshape(x.shape),
        lambda x: torch.empty_like(x).copy_(x),
        lambda x: F.conv2d(x, torch.eye(CHANNELS, dtype=x.dtype)[..., None, None], None, (1, 1), (0, 0)),
    ]


def write(draw):
    """Clamping a fresh map, in place through each kind of view."""
    before = convolution(draw, is_same=True)

    def through(view, write=lambda v: v.clamp_(min=0)):
        def spelling(x):
            write(view(y := before[1](x.contiguous())))
            return y

        return spelling

    def to_the_base(x):
        flat = (y := before[1](x.contiguous())).view(len(x), -1)
        y.relu_()
        return y if draw_once else (flat.view(y.shape) * 0 + y)

    def not_through_a_copy(x):
        y = before[1](x.contiguous()).relu()
        y.permute(0, 2, 3, 1).contiguous().add_(1)
        y[:, :2].contiguous().zero_()
        return y

    draw_once = draw.random() < 0.5
    return [
        lambda x: before[0](x).clamp(min=0),
        lambda x: before[1](x).clamp(min=0),
        through(lambda y: y.view(len(y), -1)),
        through(lambda y: y.view(-1)[:], lambda v: F.relu(v, inplace=True)),
        through(lambda y: y.flatten(1), lambda v: v.__setitem__(v < 0, 0)),
        through(lambda y: y.reshape(len(y), -1).t(), lambda v: torch.clamp(v, min=0, out=v)),
        through(lambda y: y.contiguous().view(-1)),
        through(lambda y: y.flatten(2).flatten(1)),
        to_the_base,
        not_through_a_copy,
    ]


def convolution(draw, is_same=False):
    k, d = draw.choice([(3, 1), (3, 1), (3, 2), (5, 1)] + [(2, 1), (4, 1)] * (not is_same))
    stride, p = (
        (1, d * (k // 2)) if is_same else (draw.choice([1, 1, 2]), draw.choice([0, *[d * (k // 2)] * 4]))
    )
    weight = torch.randn(CHANNELS, CHANNELS, k, k, dtype=torch.float64) / (2 * k)
    spellings = [
        lambda x: F.conv2d(marked(x, p, p), weight, None, stride, (p, 0), d),
        lambda x: F.conv2d(x, weight, None, stride, p, d),
        lambda x: F.conv2d(F.pad(x, (p,) * 4), weight, stride=stride, dilation=d),
        lambda x: F.conv2d(F.pad(x, (p, p)), weight, stride=stride, padding=(p, 0), dilation=d),
    ]
    return spellings + [lambda x: F.conv2d(x.flip(3), weight.flip(3), None, 1, p, d).flip(3)] * (
        stride == 1
    )


def pool(draw):
    k, stride, p = draw.choice([(2, 2, 0), (3, 2, 1), (3, 1, 1)])
    maxima = [
        lambda x: F.max_pool2d(marked(x, p, p), k, stride, (p, 0)),
        lambda x: F.max_pool2d(x, k, stride, p),
        lambda x: F.max_pool2d(F.pad(x, (p, p), value=-torch.inf), k, stride, (p, 0)),
        lambda x: F.max_pool2d(x, k, stride, p, return_indices=True)[0],
    ]
    means = [
        lambda x: F.avg_pool2d(marked(x, p, p), k, stride, (p, 0)),
        lambda x: F.avg_pool2d(x, k, stride, p),
        lambda x: F.avg_pool2d(F.pad(x, (p,) * 4), k, stride),
    ]
    every_other = [lambda x: x[..., ::2, ::2]] * 2 + [lambda x: F.avg_pool2d(x, 1, 2)]
    return draw.choice([maxima, means, every_other])


def enlarge(draw):
    weight = torch.randn(CHANNELS, CHANNELS, 4, 4, dtype=torch.float64) / 4

    def edges(y):
        return marked(y[..., 1:-1], 1, 1)

    nearest = [lambda x: F.interpolate(x, scale_factor=2)] * 2 + [
        lambda x: F.interpolate(x, [2 * size for size in x.shape[2:]]),
        lambda x: F.pixel_shuffle(x.repeat_interleave(4, 1), 2),
    ]
    bilinear = [
        lambda x: edges(F.interpolate(x, scale_factor=2, mode="bilinear")),
        lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
        lambda x: F.interpolate(x.flip(3), scale_factor=2, mode="bilinear").flip(3),
    ]
    transposed = [
        lambda x: edges(F.conv_transpose2d(x, weight, None, 2, 1)),
        lambda x: F.conv_transpose2d(x, weight, None, 2, 1),
        lambda x: F.conv_transpose2d(x, weight, None, 2)[..., 1:-1, 1:-1],
    ]
    return draw.choice([nearest, bilinear, transposed])


def branch(draw):
    inner = draw.choice([lambda draw: convolution(draw, is_same=True), around, shift, same])(draw)
    sums = [
        lambda f: lambda x: x + f(x),
        lambda f: lambda x: f(x) + x,
        lambda f: lambda x: torch.stack([f(x), x]).sum(0),
    ]
    return [draw.choice(sums)(spelling) for spelling in inner]


STEPS = [
    pad,
    pad,
    shift,
    crop,
    around,
    move,
    same,
    same,
    write,
    convolution,
    convolution,
    pool,
    enlarge,
    branch,
]


class Program(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def forward(self, x):
        for step in self.steps:
            x = step(x)
        return x


def check(seed):
    """How many of a drawn program's two spellings were refused; or None if it is too deep for its map."""
    draw = random.Random(seed)
    torch.manual_seed(seed)
    steps = [draw.choice(STEPS)(draw) for _ in range(draw.randint(1, 5))]
    steps.append(convolution(draw, is_same=True))  # only a window shows what was recorded
    x = torch.randn(
        2, CHANNELS, *draw.choice([(12, 24), (16, 32), (12, 28), (11, 23), (20, 20)]), dtype=torch.float64
    )
    twins = [Program([draw.choice(spellings[1:]) for spellings in steps]) for _ in range(2)]
    try:
        planar, reference = [twin(x.clone()) for twin in twins], Program([step[0] for step in steps])(x)
    except RuntimeError:
        return None
    torch.testing.assert_close(*planar)

    refused = 0
    for method in ("wrap", draw.choice(["swhdc", "swhdc", "tangent"])):
        results = []
        for twin in twins:
            try:
                results.append(sz.convert(twin, method)(x.clone()))
            except sz.InputError:
                refused += method == "wrap"
        for y in results if method == "wrap" else ():
            away = ~reference.isnan()
            torch.testing.assert_close(
                y[..., : away.shape[3]][away], planar[0][away], msg=f"law 1, seed {seed}"
            )
        if len(results) == 2:
            torch.testing.assert_close(*results, msg=f"law 2 under {method}, seed {seed}")
    return refused


@pytest.mark.parametrize("count", [300, pytest.param(20_000, marks=pytest.mark.sweep)])
def test_random_programs_keep_both_laws(count):
    outcomes, seed = Counter(), 0
    with torch.no_grad():
        while outcomes.total() < count:
            if (refused := check(seed := seed + 1)) is not None:
                outcomes[refused] += 1
    share = (outcomes[1] + 2 * outcomes[2]) / (2 * count)
    print(f"{share:.1%} of the programs were refused")
    assert share < 0.35
