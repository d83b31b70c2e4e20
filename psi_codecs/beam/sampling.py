"""The order in which the beam codec samples a surface. Released bundles depend on it; a test pins it."""

from functools import lru_cache

import numpy as np

from psi_codecs.beam.aperture import aperture_of
from psi_codecs.scatter import scattered_order
from shared.arrays import Complexes, Floats, Integers

MAX_SAMPLES = 128  # distinct I/Q samples in a frame; a longer frame repeats them
OPENING_SAMPLES = 6  # the shortest useful frame; its elements are chosen together
OPENING_REACH = 1.3  # in rms radii: a smaller aperture has fewer beams to confuse
OPENING_TRIALS = 256  # fewer on a surface over 16x16, where each costs more
CANDIDATES = 256
SHORTLIST, SHORTLISTED_SAMPLES = 32, 32
VARIANCE_WEIGHT = 0.15  # how much precision counts beside low sidelobes; more spreads the samples wider
RANKING_STEPS = 999_983  # costs are rounded so that all CPUs rank alike; a prime keeps simple ratios off the halves
GREEDY_SAMPLES = 64  # past these, a scattered order has sidelobes as low as a chosen one


@lru_cache(maxsize=256)
def sampling_order(rows: int, cols: int) -> Integers:
    """The elements [MAX_SAMPLES] of a frame. Every prefix has low sidelobes, so that its beams are distinct."""
    elements = rows * cols
    shuffled = scattered_order(elements)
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
        inner[scattered_order(len(inner), trial)[:OPENING_SAMPLES]]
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
        shortlist = np.argsort(np.rint(rough * (RANKING_STEPS / (rough.max() + 1e-9))), kind="stable")[:places]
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
    projected = inverse @ plane[:, offered]
    variance: Floats = np.trace(inverse) - (projected**2).sum(axis=0) / (
        1 + (projected * plane[:, offered]).sum(axis=0)
    )
    return variance


def _least(costs: Floats) -> int:
    """The first of the lowest costs. Symmetry makes ties common, and rounding errors must not decide them."""
    return int((costs <= costs.min() + 1e-6 * np.abs(costs).max() + 1e-9).argmax())
