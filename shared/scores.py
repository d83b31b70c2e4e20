"""How well applied maps match the requested ones. docs/definitions.md defines each score."""

import math
from enum import StrEnum

import numpy as np

from shared.arrays import Floats, Requested, States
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


def gains(requested: Requested, applied: States, surface: Surface, common_phase: str = CommonPhase.COUNTS) -> Floats:
    """Each map's power gain relative to the requested map: [N, H, W] twice -> [N] in [0, 1]."""
    total = surface.agreements(requested, applied).sum(axis=(1, 2))
    got = np.abs(total) if common_phase == CommonPhase.FREE else total.real
    best = surface.best_agreement(requested)
    # Where all of a board's states lie opposite the phases asked for, even the best sum is not above zero.
    ratio: Floats = np.where(got >= best, 1, np.maximum(got, 0) / np.maximum(best, SMALLEST_RATIO))
    return ratio**2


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
    half-wavelength spacing unless a board says otherwise; an axis with one element gets one value. 0 dB is all
    elements in phase.
    """
    positions = surface.board.positions if surface.board else [np.arange(side) / 2 for side in surface.shape]
    field = surface.reflections(states) / surface.elements
    for axis, places in enumerate(positions):
        size = max(points, 2 * len(places)) if len(places) > 1 else 1
        if np.allclose(np.diff(places), 0.5):
            field = np.fft.fftshift(np.fft.fft(field, size, axis), axis)
        else:
            waves = np.exp(-2j * np.pi * np.outer(np.linspace(-1, 1, points, endpoint=False), places))
            field = np.moveaxis(np.tensordot(waves, field, (1, axis)), 0, axis)
    result: Floats = 10 * np.log10(np.maximum(np.abs(field) ** 2, SMALLEST_RATIO))
    return result
