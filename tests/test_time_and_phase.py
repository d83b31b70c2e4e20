"""The virtual clock, and the score in which a common phase is free."""

import time

import numpy as np
import pytest
from helpers import walk

from psilink import InputError, Simulator, compress, decompress
from shared import scores
from shared.surface import Surface

SURFACE = Surface(16, 16, 4)
EXACT = {"bits": 4, "channel": "digital", "lossless": True, "seed": 0}


@pytest.mark.parametrize(("delay_ms", "lag"), [(0, 0), (1, 1), (20, 2), (1000, 100)])
def test_each_map_is_scored_against_what_the_surface_holds_at_its_moment(monkeypatch, delay_ms, lag):
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail("it waited") if seconds else None)
    states = np.random.default_rng(0).integers(16, size=(300, 2, 2), dtype=np.uint8)  # more than one batch
    held = Simulator().send(states, period_ms=10, delay_ms=delay_ms, **EXACT).states
    assert (held[lag:] == states[: len(states) - lag]).all()
    assert not held[:lag].any()


@pytest.mark.parametrize("feedback", ["states", "ack", "none"])
def test_on_the_clock_a_dropped_frame_leaves_the_map_before(client, feedback):
    states = walk(count=40)
    delivery = client.send(states, period_ms=10, drop=0.5, feedback=feedback, **EXACT)
    dropped = np.array([receipt.outcome == "dropped" for receipt in delivery.receipts])
    assert 10 < dropped.sum() < 30
    assert (delivery.states[~dropped] == states[~dropped]).all()
    assert (delivery.states[1:][dropped[1:]] == delivery.states[:-1][dropped[1:]]).all()


@pytest.mark.parametrize("feedback", ["states", "none"])
@pytest.mark.parametrize("fault", [{"delay_ms": 20}, {"drop": 0.3}])
def test_tracking_bridges_delay_and_drops_that_ruin_single_maps(feedback, fault):
    options = {"bits": 4, "seed": 0, "period_ms": 10, "feedback": feedback, **fault}
    plain, tracked = (Simulator().send(walk(count=150), track=track, **options) for track in (False, True))
    assert plain.gain_loss_db > 1.7
    assert tracked.gain_loss_db < min(plain.gain_loss_db - 0.4, 2)


@pytest.mark.parametrize("options", [{"period_ms": 0}, {"period_ms": 0.1, "delay_ms": 500}, {"common_phase": "any"}])
def test_bad_options_are_refused(simulator, options):
    with pytest.raises(InputError, match=r"period|common phase"):
        simulator.send(walk(count=1), bits=4, **options)


def test_the_free_score_is_the_squared_size_of_the_mean_phasor_of_the_error(maps):
    requested, applied = maps(count=6).reshape(2, 3, 16, 16)
    expected = np.abs(np.exp(1j * (applied.astype(int) - requested) * np.pi / 8).mean(axis=(1, 2))) ** 2
    assert scores.gains(requested, applied, SURFACE, "free") == pytest.approx(expected)
    assert scores.gains(requested, (requested + 5) % 16, SURFACE, "free") == pytest.approx(1)


@pytest.mark.parametrize(
    "options", [{"codec": x} for x in ("beam", "packed")] + [{"codec": "prompt", "symbols": 52}, {"channel": "digital"}]
)
def test_every_codec_is_scored_with_a_free_common_phase_when_asked(client, maps, options):
    delivery = client.send(maps(count=6), bits=4, common_phase="free", seed=0, **options)
    assert delivery.gains == pytest.approx(scores.gains(delivery.requested, delivery.states, SURFACE, "free"))


def test_chained_packets_need_not_follow_a_free_common_phase():
    states = walk(count=30, speed_mps=0, phase_jumps=True)
    counted, free = (compress(states, bits=4, track=True, common_phase=x) for x in ("counts", "free"))
    assert scores.gains(states, decompress(free), SURFACE, "free").min() > 10**-0.1
    assert (decompress(free)[-1] == decompress(free)[-5]).all()
    assert not (decompress(counted)[-5:] == decompress(counted)[-1]).all()


def test_evaluate_lets_a_digital_baseline_leave_the_common_phase_out(psilink):
    words = "evaluate --scenario los --count 40 --frames 40 --codec codebook,beam --symbols 12 --workers 1 --json"
    counted, free = (psilink(words, "--common-phase", x).json["points"] for x in ("counts", "free"))
    assert "less its common phase" in free[0]["setting"]
    assert {point["common_phase"] for point in free} == {"free"}
    assert all(
        a["scores"]["gain_loss_db"]["value"] < b["scores"]["gain_loss_db"]["value"]
        for a, b in zip(free, counted, strict=True)
    )
