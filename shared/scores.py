"""How well applied maps match the requested ones. docs/definitions.md defines each score."""

import math
from enum import StrEnum
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.arrays import Floats, States
from shared.surface import Surface

# Scores in dB stop at +-100, so that a perfect or a useless map is still a number in JSON.
SMALLEST_RATIO = 1e-10


class Objective(StrEnum):
    """The score that a codec optimises."""

    GAIN = "gain"
    NMSE = "nmse"


class CommonPhase(StrEnum):
    """Whether a phase that is added to all elements alike is an error. It is where there is also a direct path."""

    COUNTS = "counts"
    FREE = "free"


def gains(requested: States, applied: States, surface: Surface, common_phase: str = CommonPhase.COUNTS) -> Floats:
    """Each map's power gain relative to the requested map: [N, H, W] twice -> [N] in [0, 1]."""
    agreements = _agreements(surface, common_phase)
    applied_sum = agreements.take(requested * np.uint16(surface.levels) + applied).sum(axis=(1, 2))
    if common_phase == CommonPhase.FREE:
        applied_sum = np.abs(applied_sum)
    ratio: Floats = applied_sum / agreements.diagonal().real.take(requested).sum(axis=(1, 2))
    return np.minimum(np.maximum(ratio, 0), 1) ** 2


@lru_cache(maxsize=16)
def _agreements(surface: Surface, common_phase: str) -> NDArray[Any]:
    """[levels, levels]: a conj(r), or its real part, for a requested response r and an applied one a."""
    products = np.outer(surface.responses.conj(), surface.responses)
    return products if common_phase == CommonPhase.FREE else products.real.copy()


def error_ratios(requested: States, applied: States) -> Floats:
    """Each map's squared error over its energy: [N, H, W] twice -> [N], NaN for an all-zero map."""
    wanted = requested.astype(np.float32)
    energy = np.square(wanted).sum(axis=(1, 2), dtype=float)
    error: Floats = np.square(applied - wanted).sum(axis=(1, 2), dtype=float)
    return error / np.where(energy > 0, energy, np.nan)


def decibels(ratio: float) -> float:
    return 10 * math.log10(max(ratio, SMALLEST_RATIO))


def loss_share(loss_db: float) -> float:
    """The share of the power that is lost."""
    return 1 - math.pow(10, -loss_db / 10)


def gain_loss_db(map_gains: Floats) -> float:
    """The gain loss of a set of maps, from their `gains` [N]."""
    return abs(decibels(float(map_gains.mean())))


def nmse_db(ratios: Floats) -> float | None:
    """The NMSE of a set of maps from their `error_ratios` [N]; all-zero maps have none."""
    defined = ratios[~np.isnan(ratios)]
    return decibels(float(defined.mean())) if defined.size else None


def beam_pattern_db(states: States, surface: Surface, points: int = 256) -> Floats:
    """The far-field power of one map [H, W] under uniform, normal illumination.

    Returns at least [points, points] values over both direction cosines from -1 to 1, for
    half-wavelength spacing; an axis with one element gets one value. 0 dB is all elements in phase.
    """
    size = [max(points, 2 * side) if side > 1 else 1 for side in surface.shape]
    field = np.fft.fft2(surface.responses[states], size) / surface.elements
    result: Floats = 10 * np.log10(np.maximum(np.abs(np.fft.fftshift(field)) ** 2, SMALLEST_RATIO))
    return result
