"""A surface as an aperture: the phase polynomials that beams and curvature are made of."""

import math
from functools import lru_cache

import numpy as np

from psi_codecs.scatter import scatter
from shared.arrays import Floats, Integers

# The powers of y and x in each term: a beam's three, then a curvature's three quadratic and four cubic ones.
DEGREES = ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1), (3, 0), (0, 3), (2, 1), (1, 2))
CURVATURE_TERMS = len(DEGREES) - 3
# The sharpest curvature, in radians per element squared, times the longer side: a focus at
# 0.8 of that side's length from a surface with half-wavelength spacing.
CURVATURE_LIMIT = 2.0


def _polynomials(side: int) -> tuple[Floats, Floats]:
    """The polynomials of degree 0 to 3 that are orthogonal over `side` elements.

    Returns their values [4, side] at mean square 1, and the rms [4] that they have with a leading
    coefficient of 1. One that so few elements cannot hold is zero.
    """
    x = np.arange(side) - (side - 1) / 2
    monic = np.stack([x**0, x, x**2 - (side**2 - 1) / 12, x**3 - x * (3 * side**2 - 7) / 20])
    monic[side:] = 0
    rms = np.sqrt((monic**2).mean(axis=1))
    return monic / np.where(rms > 0, rms, 1)[:, None], rms


class Aperture:
    """Phases over the surface are sums of the terms in `DEGREES`.

    The terms are orthogonal and have mean square 1, so every coefficient is in radians rms.
    """

    def __init__(self, rows: int, cols: int) -> None:
        self.shape, self.elements = (rows, cols), rows * cols
        (down, down_rms), (across, across_rms) = _polynomials(rows), _polynomials(cols)
        terms = [np.outer(down[i], across[j]).ravel() for i, j in DEGREES]
        self.basis: Floats = np.array(terms, np.float32)  # [10, M]
        scale = np.array([down_rms[i] * across_rms[j] for i, j in DEGREES])
        # Radians rms for one radian per element [2], and for one radian per element squared [3].
        self.slope_scale, self.curvature_scale = scale[1:3], scale[3:6]
        self.max_curvature: Floats = CURVATURE_LIMIT / max(self.shape) * self.curvature_scale * (1, 1, 0.7)

    def slope_grid(self, oversampling: float) -> list[Floats]:
        """The slopes, along y and along x, of an oversampled DFT's bins."""
        sizes = [round(oversampling * side) if side > 1 else 1 for side in self.shape]
        return [math.tau * np.fft.fftfreq(size) * scale for size, scale in zip(sizes, self.slope_scale, strict=True)]

    def scattered(self, count: int) -> Integers | slice:
        """An index of about `count` scattered elements, or of all if there are no more."""
        if self.elements <= count:
            return slice(None)
        return np.flatnonzero(scatter(self.elements) < 2**32 * count // self.elements)


@lru_cache(maxsize=4)
def aperture_of(shape: tuple[int, int]) -> Aperture:
    return Aperture(*shape)
