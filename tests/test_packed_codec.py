import numpy as np
import pytest
from helpers import pipeline

from psi_codecs.packed.layout import Codebook, Design, best_mix
from shared import scores
from shared.link.channel import LinkModel, random_draw
from shared.link.frames import Frame, StreamSettings
from shared.serving.rpc.frame_messages import frame_message, read_frame
from shared.surface import Surface


def test_neighbouring_levels_differ_by_one_step_of_one_digit():
    codebook = Codebook(Design((4, 4, 4)), 2, "gain")
    groups = np.indices((4, 4, 4)).reshape(3, -1).T
    in_line = groups[np.argsort(codebook.cells(groups))]
    assert (np.abs(np.diff(in_line, axis=0)).sum(axis=1) == 1).all()


@pytest.mark.parametrize(("link", "limit_db"), [({"channel": "awgn", "snr_db": 20}, -15), ({}, -11)])
def test_it_beats_the_papers_network_on_their_workload(simulator, maps, link, limit_db):
    states = maps("uniform", 3000, (4, 4), 8)
    packed_db, network_db = (
        simulator.send(states, bits=8, codec=codec, rate=0.5, objective="nmse", seed=0, **link).nmse_db
        for codec in ("packed", "prompt")
    )
    assert packed_db < min(limit_db, network_db - 1)


@pytest.mark.parametrize("bits", [1, 3, 8])
def test_a_clean_long_frame_is_exact(simulator, maps, bits):
    states = maps("uniform", 5, (7, 9), bits)
    assert (simulator.send(states, bits=bits, codec="packed", rate=4, snr_db=60, channel="awgn").states == states).all()


def test_more_symbols_lose_less(simulator, maps):
    states = maps("uniform", 30)
    losses = [
        simulator.send(states, bits=4, codec="packed", rate=r, seed=0).gain_loss_db for r in (0.1, 0.3, 0.7, 1.3, 2, 5)
    ]
    assert losses == sorted(losses, reverse=True)


@pytest.mark.parametrize("fill", [0, 15, None])
@pytest.mark.parametrize("symbols", [300, 1024, 3001])
def test_no_map_takes_more_than_unit_power(simulator, maps, fill, symbols):
    states = maps("uniform", 4, (32, 32)) if fill is None else np.full((1, 32, 32), fill, np.uint8)
    (candidate,) = pipeline(simulator, states, 4, codec="packed", symbols=symbols).read(0, len(states))
    assert (candidate.batch.latents(np.arange(len(states)), symbols) ** 2).mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("link", [LinkModel(), LinkModel(5, "rician"), LinkModel(10, receiver="blind")])
def test_forecasts_match_what_arrives(simulator, maps, link):
    states, options = maps("uniform", 60, bits=2), {"codec": "packed", "symbols": 330, **vars(link)}
    (candidate,) = pipeline(simulator, states, 2, **options).read(0, 60)
    arrived = simulator.send(states, bits=2, seed=0, **options).gains.mean()
    assert candidate.expected_gains(np.arange(1), [330]).item() == pytest.approx(arrived, abs=0.03)


def test_the_layout_follows_the_senders_snr_whatever_the_receiver_measures(simulator, maps):
    """With 1.5 dB more noise, on the other side of a step in the table of designs."""
    states, surface = maps("uniform", 40), Surface(16, 16, 4)
    (codec,), believed = simulator.codecs.find("packed", surface), StreamSettings(surface, 200, LinkModel(16.5))
    assert best_mix(believed, codec.encoder.table) != best_mix(
        StreamSettings(surface, 200, LinkModel(15)), codec.encoder.table
    )
    draw, applied = random_draw([LinkModel(15)], 200, np.random.default_rng(0), 40), []
    for received, reliability in zip(draw.receive(codec.encode(states, believed)), draw.reliability, strict=True):
        frame = read_frame(frame_message(Frame(codec.id, believed.for_irs(), received, reliability), 1, 1))
        applied.append(codec.decode_frame(frame).states)
    assert scores.gain_loss_db(scores.gains(states, np.array(applied), surface)) < 2.7
