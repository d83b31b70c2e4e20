"""Packets that refer to the one before."""

import numpy as np
import pytest
from helpers import walk
from hypothesis import given
from hypothesis import strategies as st

from psilink import InputError, Simulator, compress, decompress
from shared import scores
from shared.surface import Surface


def search(count=200, shape=(16, 16), bits=1, most=2, seed=0):
    """As a greedy search on hardware makes them: a few elements change at each step."""
    rng = np.random.default_rng(seed)
    states = rng.integers(1 << bits, size=shape, dtype=np.uint8)[None].repeat(count, axis=0)
    for index in range(1, count):
        for _ in range(rng.integers(1, most + 1)):
            row, col = rng.integers(shape)
            states[index:, row, col] = (int(states[index, row, col]) + rng.integers(1, 1 << bits)) % (1 << bits)
    return states


def mixed():
    """Packets of every kind."""
    few, many = search(3, bits=4), search(2, bits=4, most=150, seed=4)
    return np.concatenate([few, few[-1:], (few[-1:] + 3) % 16, many, walk(count=2)])


def test_a_search_takes_at_most_seven_bytes_a_map():
    packets = compress(search(), bits=1, lossless=True, track=True)
    assert np.mean([len(packet) for packet in packets]) <= 7
    assert (decompress(packets) == search()).all()


@given(st.integers(1, 12), st.integers(4, 12), st.integers(1, 8), st.integers(1, 60), st.sampled_from([None, 0.3, 2]))
def test_every_map_comes_back_within_its_target(rows, cols, bits, most, max_loss_db):
    states = search(4, (rows, cols), bits, most)
    states[2] += np.uint8(most)
    states &= (1 << bits) - 1
    packets = compress(states, bits=bits, unit="state", max_loss_db=max_loss_db, lossless=not max_loss_db, track=True)
    restored = decompress(packets)
    assert scores.gains(states, restored, Surface(rows, cols, bits)).min() >= 10 ** (-(max_loss_db or 0) / 10) - 1e-9
    assert max_loss_db or (restored == states).all()


def test_a_missing_repeated_or_misplaced_packet_is_noticed():
    packets = compress(mixed(), bits=4, lossless=True, track=True)
    assert {packet[0] >> 3 & 3 for packet in packets[1:]} == {0, 1, 2, 3}
    for at in range(len(packets) - 1):
        before, this, following, rest = packets[:at], packets[at], packets[at + 1], packets[at + 2 :]
        for broken in ([following], [following, this], *[[this, this, following]] * (at > 0)):
            with pytest.raises(InputError, match="missing"):
                decompress([*before, *broken, *rest])


def test_a_gap_that_the_counter_cannot_see_is_noticed():
    packets = compress(search(20), bits=1, lossless=True, track=True)
    with pytest.raises(InputError, match=r"packet 4.*missing"):
        decompress(packets[:3] + packets[11:])


def test_any_flipped_bit_is_noticed():
    content = b"".join(compress(mixed(), bits=4, max_loss_db=0.5, track=True))
    for bit in range(0, 8 * len(content), 3):
        with pytest.raises(InputError):
            decompress((int.from_bytes(content) ^ 1 << bit).to_bytes(len(content)))


def test_the_command_line_writes_and_reads_a_chain(psilink):
    np.save("search.npy", search())
    assert psilink("compress search.npy search.psi --lossless --track --json").json["bytes"] <= 7
    assert psilink("decompress search.psi back.npy").returncode == 0
    assert (np.load("back.npy") == search()).all()


@pytest.mark.parametrize(("feedback", "maps"), [("ack", 0), ("none", 100)])
def test_on_a_link_a_broken_chain_never_gives_a_wrong_map_and_heals(feedback, maps):
    simulator, states = Simulator(), search(130)
    session = simulator.session(bits=1, channel="digital", lossless=True, feedback=feedback)
    assert session.send(states[:20]).symbols[1:].max() <= 56
    simulator.irs = Simulator().irs
    delivery = session.send(states[20:])
    applied = np.array([receipt.outcome == "applied" for receipt in delivery.receipts])
    assert (delivery.states[applied] == states[20:][applied]).all()
    assert applied[maps:].all()
    assert applied[0] == (feedback == "ack")
