"""The link against theory."""

import math

import numpy as np
import pytest
import torch

from shared.errors import InputError
from shared.link.channel import Draw, LinkModel, keyed_draw, random_draw
from shared.link.receiver import combine_repeats


def draw(link, frames=2000, symbols=200):
    return random_draw([link] * frames, symbols, np.random.default_rng(0))


def q_function(x):
    return math.erfc(x / math.sqrt(2)) / 2


@pytest.mark.parametrize("snr_db", [-10, 0, 15, 40])
def test_noise_power_per_real_symbol_is_one_over_the_snr(snr_db):
    noise = draw(LinkModel(snr_db, "awgn", receiver="blind")).noise
    assert noise.var() == pytest.approx(10 ** (-snr_db / 10), rel=0.01)


@pytest.mark.parametrize(("channel", "k_db"), [("rayleigh", -math.inf), ("rician", 6), ("rician", 0)])
def test_fading_moments(channel, k_db):
    link = LinkModel(channel=channel, rician_k_db=max(k_db, -60), receiver="blind")
    power, k = draw(link).gain.astype(float) ** 2, 10 ** (k_db / 10)
    assert power.mean() == pytest.approx(1, rel=0.01)
    assert (power**2).mean() == pytest.approx((2 + 4 * k + k * k) / (1 + k) ** 2, rel=0.02)


def test_fading_is_drawn_for_each_sample_or_once_per_frame():
    fast = draw(LinkModel(receiver="blind")).gain
    assert (fast[:, 0] == fast[:, 1]).all()
    assert abs(np.corrcoef(fast[:, 1], fast[:, 2])[0, 1]) < 0.06
    block = draw(LinkModel(fading="block", receiver="blind")).gain
    assert (block == block[:, :1]).all()
    assert (block[:, 0] ** 2).std() == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("snr_db", [0, 7])
@pytest.mark.parametrize("channel", ["awgn", "rayleigh"])
def test_bpsk_error_rate(channel, snr_db):
    snr = 10 ** (snr_db / 10)  # per real symbol, so Eb/N0 is half of it
    theory = q_function(math.sqrt(snr)) if channel == "awgn" else (1 - math.sqrt(snr / (2 + snr))) / 2
    assert (draw(LinkModel(snr_db, channel)).receive(1.0) < 0).mean() == pytest.approx(theory, rel=0.04)


def test_the_equaliser_is_mmse_and_reliability_gives_its_error():
    outcome = draw(LinkModel(5))
    sent = np.random.default_rng(1).standard_normal(outcome.gain.shape)
    received = outcome.receive(sent)
    assert ((received - sent) ** 2).mean() == pytest.approx(1 - outcome.reliability.mean(), rel=0.01)
    assert abs(((received - sent) * received).mean()) < 0.003


def test_a_frame_depends_on_its_key_alone():
    together = keyed_draw(LinkModel(), 9, [(7, index) for index in range(4)])
    alone = keyed_draw(LinkModel(), 9, [(7, 2)])
    assert all((whole[2] == part[0]).all() for whole, part in zip(together, alone, strict=True))
    assert (keyed_draw(LinkModel(), 9, [(8, 2)]).noise != alone.noise).all()


def test_torch_and_numpy_share_the_arithmetic():
    outcome, sent = draw(LinkModel(), 3, 8), np.ones((3, 8), np.float32)
    in_torch = Draw(*map(torch.from_numpy, outcome)).receive(torch.from_numpy(sent))
    np.testing.assert_allclose(in_torch.numpy(), outcome.receive(sent), atol=1e-6)


def test_four_repeats_give_six_decibels():
    outcome = draw(LinkModel(0, "awgn"), 1, 80_000)
    received, reliability = combine_repeats(outcome.receive(1.0)[0], outcome.reliability[0], 20_000)
    assert reliability == pytest.approx(0.8, rel=1e-4)
    assert received.mean() ** 2 / received.var() == pytest.approx(4, rel=0.04)


@pytest.mark.parametrize(
    "bad", [{"snr_db": math.nan}, {"snr_db": 61}, {"channel": "x"}, {"fading": ""}, {"rician_k_db": math.inf}]
)
def test_bad_links_are_refused(bad):
    with pytest.raises(InputError):
        LinkModel(**bad)
