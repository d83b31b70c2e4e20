import numpy as np
import pytest

from bs_encoder.plan import make_plan
from psi_codecs.packed.layout import Codebook, Design
from shared.link.channel import LinkModel
from shared.options import SendOptions
from shared.surface import Surface


def test_neighbouring_levels_differ_by_one_step_of_one_digit():
    codebook = Codebook(Design((4, 4, 4)), 2, "gain")
    groups = np.indices((4, 4, 4)).reshape(3, -1).T
    in_line = groups[np.argsort(codebook.cells(groups))]
    assert (np.abs(np.diff(in_line, axis=0)).sum(axis=1) == 1).all()


@pytest.mark.parametrize(("link", "limit_db"), [({"channel": "awgn", "snr_db": 20}, -15), ({}, -11)])
def test_it_beats_the_papers_network_on_their_workload(simulator, maps, link, limit_db):
    states = maps("uniform", 3000, (4, 4), 8)
    assert simulator.send(states, bits=8, codec="packed", rate=0.5, objective="nmse", seed=0, **link).nmse_db < limit_db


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
    (offer,) = simulator.station.offers(
        states, make_plan(simulator.station.catalog, Surface(32, 32, 4), SendOptions(codec="packed", symbols=symbols))
    )
    assert (offer.batch.latents(np.arange(len(states)), symbols) ** 2).mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("link", [LinkModel(), LinkModel(5, "rician"), LinkModel(10, receiver="blind")])
def test_forecasts_match_what_arrives(simulator, maps, link):
    states, surface = maps("uniform", 60, bits=2), Surface(16, 16, 2)
    options = SendOptions(codec="packed", symbols=330, **vars(link), seed=0)
    (offer,) = simulator.station.offers(states, make_plan(simulator.station.catalog, surface, options))
    arrived = simulator.deliver(states, surface, options).gains.mean()
    assert offer.expected_gains(np.arange(1), [330]).item() == pytest.approx(arrived, abs=0.03)
