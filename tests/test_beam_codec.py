import hashlib

import numpy as np
import pytest
import torch
from helpers import pipeline
from hypothesis import given
from hypothesis import strategies as st

from psi_codecs.beam.aperture import aperture_of
from psi_codecs.beam.finder import neumann_solve
from psi_codecs.beam.fit import Fit
from psi_codecs.beam.sampling import sampling_order
from shared.surface import Surface


@pytest.mark.parametrize(
    ("shape", "digest"),
    [((16, 16), "a4254e085283"), ((32, 32), "d2bd85b18c35"), ((1, 64), "d4c1c1af0fe4"), ((7, 3), "6a2de892f227")],
)
def test_the_sampling_order_never_changes(shape, digest):
    order = sampling_order(*shape)
    assert hashlib.sha256(order.astype("<i8").tobytes()).hexdigest()[:12] == digest
    distinct = min(len(order), shape[0] * shape[1])
    assert len(set(order[:distinct])) == distinct


@pytest.mark.parametrize("step", [None, 0.3])
def test_the_neumann_series_solves_a_linear_system(step):
    rows = torch.randn(9, 40, generator=torch.Generator().manual_seed(0)) / 40**0.5
    matrix, vector = rows @ rows.T, rows[None, :, 0]
    torch.testing.assert_close(neumann_solve(matrix, vector, 9, step)[0], torch.linalg.solve(matrix, vector[0]))


@pytest.mark.parametrize("shape", [(16, 16), (5, 9)])
def test_the_basis_is_orthonormal(shape):
    basis = aperture_of(shape).basis
    np.testing.assert_allclose(basis @ basis.T / basis.shape[1], np.eye(10), atol=1e-5)


@pytest.mark.parametrize(
    ("scenario", "bits", "beams", "curved", "agreement"),
    [
        ("los", 8, 1, False, 0.9999),
        ("los", 1, 1, False, 0.97),
        ("multiuser", 6, 4, False, 0.985),
        ("nearfield", 6, 1, True, 0.995),
    ],
)
def test_fits_recover_the_beams_that_made_a_map(maps, scenario, bits, beams, curved, agreement):
    fit = Fit.empty(maps(scenario, 40, (24, 20), bits), Surface(24, 20, bits))
    fit = fit.with_curvature() if curved else fit
    for _ in range(beams):
        fit = fit.with_another_beam()
    assert np.median(fit.agreement) > agreement


@pytest.mark.parametrize(
    ("scenario", "shape", "bits", "symbols", "limit_db"),
    [
        ("multipath", (16, 16), 4, 12, 3.2),
        ("multipath", (16, 16), 4, 26, 1.9),
        ("multipath", (16, 16), 4, 52, 0.8),
        ("multipath", (16, 16), 4, 128, 0.4),
        ("multipath", (16, 16), 1, 52, 1.4),
        ("multipath", (9, 21), 2, 128, 0.8),
        ("multipath", (1, 200), 3, 81, 0.7),
        ("nearfield", (32, 32), 4, 52, 0.35),
        ("nearfield", (32, 32), 4, 128, 0.16),
        ("rich", (16, 16), 4, 600, 0.7),
    ],
)
def test_one_model_serves_every_surface(simulator, maps, scenario, shape, bits, symbols, limit_db):
    states = maps(scenario, 100 if symbols < 100 else 40, shape, bits)
    delivery = simulator.send(states, bits=bits, codec="beam", symbols=symbols, seed=0)
    assert delivery.gain_loss_db < limit_db
    assert (delivery.symbols == symbols).all()


@pytest.mark.parametrize("shape", [(128, 128), (1, 16384), (4096, 4)])
def test_the_largest_surfaces(simulator, maps, shape):
    assert simulator.send(maps("los", 3, shape), bits=4, codec="beam", symbols=52, seed=0).gain_loss_db < 0.4


@pytest.mark.parametrize(("snr_db", "symbols"), [(15, 26), (15, 52), (3, 52), (25, 100)])
def test_forecasts_match_what_arrives(simulator, maps, snr_db, symbols):
    states, options = maps("twohop", 200), {"codec": "beam", "symbols": symbols, "snr_db": snr_db}
    (candidate,) = pipeline(simulator, states, 4, **options).read(0, 200)
    arrived = simulator.send(states, bits=4, seed=0, **options).gains.mean()
    assert candidate.expected_gains(np.arange(200), [symbols]).mean() == pytest.approx(arrived, abs=0.05)


@given(
    shape=st.sampled_from([(1, 4), (4, 1), (2, 2), (2, 3), (3, 5), (1, 37), (8, 8)]),
    bits=st.integers(1, 8),
    share=st.floats(0, 1),
    snr_db=st.sampled_from([-20, 0, 60]),
    fill=st.sampled_from(["zeros", "top", "random"]),
    codec=st.sampled_from(["beam", "packed"]),
    receiver=st.sampled_from(["mmse", "blind"]),
)
def test_any_map_within_the_limits_is_delivered(simulator, maps, shape, bits, share, snr_db, fill, codec, receiver):
    states = maps("uniform", 2, shape, bits)
    if fill != "random":
        states[:] = 0 if fill == "zeros" else 2**bits - 1
    symbols = max(round(8 * states[0].size * share**2), 1)
    delivery = simulator.send(
        states, bits=bits, unit="state", codec=codec, symbols=symbols, snr_db=snr_db, receiver=receiver, seed=0
    )
    assert delivery.states.shape == states.shape
    assert delivery.states.max() < 2**bits
    if snr_db == 60 and fill != "random" and symbols >= 4 * states[0].size and receiver == "mmse":
        assert delivery.gain_loss_db < 0.1
