"""Generated maps. Each scenario draws a cascaded channel h, and its map co-phases it: -angle(h)."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from shared.arrays import Complexes, Floats, States
from shared.errors import InputError
from shared.maps.designs import designed_phases_rad
from shared.surface import Surface

HALF_WAVELENGTH = 0.5
MAX_AZIMUTH_RAD = np.radians(60)
MAX_ELEVATION_RAD = np.radians(45)
DIFFUSE_AMPLITUDE = 0.1  # -20 dB

# (count, surface, element spacing in wavelengths, generator) -> channels [N, H, W]
Scenario = Callable[[int, Surface, float, Generator], Complexes]


def gaussian(rng: Generator, *shape: int) -> Complexes:
    """Circular Gaussian values of unit power."""
    result: Complexes = rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * 0.5**0.5
    return result


def _phasors(rng: Generator, *shape: int) -> Complexes:
    result: Complexes = np.exp(2j * np.pi * rng.random(shape))
    return result


def random_directions(rng: Generator, *shape: int) -> tuple[Floats, Floats]:
    """Direction cosines along the rows' axis and the columns' axis."""
    azimuth = rng.uniform(-MAX_AZIMUTH_RAD, MAX_AZIMUTH_RAD, shape)
    elevation = rng.uniform(-MAX_ELEVATION_RAD, MAX_ELEVATION_RAD, shape)
    return np.sin(elevation), np.sin(azimuth) * np.cos(elevation)


def _factors(gains: Complexes, surface: Surface, spacing: float, rng: Generator) -> tuple[Complexes, Complexes]:
    """Plane waves from random directions, along each axis: gains [N, P] -> [N, P, H] and [N, P, W]."""
    down, across = (
        np.exp(2j * np.pi * spacing * cosine[..., None] * np.arange(side))
        for cosine, side in zip(random_directions(rng, *gains.shape), surface.shape, strict=True)
    )
    return gains[..., None] * down, across


def steering(gains: Complexes, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """Plane waves from random directions, apart: gains [N, P] -> [N, P, M]."""
    down, across = _factors(gains, surface, spacing, rng)
    return (down[..., None] * across[..., None, :]).reshape(*gains.shape, -1)


def _waves(gains: Complexes, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """Plane waves from random directions, summed: gains [N, P] -> [N, H, W]."""
    down, across = _factors(gains, surface, spacing, rng)
    return down.mT @ across


def _incoming(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    return _waves(_phasors(rng, count, 1), surface, spacing, rng)


def rician_gains(count: int, profile: Floats, k_db: tuple[float, float], rng: Generator) -> Complexes:
    """A line of sight and Gaussian paths with relative powers `profile` [P], of unit power: [N, 1 + P]."""
    k_factor = 10 ** (rng.uniform(*k_db, (count, 1)) / 10)
    direct = np.sqrt(k_factor) * _phasors(rng, count, 1)
    scattered = gaussian(rng, count, len(profile)) * np.sqrt(profile / profile.sum())
    gains: Complexes = np.hstack([direct, scattered])
    return gains / np.sqrt(1 + k_factor)


def uniform(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """Independent uniform phases: the papers' workload."""
    return _phasors(rng, count, *surface.shape)


def los(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """One incoming and one outgoing plane wave."""
    return _incoming(count, surface, spacing, rng) * _incoming(count, surface, spacing, rng)


def multipath(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """One incoming wave; a line of sight (K from -5 to 5 dB), three Gaussian paths, a diffuse floor."""
    outgoing = _waves(rician_gains(count, np.ones(3), (-5, 5), rng), surface, spacing, rng)
    diffuse = DIFFUSE_AMPLITUDE * gaussian(rng, count, *surface.shape)
    return _incoming(count, surface, spacing, rng) * (outgoing + diffuse)


def rich(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """One incoming wave; a dozen Gaussian paths of equal mean power, and no line of sight."""
    return _incoming(count, surface, spacing, rng) * _waves(gaussian(rng, count, 12), surface, spacing, rng)


def twohop(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """On each hop, a line of sight (K from 0 to 12 dB) and six Gaussian paths, each 2 dB below the last."""
    profile = 10 ** (-0.2 * np.arange(6))
    first, second = (_waves(rician_gains(count, profile, (0, 12), rng), surface, spacing, rng) for _ in range(2))
    return first * second


def multiuser(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """One incoming wave, split into beams of equal strength towards two to four users."""
    served = np.arange(4) < rng.integers(2, 5, (count, 1))
    outgoing = _waves(served * _phasors(rng, count, 4), surface, spacing, rng)
    return _incoming(count, surface, spacing, rng) * outgoing


def nearfield(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """One incoming wave, focused on a point 1 to 8 times the surface's longer side away (log-uniform)."""
    distance = spacing * max(surface.shape) * 8 ** rng.random((count, 1, 1))
    down, across = random_directions(rng, count, 1, 1)
    y, x = (spacing * (np.arange(side) - (side - 1) / 2) for side in surface.shape)
    y = y[:, None]
    path = np.sqrt(distance**2 - 2 * distance * (down * y + across * x) + y**2 + x**2)
    focus: Complexes = np.exp(-2j * np.pi * path)
    return _incoming(count, surface, spacing, rng) * focus


def designed(count: int, surface: Surface, spacing: float, rng: Generator) -> Complexes:
    """Hand-made maps: dark parts, tiles, vortices and the like. The channel is the one that each would co-phase."""
    return np.exp(-1j * np.array([designed_phases_rad(surface.shape, rng) for _ in range(count)]))


SCENARIOS: dict[str, Scenario] = {
    each.__name__: each for each in (uniform, los, multipath, rich, twohop, multiuser, nearfield, designed)
}


def find_scenario(name: str) -> Scenario:
    if name not in SCENARIOS:
        raise InputError(f"unknown scenario {name!r}: use {', '.join(SCENARIOS)}")
    return SCENARIOS[name]


def check_spacing(spacing: float) -> None:
    if not 0 < spacing <= 10:
        raise InputError(f"element spacing must be above 0 and at most 10 wavelengths, not {spacing:g}")


def cascaded_channels(
    scenario: str, count: int, surface: Surface, rng: Generator, spacing: float = HALF_WAVELENGTH
) -> Complexes:
    """`count` channels [N, H, W] of a scenario, with elements `spacing` wavelengths apart."""
    check_spacing(spacing)
    return find_scenario(scenario)(count, surface, spacing, rng)


def generate(scenario: str, count: int, surface: Surface, rng: Generator, spacing: float = HALF_WAVELENGTH) -> States:
    """`count` maps [N, H, W] of a scenario."""
    return surface.nearest_states(-np.angle(cascaded_channels(scenario, count, surface, rng, spacing)))
