"""Finding the waves in one frame: pick each on a coarse grid, then refine all together off the grid.

In ONNX Runtime an operator on arrays this small costs about a microsecond whatever it does, so the
code is written for few operators: every selection and sum is a product with a constant matrix.
shared/beam_tables.py describes the frame and the tables.

The state is one row, four numbers for each of T tokens:

    token 0     the bend's wave: amplitude, then its three quadratic terms
    token 1     the bend's four cubic terms
    token 2...  a beam: amplitude, phase, slope along y, slope along x
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.beam.config import Tier
from shared.aperture import DEGREES

BEND_TOKENS = 2
QUADRATURE_TERM, SCRAMBLING_TERM = len(DEGREES), len(DEGREES) + 1

RIDGE = 0.05
MAX_STEP_RAD = 0.9
MIN_AMPLITUDE = 0.03
PHASE_BINS = 16
# A beam is kept if its power is this many times the mean power of noise in a bin, plus a floor.
CHANCE_FACTOR, CHANCE_FLOOR = 8.0, 0.001
# A bend is present if its power passes this share of the second beam's, plus a floor.
BEND_SHARE, BEND_FLOOR = 0.75, 0.045


class Tables(NamedTuple):
    sample_terms: Tensor
    swapped_pairs: Tensor
    beam_direct: Tensor
    beam_crossed: Tensor
    beam_columns: Tensor
    beam_points: Tensor
    bend_direct: Tensor
    bend_crossed: Tensor
    bend_columns: Tensor
    bend_points: Tensor


def constant(value: Tensor) -> Tensor:
    """A matrix that follows its module's device, and is not stored with the weights."""
    return nn.Buffer((value if value.dtype == torch.int64 else value.float()).contiguous(), persistent=False)


class Layout(NamedTuple):
    """What each of the state's 4T entries is."""

    token: Tensor
    wave: Tensor  # 0 for the bend, then 1, 2, ... for the beams
    is_amplitude: Tensor
    term: Tensor  # the row of `sample_terms` that the entry multiplies

    @classmethod
    def of(cls, tier: Tier) -> "Layout":
        entry = torch.arange(4 * (BEND_TOKENS + tier.beams))
        token, slot = entry // 4, entry % 4
        wave, is_amplitude = (token - 1).clamp(min=0), (slot == 0) & (token != 1)
        return cls(token, wave, is_amplitude, ~is_amplitude * torch.where(wave == 0, entry + 2, slot - 1))


