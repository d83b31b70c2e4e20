"""Generated routes obey the physics that their options name."""

import numpy as np
import pytest

from shared.maps.routes import ROUTES, Motion, route
from shared.surface import Surface

SURFACE = Surface(16, 16, 8)
EXACT = {"estimation_error_db": -200}


def steps(name="street", count=60, seed=3, **motion):
    """The correlation of each map with the one before."""
    phasors = SURFACE.responses[route(name, count, SURFACE, Motion(**motion), np.random.default_rng(seed))]
    return (phasors[1:] * phasors[:-1].conj()).mean(axis=(1, 2))


@pytest.mark.parametrize("name", ROUTES)
def test_a_user_who_stands_still_has_one_map(name):
    assert np.abs(steps(name, speed_mps=0, **EXACT) - 1).max() < 1e-9


def test_the_phase_turns_by_the_doppler_shift():
    """Over a whole round, a user goes straight towards the surface at some point."""
    motion = {"speed_mps": 1, "carrier_ghz": 3, "period_ms": 5, "path_life_s": 1e-6}
    fastest_rad = np.abs(np.angle(steps("close", 4000, **motion, **EXACT))).max()
    assert fastest_rad == pytest.approx(2 * np.pi * 0.005 / 0.1, rel=0.35)


@pytest.mark.parametrize("change", [{"speed_mps": 0.2}, {"carrier_ghz": 56}, {"period_ms": 20}])
def test_twice_the_speed_carrier_or_period_turns_the_phase_twice_as_fast(change):
    slow, fast = (np.abs(np.angle(steps(count=300, **{"speed_mps": 0.1} | EXACT | x))).mean() for x in ({}, change))
    assert fast / slow == pytest.approx(2, rel=0.25)


def test_the_estimation_error_has_the_power_asked_for():
    """Half of it is in phase, and two maps each have their own."""
    agreement = steps("close", speed_mps=0, estimation_error_db=-20).real.mean()
    assert 1 - agreement == pytest.approx(0.005, rel=0.3)


def test_phase_jumps_turn_whole_maps():
    jumping = steps(speed_mps=0, phase_jumps=True, **EXACT)
    assert np.abs(jumping).min() > 0.999
    assert np.abs(jumping.mean()) < 0.4


def test_paths_come_and_go():
    lasting, passing = (np.abs(steps("scattering", 300, speed_mps=1e-3, path_life_s=x, **EXACT)) for x in (1e8, 0.3))
    assert passing.min() < 0.97 < lasting.min()


def test_each_further_user_has_a_beam():
    def peak(users):
        (states,) = route("close", 1, SURFACE, Motion(users=users), np.random.default_rng(1))
        return np.abs(np.fft.fft2(SURFACE.responses[states], (64, 64))).max()

    assert peak(4) < 0.85 * peak(1)


def test_generate_writes_a_route(psilink):
    assert psilink("generate room --count 300 --speed 1 --carrier 5.8 --users 2 --out room.npy").returncode == 0
    assert (
        np.load("room.npy") == route("room", 300, Surface(16, 16, 4), Motion(1, 5.8, users=2), np.random.default_rng(0))
    ).all()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("multipath --speed 2", "nobody moves"),
        ("street --speed -1", "speed"),
        ("street --carrier nan", "carrier"),
        ("lane", "street"),
    ],
)
def test_generate_refuses_what_makes_no_route(psilink, words, cause):
    assert cause in psilink("generate", words, "--out x.npy").error
