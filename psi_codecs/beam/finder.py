"""Finding the beams in one frame, by Newtonised orthogonal matching pursuit (NOMP).

With r_i the equalised sample of element (y_i, x_i), and s_i its SNR, the finder minimises

    sum over i of |r_i - sum over l of a_l exp(j (phi_l + u_l y_i + v_l x_i))|^2 / (1 / s_i + model error)

It places each beam at the peak of the residual's correlation with a grid of slopes, then refines all
beams together by a Gauss-Newton step. tables.py describes the frame, with its wave for the curvature.

In ONNX Runtime an operator on arrays this small costs about a microsecond whatever it does, so the
code is written for few operators: every selection and sum is a product with a constant matrix.

The state is one row, four numbers for each of T tokens:

    token 0     the curvature's wave: amplitude, then its three quadratic terms
    token 1     the curvature's four cubic terms
    token 2...  a beam: amplitude, phase, slope along y, slope along x
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.beam.aperture import DEGREES
from psi_codecs.beam.config import Tier

CURVATURE_TOKENS = 2
QUADRATURE_TERM, SCRAMBLING_TERM = len(DEGREES), len(DEGREES) + 1

RIDGE = 0.05
MAX_STEP_RAD = 0.9
MIN_AMPLITUDE = 0.03
PHASE_BINS = 16
# A beam is kept if its power is this many times the mean power of noise in a bin, plus a floor.
CHANCE_FACTOR, CHANCE_FLOOR = 8.0, 0.001
# A curvature is present if its power passes this share of the second beam's, plus a floor.
CURVATURE_SHARE, CURVATURE_FLOOR = 0.75, 0.045

Pulls = tuple[Tensor, Tensor]  # the weighted residual [1, 2n], and the same with I and Q swapped


class Tables(NamedTuple):
    sample_terms: Tensor
    swapped_pairs: Tensor
    slope_direct: Tensor
    slope_crossed: Tensor
    slope_columns: Tensor
    slope_points: Tensor
    curvature_direct: Tensor
    curvature_crossed: Tensor
    curvature_columns: Tensor
    curvature_points: Tensor


def constant(value: Tensor) -> Tensor:
    """A matrix that follows its module's device, and is not stored with the weights."""
    return nn.Buffer((value if value.dtype == torch.int64 else value.float()).contiguous(), persistent=False)


def neumann_solve(matrix: Tensor, vector: Tensor, doublings: int, step: float | None = None) -> Tensor:
    """`vector` [1, n] times the inverse of a positive definite `matrix` [n, n], with no operator but products.

    It sums 2^doublings terms of the Neumann series step * sum of R^i, where R = I - step * matrix, as
    step (I + R)(I + R^2)(I + R^4)... That converges if `step` is under 2 over the largest eigenvalue.
    With no `step`, the Frobenius norm stands in for that eigenvalue.
    """
    if step is None:
        bound = torch.linalg.vector_norm(matrix, dim=(0, 1), keepdim=True) / 1.9
        matrix, vector, step = matrix / bound, vector / bound, 1.0
    # Each power of R is held as factor * power, since addmm multiplies by a number at no cost.
    power, factor = matrix - torch.eye(len(matrix), device=matrix.device) / step, -step
    solution = torch.addmm(vector, vector, power, beta=step, alpha=step * factor)
    for _ in range(doublings - 1):
        power, factor = power @ power, factor * factor
        solution = torch.addmm(solution, solution, power, alpha=factor)
    return solution


class Evidence(NamedTuple):
    """One frame, weighted so that a wave of unit amplitude has unit energy."""

    observed: Tensor  # [1, 2n]
    weight: Tensor  # [1, 2n]
    chance: Tensor  # [1, 1]: the power that a wave must pass to be more than noise
    terms: Tensor  # [4T, 2n]: what each entry of the state multiplies
    weighted_terms: Tensor
    offsets: Tensor  # [4T, 2n]: the phase that each row has of its own


