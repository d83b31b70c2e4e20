"""The compiled kernels, each against plain NumPy or torch."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import psilink
from psi_codecs.beam import spectrum
from psi_codecs.beam.aperture import aperture_of
from psi_codecs.beam.beams import Beams
from psi_codecs.beam.features import features_of
from psi_codecs.beam.fields import field_of, states_of
from psi_codecs.beam.objective import NO_ARCS
from psi_codecs.beam.pursuit import refined
from psi_codecs.compiled import Floats1, kernel, tanh
from psi_codecs.layers import Vit
from psi_codecs.packets.corrections import STREAMED_ABOVE_ELEMENTS, decode_corrections
from psi_codecs.packets.corrections_encoder import encode_corrections
from shared.surface import Surface


def random_beams(count, beams, spread_rad=5):
    rng = np.random.default_rng(0)
    parts = (
        rng.uniform(0.2, 1, (count, beams)),
        rng.normal(0, spread_rad, (count, beams, 3)),
        rng.normal(size=(count, 7)),
    )
    return Beams(*(each.astype(np.float32) for each in parts))


def test_a_field_is_the_sum_of_its_waves():
    beams, basis = random_beams(4, 3), aperture_of((9, 14)).basis.astype(float)
    waves = np.exp(1j * (beams.plane @ basis[:3] + beams.curvature[:, None] @ basis[3:]))
    np.testing.assert_allclose(field_of(beams, basis), (beams.amplitude[..., None] * waves).sum(axis=1), atol=1e-4)


@pytest.mark.parametrize("bits", [1, 3, 8])
def test_a_field_rounds_to_the_nearest_states(bits):
    surface = Surface(2, 2, bits)
    angles_rad = surface.step_rad * (np.arange(surface.levels) + np.array([[-0.49], [0], [0.49]]))
    assert (states_of(np.exp(1j * angles_rad).astype(np.complex64), surface.levels) == np.arange(surface.levels)).all()
    assert states_of(np.zeros((1, 1), np.complex64), surface.levels).item() == 0


@kernel
def tanh_of(values: Floats1):
    return np.array([tanh(each) for each in values])


def test_tanh_is_right_however_large_its_argument():
    values = np.append(np.linspace(-8, 8, 200), [-1e30, 1e30]).astype(np.float32)
    np.testing.assert_allclose(tanh_of(values), np.tanh(values), atol=2e-4)


@pytest.mark.parametrize("shape", [(8, 12), (60, 50), (1, 200)])
def test_the_spectrum_peaks_at_a_wave_by_matrices_and_by_fft(shape):
    aperture = aperture_of(shape)
    slopes = np.array([axis[len(axis) // 3] for axis in aperture.slope_grid(spectrum.OVERSAMPLING)])
    wave = np.exp(1j * slopes @ aperture.basis[1:3]).astype(np.complex64)
    np.testing.assert_allclose(spectrum.strongest_slopes(wave[None, None], aperture)[0], slopes, rtol=1e-5)


def test_gauss_newton_steps_lead_back_to_the_beams_of_a_map():
    true, basis = random_beams(5, 3), aperture_of((16, 16)).basis
    target = np.exp(1j * np.angle(field_of(true, basis))).astype(np.complex64)
    start = true.amplitude + 0.1, true.plane + np.float32(0.15), true.curvature + np.float32(0.05)
    before, after = (Beams(*x) for x in (start, refined(*start, target, basis, NO_ARCS, True, 12)))
    errors_rad = [np.median(np.abs(np.angle(field_of(x, basis) / target))) for x in (before, after)]
    assert errors_rad[0] > 0.1
    assert errors_rad[1] < 0.01


def test_features_of_a_fit_with_two_beams():
    amplitude, plane = np.array([[0.6, 0.8]], np.float32), np.array([[[0, 1, 1], [0, 4, 5]]], np.float32)
    curvature, field = np.array([[0, 3, 0, 1, 0, 0, -1]], np.float32), np.ones((1, 4), np.complex64)
    got = features_of(amplitude, plane, curvature, field, np.full(1, 0.9, np.float32), np.full(3, 5.5, np.float32))
    weak, strong = np.log([0.3601, 0.6401])
    of_powers = [weak / 2 + 1, strong / 2 + 1, strong, (weak + strong) / 4 + 1]
    wanted = [1, 0.8, np.log(0.102) / 2 + 1, *of_powers, np.log(5.2) - 1, 10 * (0.93 - 1.1**-0.5), 0.5, 1]
    np.testing.assert_allclose(got[0], wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("elements", "bits"), [(4, 1), (STREAMED_ABOVE_ELEMENTS, 8), (STREAMED_ABOVE_ELEMENTS + 1, 3), (9000, 8), (9000, 1)]
)
def test_corrections_carry_states_that_their_field_does_not_predict(elements, bits):
    rng, surface = np.random.default_rng(0), Surface(1, elements, bits)
    states = rng.integers(surface.levels, size=elements, dtype=np.uint8)
    field = rng.integers(-(2**26), 2**26, (elements, 2), dtype=np.int32)
    corrections = encode_corrections(states, field, surface)
    assert corrections.is_streamed == (elements > STREAMED_ABOVE_ELEMENTS)
    assert (decode_corrections(corrections, field, surface) == states).all()


def test_a_large_map_is_streamed_and_comes_back_exactly(maps):
    states = maps(count=2, shape=(90, 110), bits=3)
    packets = psilink.compress(states, bits=3, lossless=True)
    assert [packet[0] >> 5 for packet in packets] == [6, 6]
    assert (psilink.decompress(packets) == states).all()


@pytest.mark.parametrize("causal", [False, True])
def test_the_vit_gives_what_torchs_own_encoder_does(causal):
    torch.manual_seed(0)
    vit, tokens = Vit(16, 2, 2, 2), torch.randn(3, 5, 16)
    mask = torch.nn.Transformer.generate_square_subsequent_mask(5) if causal else None
    torch.testing.assert_close(vit(tokens, causal), torch.nn.TransformerEncoder.forward(vit, tokens, mask))
    torch.testing.assert_close(vit(tokens[0], causal), vit(tokens, causal)[0])


def test_kernels_compile_where_no_cache_can_be_written():
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": f"{os.devnull}/cache"}
    code = "from psi_codecs.beam.fields import np, states_of; print(states_of(np.array([[1j]], np.complex64), 4))"
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | nowhere, capture_output=True, text=True)
    assert done.stdout.strip() == "[[1]]", done.stderr
    assert done.stderr.count("compiling the encoders") == 1
