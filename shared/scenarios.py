"""Generated maps. Each scenario draws a cascaded channel h, and its map co-phases it: -angle(h)."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from shared.arrays import Complexes, Floats, States
from shared.errors import InputError
from shared.surface import Surface

HALF_WAVELENGTH = 0.5
MAX_AZIMUTH_RAD = np.radians(60)
MAX_ELEVATION_RAD = np.radians(45)
DIFFUSE_AMPLITUDE = 0.1  # -20 dB

# (count, surface, element spacing in wavelengths, generator) -> channels [N, H, W]
Scenario = Callable[[int, Surface, float, Generator], Complexes]


def _gaussian(rng: Generator, *shape: int) -> Complexes:
    """Circular Gaussian values of unit power."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * 0.5**0.5


def _phasors(rng: Generator, *shape: int) -> Complexes:
    return np.exp(2j * np.pi * rng.random(shape))


def _directions(rng: Generator, *shape: int) -> tuple[Floats, Floats]:
    """Direction cosines along the rows' axis and the columns' axis."""
    azimuth = rng.uniform(-MAX_AZIMUTH_RAD, MAX_AZIMUTH_RAD, shape)
    elevation = rng.uniform(-MAX_ELEVATION_RAD, MAX_ELEVATION_RAD, shape)
    return np.sin(elevation), np.sin(azimuth) * np.cos(elevation)


def _waves(gains: Complexes, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """Plane waves from random directions, summed: gains [N, paths] -> [N, H, W]."""
    down, across = (
        np.exp(2j * np.pi * spacing * cosine[..., None] * np.arange(side))
        for cosine, side in zip(_directions(rng, *gains.shape), surface.shape, strict=True)
    )
    field: Complexes = (gains[..., None] * down).transpose(0, 2, 1) @ across
    return field


def _incoming(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    return _waves(_phasors(rng, count, 1), surface, spacing, rng)


def _rician_gains(count: int, scattered: int, k_db: tuple[float, float], rng: Generator) -> Complexes:
    """One line-of-sight path and `scattered` Gaussian ones, of unit power in all: [N, 1 + scattered]."""
    k_factor = 10 ** (rng.uniform(*k_db, (count, 1)) / 10)
    direct = np.sqrt(k_factor) * _phasors(rng, count, 1)
    gains: Complexes = np.hstack([direct, _gaussian(rng, count, scattered) / scattered**0.5])
    return gains / np.sqrt(1 + k_factor)


def uniform(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """Independent uniform phases: the papers' workload."""
    return _phasors(rng, count, *surface.shape)


def los(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """One incoming and one outgoing plane wave."""
    return _incoming(count, surface, spacing, rng) * _incoming(count, surface, spacing, rng)


def multipath(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """One incoming wave; a line of sight (K from -5 to 5 dB), three Gaussian paths, a diffuse floor."""
    outgoing = _waves(_rician_gains(count, 3, (-5, 5), rng), surface, spacing, rng)
    diffuse = DIFFUSE_AMPLITUDE * _gaussian(rng, count, *surface.shape)
    return _incoming(count, surface, spacing, rng) * (outgoing + diffuse)


SCENARIOS: dict[str, Scenario] = {each.__name__: each for each in (uniform, los, multipath)}


def generate(
    scenario: str, count: int, surface: Surface, rng: Generator, spacing: float = HALF_WAVELENGTH
) -> States:
    """`count` maps [N, H, W] of a scenario, with elements `spacing` wavelengths apart."""
    if scenario not in SCENARIOS:
        raise InputError(f"unknown scenario {scenario!r}: use {', '.join(SCENARIOS)}")
    if not 0 < spacing <= 10:
        raise InputError(f"element spacing must be above 0 and at most 10 wavelengths, not {spacing:g}")
    return surface.nearest_states(-np.angle(SCENARIOS[scenario](count, surface, spacing, rng)))
