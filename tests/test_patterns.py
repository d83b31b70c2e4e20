"""Products and blocks, on the noisy link and in packets; and deflate as the bound on a packet."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from psi_codecs.packets.deflated_map import SHAPE_BITS, _shapes
from psilink import compress, decompress
from shared.link.channel import LinkModel
from shared.link.rate import choice_symbols

RNG = np.random.default_rng(14)


def products(shape, bits, count=10):
    rows, cols = (RNG.integers(1 << bits, size=(count, side)) for side in shape)
    return (rows[:, :, None] + cols[:, None]) % (1 << bits)


def blocks(shape, side, bits, count=10):
    return RNG.integers(1 << bits, size=(count, shape[0] // side, shape[1] // side)).repeat(side, 1).repeat(side, 2)


@pytest.mark.parametrize(
    ("states", "bits", "codec", "most_symbols", "most_bytes"),
    [
        (products((16, 16), 2), 2, "product", 70, 13),
        (products((20, 50), 1), 1, "product", 130, 17),
        (products((32, 32), 6), 6, "product", 140, 53),
        (blocks((16, 16), 2, 2), 2, "blocks-2", 95, 21),
        (blocks((30, 40), 5, 3), 3, "blocks-5", 75, 26),
        (blocks((64, 64), 8, 1), 1, "blocks-8", 80, 13),
    ],
)
def test_a_pattern_costs_what_its_few_states_do(simulator, states, bits, codec, most_symbols, most_bytes):
    delivery = simulator.send(states, bits=bits, seed=0)
    assert delivery.summary()["codecs"].get(codec, 0) >= 8
    assert delivery.gain_loss_db < 1
    assert delivery.symbols.mean() < most_symbols
    packets = compress(states, bits=bits, lossless=True)
    assert max(map(len, packets)) <= most_bytes
    assert np.array_equal(decompress(packets), states)


def test_a_pattern_pays_for_being_named_and_keeps_to_a_set_length(simulator):
    states = products((16, 16), 2)
    chosen, named = (simulator.send(states, bits=2, symbols=80, codec=x, seed=0) for x in ("auto", "product"))
    assert chosen.summary()["codecs"] == named.summary()["codecs"] == {"product": 10}
    assert set(chosen.symbols) == set(named.symbols) == {80}
    shorter = simulator.send(states, bits=2, symbols=80 - 2 * choice_symbols(3, LinkModel()), codec="product", seed=0)
    assert np.array_equal(chosen.states, shorter.states)


@given(st.integers(1, 40), st.integers(4, 40), st.integers(1, 8), st.integers(1, 50), st.integers(0, 2**16))
def test_a_lossless_packet_is_at_most_four_bytes_longer_than_deflate(rows, cols, bits, period, seed):
    rng = np.random.default_rng(seed)
    states = np.resize(rng.integers(1 << bits, size=period), (rows, cols)).astype(np.uint8)
    states[rng.random(states.shape) < 0.02] = 0
    (packet,) = compress(states[None], bits=bits, unit="state", lossless=True)
    as_bits = np.packbits(np.unpackbits(states.reshape(-1, 1), axis=1)[:, 8 - bits :])
    assert len(packet) <= 4 + min(len(zlib.compress(x, level, -15)) for x in (states, as_bits) for level in (6, 9))
    assert np.array_equal(decompress(packet + packet), [states, states])


def test_the_header_of_a_deflated_map_can_name_any_shape():
    divisors = np.zeros(65_537, int)
    for rows in range(1, 65_537):
        divisors[rows::rows] += 1
    in_one_length = divisors[1:].reshape(-1, 8).sum(axis=1)
    assert len(_shapes(in_one_length.argmax() + 1, 1)) == in_one_length.max() <= 1 << SHAPE_BITS


@pytest.mark.parametrize("shape", [(256, 256), (1, 65_536), (20_000, 3)])
def test_the_largest_surfaces_go_by_packet_and_over_the_link(simulator, maps, shape):
    states = maps("los", 1, shape, 2)
    assert np.array_equal(decompress(compress(states, bits=2, lossless=True)), states)
    (packet,) = compress(states, bits=2)
    assert len(packet) < 0.1 * states.size / 4
    assert decompress(packet).shape == states.shape
    assert simulator.send(states, bits=2, seed=0).gain_loss_db < 1.5
