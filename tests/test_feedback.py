"""What the base station may act on, unsure frames, and what a choice costs."""

import math

import numpy as np
import pytest
import scipy.special
from helpers import WatchedIrs, http_call

from psilink import Client, NotApplied
from psilink.testbed import free_ports, running_nodes
from shared import scores
from shared.link.channel import LinkModel, capacity_bits
from shared.link.rate import choice_symbols
from shared.surface import Surface

HARSH = {"fading": "block", "snr_db": 12}


def drowning(irs, *numbers):
    """Replaces the symbols of these frames with noise that claims to be reliable."""
    put = irs.put

    def put_noise(frame, *place):
        noise = np.random.default_rng(0).standard_normal(len(frame.received), np.float32)
        put(frame._replace(received=noise) if len(irs.frames) + 1 in numbers else frame, *place)

    irs.put, irs.round_trip_s = put_noise, 0
    return irs


@pytest.mark.parametrize(("feedback", "same"), [("states", False), ("ack", True), ("none", True)])
def test_the_states_that_return_for_scoring_change_no_frame(maps, feedback, same):
    honest = WatchedIrs()
    blanked = WatchedIrs(lambda _, answer: answer._replace(states=None if answer.states is None else 0 * answer.states))
    for irs in (honest, blanked):
        irs.round_trip_s = 0
        irs.send(maps(count=12), feedback=feedback, **HARSH)
    assert ([x.received.tolist() for x in honest.frames] == [x.received.tolist() for x in blanked.frames]) == same


@pytest.mark.parametrize("feedback", ["states", "ack"])
def test_an_unsure_frame_never_reaches_the_surface_and_goes_again(maps, feedback):
    irs = drowning(WatchedIrs(), 2)
    delivery = irs.send(maps(count=3), feedback=feedback, max_loss_db=0.5)
    assert [(receipt.frames, receipt.outcome) for receipt in delivery.receipts] == [(n, "applied") for n in (1, 2, 1)]
    assert np.array_equal(irs.writes, delivery.states)


def test_with_no_feedback_an_unsure_map_is_scored_against_what_the_surface_holds(maps):
    irs = drowning(WatchedIrs(), 2)
    delivery = irs.send(maps(count=3), feedback="none", max_loss_db=0.5)
    assert [receipt.outcome for receipt in delivery.receipts] == ["applied", "unsure", "applied"]
    assert (len(irs.frames), len(irs.writes), delivery.summary()["unsure_maps"]) == (3, 2, 1)
    assert (delivery.states[1] == delivery.states[0]).all()
    assert (delivery.failure, delivery.target_missed.any()) == (None, False)


def test_a_set_length_is_applied_as_decoded(maps):
    irs = drowning(WatchedIrs(), 1)
    assert irs.send(maps(count=1), codec="beam", symbols=52).gain_loss_db > 6
    assert len(irs.writes) == 1


def test_with_no_feedback_a_dropped_frame_is_not_sent_again(client, simulator, maps):
    options = {"bits": 4, "symbols": 30, "seed": 2, "drop": 0.3, "feedback": "none"}
    for sender in (client, simulator):
        sender.send(np.zeros((16, 16), np.uint8), bits=4, channel="digital", lossless=True)
    sent, simulated = (sender.send(maps(count=300), **options) for sender in (client, simulator))
    assert (sent.symbols == 30).all()
    assert sent.summary()["dropped_maps"] == pytest.approx(90, abs=25)
    assert (sent.states == simulated.states).all()
    assert all(
        (sent.states[n] == sent.states[n - 1]).all() for n in range(1, 300) if sent.receipts[n].outcome == "dropped"
    )


@pytest.mark.parametrize("scenario", ["los", "multipath"])
def test_hardly_any_write_to_the_driver_is_a_wreck(maps, scenario):
    states, irs = maps(scenario, 700), WatchedIrs()
    irs.round_trip_s = 0
    irs.send(states)
    best_gains = [scores.gains(states, write[None], Surface(16, 16, 4)).max() for write in irs.writes]
    assert np.mean(np.array(best_gains) < 10**-0.6) <= 0.003


@pytest.mark.parametrize(("feedback", "most_symbols"), [("states", 50), ("ack", 52), ("none", 62)])
def test_each_kind_of_feedback_keeps_the_default_target(psilink, maps, feedback, most_symbols):
    np.save("maps.npy", states := maps(count=400))
    outcome = psilink("simulate maps.npy --bits 4 --json --out got.npy --feedback", feedback)
    assert (outcome.returncode, outcome.json["gain_loss_db"] < 1, outcome.json["symbols"] <= most_symbols) == (
        0,
        True,
        True,
    )
    assert np.mean(scores.gains(states, np.load("got.npy"), Surface(16, 16, 4)) < 10**-0.3) <= 0.01


@pytest.mark.parametrize("snr_db", [-10, 5, 15])
def test_a_choice_costs_its_bits_at_the_links_capacity(snr_db):
    noise = 10 ** (-snr_db / 10)
    rayleigh_bits = math.exp(noise) * scipy.special.exp1(noise) / math.log(4)
    assert capacity_bits(LinkModel(snr_db)) == pytest.approx(rayleigh_bits, rel=0.002)
    assert capacity_bits(LinkModel(snr_db, "awgn")) == pytest.approx(math.log2(1 + 1 / noise) / 2)
    costs = [choice_symbols(options, LinkModel(snr_db)) for options in (1, 2, 64)]
    assert costs == [0, max(math.ceil(1 / rayleigh_bits), 2), math.ceil(6 / rayleigh_bits)]


def test_every_interface_says_that_a_failed_request_moved_the_surface():
    ports, eye = free_ports(4), np.eye(4, dtype=np.uint8)
    drivers = {"irs": f"{__file__.replace('test_feedback', 'drivers')}:FailsEveryOtherWrite"}
    with running_nodes(ports, drivers=drivers) as (bs, _), Client(bs.target) as client:
        for maps in ([eye, eye], [eye]):
            with pytest.raises(NotApplied, match="moved") as error:
                client.send(maps, symbols=20)
            assert error.value.surface_moved
            client.send(eye, symbols=20)
        status, body = http_call(ports[1], "/v1/send", {"maps": eye.tolist(), "symbols": 20})
        assert (status, body["outcome"], body["surface_moved"]) == (503, "surface_fault", True)