class Layout(NamedTuple):
    """What each of the state's 4T entries is."""

    token: Tensor
    wave: Tensor  # 0 for the curvature, then 1, 2, ... for the beams
    is_amplitude: Tensor
    term: Tensor  # the row of `sample_terms` that the entry multiplies

    @classmethod
    def of(cls, tier: Tier) -> "Layout":
        entry = torch.arange(4 * (CURVATURE_TOKENS + tier.beams))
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
        self.ridge = constant(RIDGE * eye)
        self.is_amplitude = constant(is_amplitude[None])
        self.own_phases = constant(same_wave & ~is_amplitude)
        self.amplitude_to_phases = constant(same_wave & is_amplitude[:, None] & ~is_amplitude)
        self.least_scale = constant(torch.where(is_amplitude, 1, MIN_AMPLITUDE)[None])
        self.rows_of = constant(torch.arange(tier.beams + 1)[:, None, None] == wave[:, None])  # [L + 1, 4T, 1]
        self.angles = constant(angles[:, None])
        self.directions = constant(torch.stack([angles.cos(), angles.sin()]))
        self.chance_floor = constant(torch.full((1, 1), CHANCE_FLOOR))
        self.add_squares = constant(torch.ones(1, 2))

    def forward(self, received: Tensor, reliability: Tensor, tables: Tables) -> tuple[Tensor, Tensor, Tensor]:
        """A frame [1, 2n] twice -> the state [1, 4T], two powers [1, 2] and a chi-square statistic [1, 1].

        The powers are those of the residual and of chance. The statistic weighs the residual by the noise alone.
        """
        evidence = self._weigh(received, reliability, tables)
        # Until a beam is found, the others disturb the search as noise does. These are its weights times the samples.
        first_pull = received / (1 / (1 - self.tier.first_error) - reliability)
        state, residual = self._pursue(first_pull, evidence, tables)
        unweighted = residual / evidence.weight
        chi_square = functional.linear(unweighted * reliability / (1 + 1e-4 - reliability), unweighted)
        return state, torch.cat([functional.linear(residual, residual), evidence.chance], dim=1), chi_square

    def _weigh(self, received: Tensor, reliability: Tensor, tables: Tables) -> Evidence:
        floored = reliability + 1e-6
        # A symbol's precision is 1 / (1 / SNR + model error); this is that, times 1 - model error.
        trusted = 1 - self.tier.model_error
        precision = floored / (1 / trusted + 2e-6 - floored)
        inverse_total = 2 / precision.sum(dim=1, keepdim=True)
        weight = torch.sqrt(precision * inverse_total)
        noise_share = trusted - self.tier.model_error * precision.mean(dim=1, keepdim=True)
        chance = torch.addmm(self.chance_floor, noise_share, inverse_total, alpha=2 * CHANCE_FACTOR)
        terms = tables.sample_terms.index_select(0, self.term)
        return Evidence(
            received / floored * weight, weight, chance, terms, terms * weight, self.offsets @ tables.sample_terms
        )

    def _pursue(self, first_pull: Tensor, evidence: Evidence, tables: Tables) -> tuple[Tensor, Tensor]:
        """The state [1, 4T], with 0 for each wave that is not there, and the residual [1, 2n]."""
        tier, residual = self.tier, evidence.observed
        state, kept = torch.zeros_like(self.is_amplitude), self.rows_of[1]
        for wave, doublings in enumerate(tier.doublings, start=1):
            if wave <= tier.beams:
                pull = first_pull if wave == 1 else residual * evidence.weight
                pulls = pull, pull.index_select(1, tables.swapped_pairs)
                state, power = self._place_beam(state, wave, pulls, tables)
                if wave > 1:
                    with_it = torch.where(power > evidence.chance, kept + self.rows_of[wave], kept)
                    if wave == 2 and tier.finds_curvature:
                        state, peak = self._place_curvature(state, pulls, tables)
                        is_curved = (
                            peak * peak > CURVATURE_SHARE * torch.maximum(power, evidence.chance) + CURVATURE_FLOOR
                        )
                        with_it = torch.where(is_curved, kept + self.rows_of[0], with_it)
                    kept = with_it
                scale = evidence.weighted_terms * kept
            jacobian = torch.addmm(evidence.offsets, self.own_phases * state, evidence.terms).cos() * scale
            if wave > 1:
                residual = torch.addmm(evidence.observed, state * self.is_amplitude, jacobian, alpha=-1)
            state, residual = self._refine(state, jacobian, residual, doublings)
        return state * kept.reshape(1, -1), residual

    def _place_beam(self, state: Tensor, wave: int, pulls: Pulls, tables: Tables) -> tuple[Tensor, Tensor]:
        """Place the strongest beam at amplitude 0, for the next step to fit. Also returns its power [1, 1]."""
        rows = tables.slope_direct * pulls[0] + tables.slope_crossed * pulls[1]
        correlation = (rows @ tables.slope_columns).reshape(2, -1)
        power = self.add_squares @ (correlation * correlation)
        best, first = power.argmax(dim=1), 4 * (wave + 1)
        phase_bin = (correlation.index_select(1, best).T @ self.directions).argmax(dim=1)
        state = state + (self.angles @ self.eye[first + 1, None]).index_select(0, phase_bin)
        state = torch.addmm(state, tables.slope_points.index_select(0, best), self.eye[first + 2 : first + 4])
        return state, power.index_select(1, best)

    def _place_curvature(self, state: Tensor, pulls: Pulls, tables: Tables) -> tuple[Tensor, Tensor]:
        """Place the likeliest curvature. Also returns its correlation [1, 1]."""
        rows = tables.curvature_direct * pulls[0] + tables.curvature_crossed * pulls[1]
        correlation = (rows @ tables.curvature_columns).reshape(1, -1)
        best = correlation.argmax(dim=1)
        state = torch.addmm(state, tables.curvature_points.index_select(0, best), self.eye[1:4])
        return state, correlation.index_select(1, best)

    def _refine(self, state: Tensor, jacobian: Tensor, residual: Tensor, doublings: int) -> tuple[Tensor, Tensor]:
        """One Gauss-Newton step. Phases are solved for times their amplitude, so all rows weigh alike."""
        normal = functional.linear(jacobian, jacobian, self.ridge)
        change = neumann_solve(normal, functional.linear(residual, jacobian), doublings, self.tier.series_step)
        amplitudes = torch.addmm(self.least_scale, state + change, self.amplitude_to_phases)
        state = state + (change / amplitudes).clamp(-MAX_STEP_RAD, MAX_STEP_RAD)
        return state, torch.addmm(residual, change, jacobian, alpha=-1)
