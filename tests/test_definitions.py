"""Scores, rates, surfaces and scenarios against values worked out by hand."""

import math

import numpy as np
import pytest

from shared import scores
from shared.errors import InputError
from shared.link.rate import ladder, symbols_at_rate
from shared.maps.scenarios import SCENARIOS
from shared.surface import Surface

SURFACE = Surface(16, 16, 4)


def loss_db(requested, applied, surface=SURFACE):
    return scores.gain_loss_db(scores.gains(requested, applied, surface))


def test_a_common_phase_offset_counts_and_wraps(maps):
    states = maps()
    assert loss_db(states, states) == 0
    assert loss_db(states, (states + 2) % 16) == pytest.approx(3.0103, abs=1e-3)
    assert loss_db(states, (states + 14) % 16) == pytest.approx(3.0103, abs=1e-3)
    assert loss_db(states, (states + 8) % 16) == 100


def test_gain_is_averaged_over_maps_as_power(maps):
    states = maps(count=2)
    assert loss_db(states, np.stack([states[0], (states[1] + 8) % 16])) == pytest.approx(3.0103, abs=1e-3)


def test_a_constant_guess_has_an_nmse_of_minus_six_decibels(maps):
    states = maps("uniform", 200, bits=8)
    assert scores.nmse_db(scores.error_ratios(states, np.full_like(states, 128))) == pytest.approx(-6, abs=0.05)


def test_an_all_zero_map_has_no_nmse():
    requested = np.array([[[0, 0], [0, 0]], [[2, 0], [0, 0]]], np.uint8)
    ratios = scores.error_ratios(requested, requested // 2)
    assert scores.nmse_db(ratios[:1]) is None
    assert scores.nmse_db(ratios) == pytest.approx(-6.0206, abs=1e-3)


def test_a_phase_ramp_makes_one_beam_at_full_power():
    pattern_db = scores.beam_pattern_db(np.tile(4 * np.arange(16, dtype=np.uint8) % 16, (16, 1)), SURFACE)
    assert np.unravel_index(pattern_db.argmax(), pattern_db.shape) == (128, 192)
    assert pattern_db.max() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("rate", "symbols"), [(0.29, 29), (0.001, 1), (0.555, 55), (8, 800)])
def test_symbols_at_a_rate(rate, symbols):
    assert symbols_at_rate(rate, Surface(10, 10, 1)) == symbols


def test_the_ladder_rises_in_small_steps_to_its_top():
    rungs = np.array(ladder(2000))
    assert (rungs[0], rungs[-1]) == (2, 2000)
    assert (np.diff(rungs) > 0).all()
    assert (np.diff(rungs) <= np.maximum(2, 0.25 * rungs[:-1])).all()


def test_phases_in_any_range_round_to_the_nearest_state():
    phases = np.array([0, 0.7, 0.8, -math.pi / 2, math.tau - 0.1, 5 * math.pi])
    assert Surface(2, 3, 2).nearest_states(phases).tolist() == [0, 0, 1, 3, 0, 2]


@pytest.mark.parametrize("bad", [(1, 3, 1), (257, 256, 1), (-2, -2, 1), (4, 4, 0), (4, 4, 9)])
def test_surfaces_beyond_the_limits_are_refused(bad):
    with pytest.raises(InputError):
        Surface(*bad)


def test_scenarios_have_the_structure_that_they_claim(maps):
    def strongest_beam_db(scenario):
        return np.mean([scores.beam_pattern_db(each, SURFACE).max() for each in maps(scenario, 30)])

    peak_db = {scenario: strongest_beam_db(scenario) for scenario in SCENARIOS}
    assert peak_db["los"] > -0.1
    assert -3.5 < peak_db["multipath"] < -2
    assert peak_db["uniform"] < -14 < peak_db["rich"] < peak_db["multiuser"] < peak_db["twohop"]
    assert peak_db["nearfield"] < -2
