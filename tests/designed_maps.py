"""Maps as people design them. These formulas are apart from those that the codecs are trained on."""

import numpy as np

from shared.surface import Surface


def _grid(shape):
    """Row and column numbers, and the same scaled to -1..1."""
    y, x = np.indices(shape)
    return y, x, (2 * y + 1) / shape[0] - 1, (2 * x + 1) / shape[1] - 1


def _beam(y, x, rng):
    return rng.uniform(-3, 3) * y + rng.uniform(-3, 3) * x


def stripes(y, x, v, u, rng):
    return rng.choice([np.pi, np.pi / 2]) * ((x + rng.integers(2) * y) // rng.integers(1, 6) % rng.integers(2, 5) == 0)


def border(y, x, v, u, rng):
    depth = np.minimum(np.minimum(y, y.max() - y), np.minimum(x, x.max() - x))
    return np.pi * (depth < rng.integers(1, 3)) + rng.integers(2) * _beam(y, x, rng)


def dark_part(y, x, v, u, rng):
    dark = [u < rng.uniform(-0.9, 0), np.hypot(u, v) < rng.uniform(0.3, 0.8), u + v > 0.7, x % 4 == 0][rng.integers(4)]
    return _beam(y, x, rng) * ~dark


def vortex(y, x, v, u, rng):
    return rng.integers(1, 6) * np.arctan2(v, u) + rng.integers(2) * _beam(y, x, rng)


def airy(y, x, v, u, rng):
    return rng.uniform(2, 14) * (u**3 + rng.integers(2) * v**3) + _beam(y, x, rng)


def tiles(y, x, v, u, rng):
    side = rng.integers(2, 9)
    return rng.uniform(0, 2 * np.pi, (y.max() + 1, x.max() + 1))[y // side, x // side]


def foci(y, x, v, u, rng):
    spots = rng.uniform(-1, 1, (rng.integers(2, 6), 2))
    return np.angle(sum(np.exp(1j * rng.uniform(2, 12) * ((u - a) ** 2 + (v - b) ** 2)) for a, b in spots))


def steered(y, x, v, u, rng):
    return _beam(y, x, rng)


DESIGNS = [stripes, border, dark_part, vortex, airy, tiles, foci, steered]
SHAPES = [(16, 16), (8, 8), (7, 13), (20, 11), (1, 50), (3, 3), (24, 25)]


def designed_map(design, shape, bits, seed):
    return Surface(*shape, bits).nearest_states(design(*_grid(shape), np.random.default_rng(seed)) * 1.0)
