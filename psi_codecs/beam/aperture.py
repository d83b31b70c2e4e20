"""A surface as an aperture: the phase polynomials that beams and curvature are made of."""

import math
from functools import lru_cache

import numpy as np

from psi_codecs.scatter import scatter
from shared.arrays import Flags, Floats, Integers
from shared.surface import GRID_SUBSTEPS, ElementGrid

# The powers of y and x in each term: a beam's three, then a curvature's three quadratic and four cubic ones.
DEGREES = ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1), (3, 0), (0, 3), (2, 1), (1, 2))
CURVATURE_TERMS = len(DEGREES) - 3
# The sharpest curvature, in radians per element squared, times the longer side: a focus at
# 0.8 of that side's length from a surface with half-wavelength spacing.
CURVATURE_LIMIT = 2.0


def _polynomials(side: int, places: Floats) -> tuple[Floats, Floats]:
    """The polynomials of degree 0 to 3 that are orthogonal over `side` evenly spaced points.

    Returns their values [4, n] at `places` [n], scaled to mean square 1 over the points, and the rms [4] that they have
    with a leading coefficient of 1. One that so few points cannot hold is zero.
    """
    x = np.append(np.arange(side), places) - (side - 1) / 2
    monic = np.stack([x**0, x, x**2 - (side**2 - 1) / 12, x**3 - x * (3 * side**2 - 7) / 20])
    monic[side:] = 0
    rms = np.sqrt((monic[:, :side] ** 2).mean(axis=1))
    return monic[:, side:] / np.where(rms > 0, rms, 1)[:, None], rms


class Aperture:
    """Phases over the surface are sums of the terms in `DEGREES`.

    The terms are orthogonal and have mean square 1 over the grid, so every coefficient is in radians rms.
    """

    def __init__(self, grid: ElementGrid) -> None:
        self.grid = grid
        self.places = [np.array(each) / GRID_SUBSTEPS for each in grid.element_places()]  # of the rows, and the columns
        self.shape = len(self.places[0]), len(self.places[1])
        self.elements = math.prod(self.shape)
        (down, down_rms), (across, across_rms) = map(_polynomials, grid.shape, self.places)
        terms = [np.outer(down[i], across[j]).ravel() for i, j in DEGREES]
        self.basis: Floats = np.array(terms, np.float32)  # [10, M]
        scale = np.array([down_rms[i] * across_rms[j] for i, j in DEGREES])
        # Radians rms for one radian per element [2], and for one radian per element squared [3].
        self.slope_scale, self.curvature_scale = scale[1:3], scale[3:6]
        self.max_curvature: Floats = CURVATURE_LIMIT / max(grid.shape) * self.curvature_scale * (1, 1, 0.7)

    def slope_grid(self, oversampling: float) -> list[Floats]:
        """The slopes, along y and along x, of an oversampled DFT's bins."""
        sizes = [round(oversampling * side) if side > 1 else 1 for side in self.grid.shape]
        return [math.tau * np.fft.fftfreq(size) * scale for size, scale in zip(sizes, self.slope_scale, strict=True)]

    def scattered(self, count: int, live: Flags | None = None) -> Integers | slice:
        """An index of about `count` scattered elements, or of all if there are no more. `live` [H, W] limits it."""
        if live is not None:
            return np.flatnonzero(live.ravel() & (scatter(self.elements) < 2**32 * min(count / live.sum(), 1.0)))
        if self.elements <= count:
            return slice(None)
        return np.flatnonzero(scatter(self.elements) < 2**32 * count // self.elements)


aperture_on = lru_cache(maxsize=4)(Aperture)


def aperture_of(shape: tuple[int, int]) -> Aperture:
    """That of evenly spaced elements. Frames hold samples of it, wherever a board's own elements lie."""
    return aperture_on(ElementGrid(shape))
