"""Protected channels and the leak into them."""

import numpy as np
import pytest
from helpers import http_call

from psilink import Board, InputError, evaluate
from shared.maps.scenarios import gaussian
from shared.surface import Surface

SURFACE = Surface(12, 12, 4)


def leak_db(states, victims):
    sums = (victims * np.exp(2j * np.pi * states / 16)[:, None]).sum(axis=(2, 3))
    return 10 * np.log10(np.mean(np.abs(sums) ** 2 / np.abs(victims).sum(axis=(2, 3)) ** 2))


@pytest.fixture(scope="module")
def nulled():
    """Beams [N, H, W], each with a null on its first sidelobe, and the channels [N, 1, H, W] of those directions."""
    rows, cols = np.indices(SURFACE.shape)
    down, across = np.random.default_rng(0).uniform(-2, 2, (2, 8, 1, 1))
    phasors = np.exp(1j * (down * rows + across * cols))
    spared = phasors * np.exp(1j * np.pi / 4 * cols)
    for _ in range(50):
        phasors = np.exp(1j * np.angle(phasors - spared * (phasors / spared).mean(axis=(1, 2), keepdims=True)))
    return SURFACE.nearest_states(np.angle(phasors)), 1e-5 * spared.conj()[:, None]


def test_a_null_is_lost_by_default_and_kept_on_request(simulator, nulled):
    states, victims = nulled
    plain, kept = (simulator.send(states, bits=4, protect=victims, max_leak_db=x, seed=0) for x in (None, -28))
    assert plain.leak_db == pytest.approx(leak_db(plain.states, victims), abs=0.01)
    assert leak_db(kept.states, victims) < -28 < plain.leak_db - 8
    assert not kept.target_missed.any()
    assert len(repr(kept)) < 100


def test_every_interface_gives_the_same(simulator, client, ports, psilink, nulled):
    states, victims = nulled
    options = {"bits": 4, "max_leak_db": -28, "seed": 0}
    expected = simulator.send(states, protect=victims, **options)
    assert (client.send(states, protect=victims, **options).states == expected.states).all()
    body = {"maps": states.tolist(), "protect": np.stack([victims.real, victims.imag], -1).tolist(), **options}
    np.save("maps.npy", states)
    np.save("victims.npy", victims)
    printed = psilink("simulate maps.npy --bits 4 --protect victims.npy --max-leak -28 --json").json
    for summary in (http_call(ports.bs_http, "/v1/send", body)[1], printed):
        assert summary["leak_db"] == pytest.approx(expected.leak_db)
    for protect in ([[["a", "b"]]], [1, 2, 3], []):
        assert http_call(ports.bs_http, "/v1/send", body | {"protect": protect})[0] == 400


def test_each_map_keeps_its_own_channels_across_requests(client, maps):
    states, victims = maps(count=40), gaussian(np.random.default_rng(0), 40, 64, 16, 16)
    delivery = client.send(states, bits=4, symbols=20, protect=victims)
    assert delivery.leak_db == pytest.approx(leak_db(delivery.states, victims), abs=0.01)


def test_a_null_that_the_map_does_not_have_is_marked(simulator, nulled):
    states = nulled[0][:1]
    delivery = simulator.send(states, bits=4, protect=SURFACE.reflections(states).conj(), max_leak_db=-30, seed=0)
    assert (delivery.target_missed.all(), delivery.symbols[0] < 100) == (True, True)


def test_the_errors_sidelobes_are_its_mean_level_over_all_directions(simulator, nulled):
    delivery = simulator.send(nulled[0], bits=4, codec="packed", rate=1, seed=0)
    wanted, made = SURFACE.reflections(nulled[0]), SURFACE.reflections(delivery.states)
    error = made - wanted * (made / wanted).mean(axis=(1, 2), keepdims=True)
    level = np.mean(np.abs(np.fft.fft2(error) / SURFACE.elements) ** 2)
    assert delivery.summary()["error_sidelobes_db"] == pytest.approx(10 * np.log10(level), abs=0.01)


def test_evaluate_scores_the_leak(nulled):
    states, victims = nulled
    result = evaluate(states, "beam", bits=4, symbols=20, protect=victims, frames=1)
    assert result.table[0]["leak_db"] == pytest.approx(leak_db(result.states[0], victims), abs=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_leak_db": -30}, "needs the channels"),
        ({"max_leak_db": 30}, "below 0"),
        ({"max_leak_db": -30, "symbols": 20}, "loss target"),
        ({"max_leak_db": -30, "track": True}, "loss target"),
        ({"protect": np.ones((2, 12, 12))}, "must be complex"),
        ({"protect": np.ones((3, 2, 12, 12), complex)}, "must be complex"),
        ({"protect": np.zeros((2, 12, 12), complex)}, "all zeros"),
        ({"channel": "digital", "snr_db": 5}, "takes no SNR"),
    ],
)
def test_what_cannot_be_done_is_refused(simulator, nulled, options, cause):
    with pytest.raises(InputError, match=cause):
        simulator.send(nulled[0], bits=4, **options)


@pytest.mark.parametrize("keys", [{"control": "column"}, {"amplitudes": [1, 0.7, 0.5, 0.9]}])
def test_on_a_board_the_leak_is_that_of_its_real_states(simulator, keys):
    board = Board.of({"version": 1, "shape": [6, 12], "phases_deg": [0, 55, 130, 250], **keys})
    rng = np.random.default_rng(0)
    states, victim = np.repeat(rng.integers(4, size=(1, 1, 12), dtype=np.uint8), 6, axis=1), gaussian(rng, 1, 6, 12)
    reflected = board.reflections(states)
    victim -= reflected.conj() * (victim * reflected).sum() / np.square(np.abs(reflected)).sum()
    delivery = simulator.send(states, board=board, protect=victim, max_leak_db=-50, seed=0)
    assert (delivery.leak_db < -50, delivery.target_missed.any()) == (True, False)


def test_with_no_feedback_a_null_is_kept_by_a_wider_margin(simulator, nulled):
    states, victims = nulled
    heard, unheard = (
        simulator.send(states, bits=4, protect=victims, max_leak_db=-28, feedback=feedback, seed=0)
        for feedback in ("states", "none")
    )
    assert unheard.leak_db < -28
    assert unheard.symbols.mean() > heard.symbols.mean()
