import numpy as np
import pytest
from designed_maps import DESIGNS, SHAPES, designed_map
from helpers import pipeline
from hypothesis import given, settings
from hypothesis import strategies as st

from bs_encoder.rate_control import RateControl
from shared.link.channel import LinkModel
from shared.link.rate import ladder


class Table:
    """A candidate with forecasts [maps, lengths 10, 20, ...] and true gains. It records what was asked of it."""

    def __init__(self, forecasts, truth=None):
        self.forecasts, self.truth = np.array(forecasts), np.array(forecasts if truth is None else truth)
        self.batch, self.asked, self.checked = self, set(), []

    def gain_limits(self, indices, lengths):
        return self.forecasts[indices][:, np.array(lengths) // 10 - 1] + 0.01

    def expected_gains(self, indices, lengths):
        self.asked.update(lengths)
        return self.forecasts[indices][:, np.array(lengths) // 10 - 1]

    def checked_gains(self, indices, length, target_gain, doubted):
        self.checked.append((length, doubted.all()))
        return self.truth[indices, length // 10 - 1]


def test_only_lengths_that_could_be_chosen_are_forecast():
    table = Table([np.linspace(0, 1, 21)] * 8)
    assert RateControl([table], np.arange(8), range(10, 220, 10), 3.2).choose().length.tolist() == [110] * 8
    assert (table.asked, table.checked) == ({110, 120}, [(110, False)])


def test_a_forecast_that_fails_its_check_is_not_sent():
    hopeful, honest = Table([[0.85, 0.9, 0.99]], [[0.7, 0.7, 0.7]]), Table([[0.1, 0.5, 0.82]])
    choices = RateControl([hopeful, honest], np.arange(1), [10, 20, 30], 1).choose()
    assert (choices.codec.item(), choices.length.item(), choices.gain.item()) == (1, 30, 0.82)
    assert hopeful.checked == [(10, False), (20, True), (30, True)]


@pytest.mark.parametrize("bits", [1, 2, 8])
@pytest.mark.parametrize("link", [LinkModel(-10), LinkModel(3, "awgn"), LinkModel(40, "awgn")])
def test_no_forecast_passes_its_limit(simulator, maps, bits, link):
    for candidate in pipeline(simulator, maps("twohop", 3, (12, 12), bits), bits, **vars(link)).read(0, 3):
        asked = np.arange(3), ladder(1152)[::4]
        assert (candidate.expected_gains(*asked) <= candidate.batch.gain_limits(*asked)).all()


def test_the_shortest_sufficient_length_or_else_the_best():
    tables = np.array(
        [[[0.5, 0.85, 0.9], [0.1, 0.2, 0.3], [0.1, 0.6, 0.6]], [[0.2, 0.9, 1], [0.1, 0.5, 0.8], [0.1, 0.2, 0.3]]]
    )
    choices = RateControl([Table(table) for table in tables], np.arange(3), [10, 20, 30], 1).choose()
    assert (choices.codec.tolist(), choices.length.tolist()) == ([1, 1, 0], [20, 30, 20])


def test_defaults_pick_a_codec_and_length_for_each_map(simulator, maps):
    delivery = simulator.send(
        np.concatenate([maps("los", 30), maps("multipath", 30), maps("uniform", 30)]), bits=4, seed=0
    )
    assert [receipt.codec for receipt in delivery.receipts[::30]] == ["beam", "beam", "packed"]
    los, multipath, uniform = delivery.symbols.reshape(3, -1).mean(axis=1)
    assert los < 25 < multipath < 60 < 256 < uniform < 400
    assert (delivery.gains.reshape(3, -1).mean(axis=1) > 10**-0.1).all()
    assert delivery.gains.min() > 10**-0.3
    assert not delivery.target_missed.any()


@pytest.mark.parametrize("bits", [1, 2])
def test_long_frames_meet_the_target_on_surfaces_with_few_states(simulator, maps, bits):
    assert simulator.send(maps("twohop", 300, (20, 20), bits), bits=bits, seed=0).gain_loss_db < 1


def test_random_one_bit_maps_arrive_within_one_decibel(simulator, maps):
    assert simulator.send(maps("uniform", 100, bits=1), seed=0).gain_loss_db < 1


@pytest.mark.parametrize("link", [{"fading": "block"}, {"snr_db": 0}, {"receiver": "blind"}])
def test_no_map_is_left_badly_wrong(simulator, maps, link):
    delivery = simulator.send(maps(count=80), bits=4, seed=0, **link)
    assert delivery.gain_loss_db < 1.05
    assert delivery.gains.min() > 10**-0.3


def test_a_tighter_target_costs_more_symbols(simulator, maps):
    loose, tight = (simulator.send(maps(count=40), bits=4, max_loss_db=db, seed=0) for db in (3, 0.3))
    assert tight.gain_loss_db < 0.3 < loose.gain_loss_db < 3
    assert tight.symbols.mean() > 2 * loose.symbols.mean()


@pytest.mark.parametrize("codec", [None, "prompt"])
def test_a_target_out_of_reach_is_reported(simulator, maps, codec):
    delivery = simulator.send(maps("uniform", 2, (4, 4)), bits=4, codec=codec, snr_db=-15, max_loss_db=0.1, seed=0)
    assert delivery.target_missed.all()


def test_a_codec_with_no_forecast_is_checked_at_each_length(simulator, maps):
    delivery = simulator.send(maps(count=10), bits=4, codec="prompt", max_loss_db=4, seed=0)
    assert delivery.gain_loss_db < 4
    assert len(set(delivery.symbols)) > 1


@pytest.mark.parametrize("options", [{}, {"codec": "prompt", "rate": 0.2}, {"codec": "beam", "symbols": 100}])
def test_batching_changes_nothing(simulator, maps, options):
    states = np.concatenate([maps(scenario, 4) for scenario in ("multipath", "nearfield", "uniform")])
    together = simulator.send(states, bits=4, seed=5, **options)
    for index, one in enumerate(states):
        alone = simulator.send(one, bits=4, seed=5, first_index=index, **options)
        assert (alone.states[0] == together.states[index]).all()
        assert alone.symbols[0] == together.symbols[index]


@pytest.mark.parametrize("design", DESIGNS)
@given(
    shape=st.sampled_from(SHAPES),
    bits=st.integers(1, 8),
    seed=st.integers(0, 999),
    target_db=st.sampled_from([1, 0.5, 0.1, 2]),
    feedback=st.sampled_from(["states", "ack", "none"]),
)
@settings(max_examples=4)
def test_a_designed_map_meets_its_target_or_is_marked(simulator, design, shape, bits, seed, target_db, feedback):
    copies = np.tile(designed_map(design, shape, bits, seed), (30, 1, 1))
    delivery = simulator.send(copies, bits=bits, unit="state", max_loss_db=target_db, feedback=feedback, seed=0)
    assert delivery.gain_loss_db <= 1.1 * target_db or delivery.target_missed.any()


def with_first_columns(count, state):
    return np.tile(np.uint8([state] * count + [0] * (16 - count)), (20, 16, 1))


@pytest.mark.parametrize("columns", [1, 2, 5])
def test_more_symbols_do_not_make_beam_worse(simulator, columns):
    states, lengths = with_first_columns(columns, 8), (52, 128, 200, 512, 2048)
    losses_db = [simulator.send(states, bits=4, codec="beam", symbols=k, seed=0).gain_loss_db for k in lengths]
    assert (losses_db <= np.minimum.accumulate(losses_db) + 0.1).all()


def test_a_flat_map_is_cheap_under_a_tight_target(simulator):
    delivery = simulator.send(with_first_columns(0, 0), bits=4, max_loss_db=0.01, seed=0)
    assert delivery.gain_loss_db <= 0.011
    assert delivery.symbols.mean() <= 131
