from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from psi_codecs.packets.beam_list import TURN_BITS, nearest_states, unit_vectors
from psilink import InputError, compress, decompress
from shared import scores
from shared.surface import Surface


@given(
    scenario=st.sampled_from(["uniform", "los", "twohop", "nearfield"]),
    shape=st.sampled_from([(1, 4), (2, 2), (9, 1), (5, 7), (16, 16), (12, 30)]),
    bits=st.integers(1, 8),
    max_loss_db=st.sampled_from([None, 0.05, 1, 6]),
)
def test_every_map_meets_its_target_in_no_more_than_raw_size_and_a_header(maps, scenario, shape, bits, max_loss_db):
    states = maps(scenario, 2, shape, bits)
    packets = compress(states, bits=bits, unit="state", max_loss_db=max_loss_db, lossless=max_loss_db is None)
    decoded = decompress(packets)
    assert scores.gains(states, decoded, Surface(*shape, bits)).min() >= 10 ** (-(max_loss_db or 0) / 10)
    assert max_loss_db or (decoded == states).all()
    assert max(map(len, packets)) <= states[0].size * bits / 8 + 8
    assert (decompress(packets[1]) == decoded[1]).all()


@pytest.mark.parametrize(
    ("scenario", "lossless", "most"),
    [("los", False, 8), ("multipath", False, 12), ("nearfield", False, 12), ("multipath", True, 60)],
)
def test_structured_maps_take_few_bytes(maps, scenario, lossless, most):
    assert np.mean([len(packet) for packet in compress(maps(scenario), bits=4, lossless=lossless)]) < most


@pytest.mark.parametrize("lossless", [False, True])
def test_any_flipped_bit_or_lost_byte_is_refused(maps, lossless):
    (packet,) = compress(maps(count=1), bits=4, lossless=lossless)
    flipped = [(int.from_bytes(packet) ^ 1 << bit).to_bytes(len(packet)) for bit in range(8 * len(packet))]
    for damaged in (*flipped, *(packet[:length] for length in range(len(packet))), packet + b"\0"):
        with pytest.raises(InputError):
            decompress(damaged)


@given(st.binary(max_size=40))
def test_noise_is_refused(tail):
    with pytest.raises(InputError):
        decompress(b"\x2d" + tail)


@given(bits=st.integers(1, 8), seed=st.integers(0, 99))
def test_integers_decide_the_nearest_state(bits, seed):
    """On and beside the boundaries between states, where floating point could differ between CPUs."""
    surface, rng = Surface(2, 2, bits), np.random.default_rng(seed)
    angles = (rng.integers(surface.levels, size=500) + 0.5 + rng.normal(0, 0.03, 500) ** 3) * surface.step_rad
    field = np.rint(2**22 * np.column_stack([np.cos(angles), np.sin(angles)])).astype(np.int32)
    closeness = field.astype(int) @ unit_vectors(np.arange(surface.levels) << (TURN_BITS - bits)).T
    assert (closeness[np.arange(500), nearest_states(field, surface)] == closeness.max(axis=1)).all()


def test_the_commands(psilink, maps):
    np.save("maps.npy", maps(count=4))
    report = psilink("compress maps.npy maps.psi --bits 4 --lossless --json").json
    assert report["bytes"] * 4 == Path("maps.psi").stat().st_size
    psilink("decompress maps.psi --out back.npy")
    assert (np.load("back.npy") == np.load("maps.npy")).all()
    Path("maps.psi").write_bytes(Path("maps.psi").read_bytes()[:-1])
    assert "packet 4" in psilink("decompress maps.psi other.npy").error
    assert not Path("other.npy").exists()