class BeamFinder(nn.Module):
    """Nothing here is learned."""

    def __init__(self, tier: Tier) -> None:
        super().__init__()
        self.tier = tier
        _, wave, is_amplitude, term = Layout.of(tier)
        same_wave, eye = wave[:, None] == wave, torch.eye(len(wave))
        offsets = torch.zeros(len(wave), SCRAMBLING_TERM + 1)
        offsets[:, 0] = math.pi / 2 * ~is_amplitude  # a derivative by phase is the wave a quarter turn on
        offsets[:, QUADRATURE_TERM], offsets[:, SCRAMBLING_TERM] = 1, wave == 0
        angles = math.tau / PHASE_BINS * torch.arange(PHASE_BINS)
        self.term, self.offsets = constant(term), constant(offsets)
        self.eye = constant(eye)
        self.diagonal = constant((RIDGE - (1 / tier.series_step if tier.series_step else 0)) * eye)
        self.is_amplitude = constant(is_amplitude[None])
        self.own_phases = constant(same_wave & ~is_amplitude)
        self.amplitude_to_phases = constant(same_wave & is_amplitude[:, None] & ~is_amplitude)
        self.least_scale = constant(torch.where(is_amplitude, 1, MIN_AMPLITUDE)[None])
        self.rows_of = constant(
            torch.arange(tier.beams + 1)[:, None, None] == wave[:, None]
        )  # [L + 1, 4T, 1]
        self.angles = constant(angles[:, None])
        self.directions = constant(torch.stack([angles.cos(), angles.sin()]))
        self.add_squares = constant(torch.ones(1, 2))

    def forward(self, received: Tensor, reliability: Tensor, tables: Tables) -> tuple[Tensor, Tensor]:
        """A frame [1, 2n] twice -> the state [1, 4T], and the powers [1, 2] of the residual and of chance."""
        tier = self.tier
        # Weigh each symbol by its precision, such that a wave of unit amplitude has unit energy.
        floored = reliability + 1e-6
        precision = floored / (1 + 2e-6 + (tier.model_error - 1) * floored)
        half_total = 0.5 * precision.sum(dim=1, keepdim=True)
        weight = torch.sqrt(precision / half_total)
        noise_share = 1 - tier.model_error * precision.mean(dim=1, keepdim=True)
        chance = 2 * CHANCE_FACTOR * noise_share / half_total + CHANCE_FLOOR
        observed = residual = received / floored * weight
        terms = tables.sample_terms.index_select(0, self.term)
        offsets, weighted_terms = self.offsets @ tables.sample_terms, terms * weight
        state, kept = torch.zeros_like(self.is_amplitude), self.rows_of[1]
        for wave, doublings in enumerate(tier.doublings, start=1):
            if wave <= tier.beams:
                pull = residual * weight
                pulls = pull, pull.index_select(1, tables.swapped_pairs)
                state, power = self._add_beam(state, wave, pulls, tables)
                if wave > 1:
                    with_it = torch.where(power > chance, kept + self.rows_of[wave], kept)
                    if wave == 2 and tier.bends:
                        state, is_bent = self._add_bend(state, power, pulls, tables)
                        with_it = torch.where(is_bent, kept + self.rows_of[0], with_it)
                    kept = with_it
                scale = weighted_terms * kept
            jacobian = torch.addmm(offsets, self.own_phases * state, terms).cos() * scale
            state, residual = self._refine(state, jacobian, observed, doublings)
        return state * kept.reshape(1, -1), torch.cat([residual @ residual.T, chance], dim=1)

    def _add_beam(
        self, state: Tensor, wave: int, pulls: tuple[Tensor, Tensor], tables: Tables
    ) -> tuple[Tensor, Tensor]:
        """Place the strongest beam at amplitude 0, for the next step to fit. Also returns its power [1, 1]."""
        rows = tables.beam_direct * pulls[0] + tables.beam_crossed * pulls[1]
        correlation = (rows @ tables.beam_columns).reshape(2, -1)
        power = self.add_squares @ (correlation * correlation)
        best = power.argmax(dim=1)
        phase_bin = (correlation.index_select(1, best).T @ self.directions).argmax(dim=1)
        first = 4 * (wave + 1)
        state = state + (self.angles @ self.eye[first + 1, None]).index_select(0, phase_bin)
        state = torch.addmm(state, tables.beam_points.index_select(0, best), self.eye[first + 2 : first + 4])
        return state, power.index_select(1, best)

    def _add_bend(
        self, state: Tensor, beam_power: Tensor, pulls: tuple[Tensor, Tensor], tables: Tables
    ) -> tuple[Tensor, Tensor]:
        """Place the likeliest bend. Also returns whether it explains the residual better than a beam [1, 1]."""
        rows = tables.bend_direct * pulls[0] + tables.bend_crossed * pulls[1]
        correlation = (rows @ tables.bend_columns).reshape(1, -1)
        best = correlation.argmax(dim=1)
        peak = correlation.index_select(1, best)
        state = torch.addmm(state, tables.bend_points.index_select(0, best), self.eye[1:4])
        return state, peak * peak > BEND_SHARE * beam_power + BEND_FLOOR

    def _refine(
        self, state: Tensor, jacobian: Tensor, observed: Tensor, doublings: int
    ) -> tuple[Tensor, Tensor]:
        """One Gauss-Newton step. Phases are solved for times their amplitude, so all rows weigh alike."""
        residual = torch.addmm(observed, state * self.is_amplitude, jacobian, alpha=-1)
        # With N = J J^T + ridge, the change N^-1 J residual is step * the sum of (I - step * N)^n J residual.
        # `factor * power` is the next power of I - step * N; factors ride free on the products.
        change, power = (
            functional.linear(residual, jacobian),
            functional.linear(jacobian, jacobian, self.diagonal),
        )
        step = self.tier.series_step
        if step is None:  # the Frobenius norm bounds the largest eigenvalue
            bound, step = torch.linalg.vector_norm(power, dim=(0, 1), keepdim=True) / 1.9, 1.0
            change, power = change / bound, power / bound - self.eye
        change, factor = torch.addmm(change, change, power, beta=step, alpha=-step * step), step
        for _ in range(doublings - 1):
            power, factor = power @ power, factor * factor
            change = torch.addmm(change, change, power, alpha=factor)
        amplitudes = torch.addmm(self.least_scale, state + change, self.amplitude_to_phases)
        state = state + (change / amplitudes).clamp(-MAX_STEP_RAD, MAX_STEP_RAD)
        return state, torch.addmm(residual, change, jacobian, alpha=-1)
