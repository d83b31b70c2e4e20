"""A surface as an aperture: its phase polynomials, and the order in which the beam codec samples it."""

import math
from functools import lru_cache

import numpy as np

from shared.arrays import Complexes, Floats, Integers

MAX_SAMPLES = 128  # distinct I/Q samples in a frame; a longer frame repeats them
# The powers of y and x in each term: a beam's three, then a bend's three quadratic and four cubic ones.
DEGREES = ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1), (3, 0), (0, 3), (2, 1), (1, 2))
BEND_TERMS = len(DEGREES) - 3
# The sharpest curvature, in radians per element squared, times the longer side: a focus at
# 0.8 of that side's length from a surface with half-wavelength spacing.
CURVATURE_LIMIT = 2.0

OPENING_SAMPLES = 6  # the shortest useful frame; its elements are chosen together
OPENING_REACH = 1.3  # in rms radii: a smaller aperture has fewer beams to confuse
OPENING_TRIALS = 256  # fewer on a surface over 16x16, where each costs more
CANDIDATES = 256
SHORTLIST, SHORTLISTED_SAMPLES = 32, 32
VARIANCE_WEIGHT = 0.15  # how much precision counts beside low sidelobes; more spreads the samples wider
GREEDY_SAMPLES = 64  # past these, a scattered order has sidelobes as low as a chosen one


def scatter(count: int, stream: int = 0) -> Integers:
    """`count` fixed pseudo-random 32-bit numbers (the MurmurHash3 finaliser), the same on any machine."""
    value = np.arange(1, count + 1, dtype=np.uint32) + np.uint32(stream << 20)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        value = (value ^ (value >> shift)) * np.uint32(factor)
    return value ^ (value >> 16)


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

    def slope_grid(self, oversampling: int) -> list[Floats]:
        """The slopes, along y and along x, of an oversampled DFT's bins."""
        sizes = [oversampling * side if side > 1 else 1 for side in self.shape]
        return [math.tau * np.fft.fftfreq(size) * scale for size, scale in zip(sizes, self.slope_scale, strict=True)]

    def scattered(self, count: int) -> Integers | slice:
        """An index of about `count` scattered elements, or of all if there are no more."""
        if self.elements <= count:
            return slice(None)
        return np.flatnonzero(scatter(self.elements) < 2**32 * count // self.elements)

    @property
    def order(self) -> Integers:
        """The elements [MAX_SAMPLES] that a frame samples. Released bundles depend on it; a test pins it."""
        return _sampling_order(*self.shape)


@lru_cache(maxsize=256)
def _sampling_order(rows: int, cols: int) -> Integers:
    """An order of the elements in which every prefix has low sidelobes, so that its beams are distinct."""
    elements = rows * cols
    shuffled = np.argsort(scatter(elements), kind="stable")
    slopes = [np.fft.fftfreq(2 * side if side > 1 else 1) for side in (rows, cols)]
    # Sidelobes count once they are a beamwidth from the main lobe, and fade in before that.
    concern = np.minimum(np.hypot(slopes[0][:, None] * rows, slopes[1] * cols), 1) ** 8

    def pattern(samples: Integers) -> Complexes:
        places = zip(np.divmod(samples, cols), slopes, strict=True)
        down, across = (np.exp(-2j * np.pi * np.outer(place, slope)) for place, slope in places)
        beams: Complexes = down.T @ across
        return beams

    def confusion(samples: Integers) -> float:
        """In proportion to the union bound on taking one beam for another, in Rayleigh fading."""
        return float((concern / (1 + len(samples) - np.abs(pattern(samples))) ** len(samples)).sum())

    plane = aperture_of((rows, cols)).basis[:3].astype(float)
    reach = np.abs(plane[1:, shuffled]).max(axis=0)
    inner = shuffled[reach < OPENING_REACH]
    openings = [
        inner[np.argsort(scatter(len(inner), trial), kind="stable")[:OPENING_SAMPLES]]
        for trial in range(16 + OPENING_TRIALS * 256 // max(elements, 256))
    ]
    chosen = openings[_least(np.array([confusion(opening) for opening in openings]))]
    total = pattern(chosen)
    while len(chosen) < min(GREEDY_SAMPLES, elements):
        offered = np.roll(shuffled[~np.isin(shuffled, chosen)], -CANDIDATES * len(chosen))[:CANDIDATES]
        imprecision = _fit_variance(plane, chosen, offered) ** (VARIANCE_WEIGHT * min(256 / elements, 1))
        # The sum of |sidelobe|^4 with each element added comes from two DFTs. It draws up a shortlist.
        power = _power(total)
        rise = 2 * np.fft.ifft2(concern * total * (power + 1)).real[:rows, :cols]
        rise = (rise + np.fft.ifft2(concern * total * total).real[::2, ::2]).ravel()[offered]
        rough = ((concern * (power**2 + 4 * power + 1)).mean() + 2 * rise) * imprecision
        places = min(SHORTLIST, SHORTLIST * 4096 // elements) if len(chosen) < SHORTLISTED_SAMPLES else 1
        shortlist = np.argsort(np.rint(rough * (999_983 / (rough.max() + 1e-9))), kind="stable")[:places]
        # The highest sidelobes are the ones that mislead, so the sum of |sidelobe|^10 decides.
        peaks = np.array([(concern * _power(total + pattern(offered[[each]])) ** 5).sum() for each in shortlist])
        chosen = np.append(chosen, offered[shortlist[_least(peaks**0.4 * imprecision[shortlist])]])
        total += pattern(chosen[-1:])
    return np.resize(np.append(chosen, shuffled[~np.isin(shuffled, chosen)][:MAX_SAMPLES]), MAX_SAMPLES)


def _power(values: Complexes) -> Floats:
    power: Floats = values.real**2 + values.imag**2
    return power


def _fit_variance(plane: Floats, chosen: Integers, offered: Integers) -> Floats:
    """The variance of a beam's fitted phase and slopes, with each of `offered` added (Sherman-Morrison)."""
    inverse = np.linalg.inv(plane[:, chosen] @ plane[:, chosen].T + 0.1 * np.eye(3))
    lever = inverse @ plane[:, offered]
    variance: Floats = np.trace(inverse) - (lever**2).sum(axis=0) / (1 + (lever * plane[:, offered]).sum(axis=0))
    return variance


def _least(costs: Floats) -> int:
    """The first of the lowest costs. Symmetry makes ties common, and rounding errors must not decide them."""
    return int((costs <= costs.min() + 1e-6 * np.abs(costs).max() + 1e-9).argmax())


@lru_cache(maxsize=4)
def aperture_of(shape: tuple[int, int]) -> Aperture:
    return Aperture(*shape)
