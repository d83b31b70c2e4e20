"""The IRS's tracker: one step of an extended Kalman filter, whose noise settings a DWCG block gives.

state.py describes the state. The block reads each token's covariance, and how far the samples have lately moved it, and
says how much surprise to allow for in this map: in each of the token's numbers alone, and in step with the other beams,
as when the user changes pace. That there is a frame at all is a clue too, since the sender is silent while all is well.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.beam.finder import constant
from psi_codecs.layers import DwcgBlock
from psi_codecs.track.state import (
    ACCELERATION,
    AMPLITUDE,
    COMMON_TOKENS,
    MOTION,
    PHASE,
    SLOTS,
    TURN,
    VALUES,
)

TOKEN_CLUES, FRAME_CLUES = 25, 7
INVERSE_STEPS = 13  # enough for a condition number of about 4,000
MEMORY_RATE, SURPRISE_RATE = 0.06, 0.3  # of the running means, from map to map
MAX_POWER = 2.5  # of all beams together: two that all but cancel could otherwise grow without bound
STEADYING = 0.7  # keeps the correlation of weak or faded samples from turning the field
JUMP_VARIANCE = 3.0  # of a fresh common phase

# The settings that were made by hand, which training starts from: standard deviations for one map.
OWN_NOISE = (0.008, 0.03, 0.01, 0.01, 0.003, 0.01, 0.001, 0.001)
SHARED_NOISE = (0.001, 0.02, 0.005, 0.005, 0.01, 0.02, 0.002, 0.002)
PACE_NOISE, MODEL_ERROR = 0.1, 0.2  # the first as a share of each beam's acceleration; the second for a symbol


def newton_schulz_inverse(matrix: Tensor, eye: Tensor) -> Tensor:
    """Of a positive definite matrix [n, n], with no operator but products. It corrects its own rounding errors.

    If it has not converged it is too small, so the filter errs towards trusting the samples less.
    """
    inverse: Tensor = eye / torch.linalg.vector_norm(matrix, dim=(0, 1), keepdim=True)
    for _ in range(INVERSE_STEPS):
        inverse = torch.addmm(inverse, inverse @ matrix, inverse, beta=2, alpha=-1)
    return inverse


class NoiseNetwork(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed, self.context = nn.Linear(TOKEN_CLUES, width), nn.Linear(width + FRAME_CLUES, width)
        self.block = DwcgBlock(width)
        self.head = nn.Linear(width, 2 * SLOTS + 2)
        self.confidence = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))
        self.by_hand = constant(torch.tensor([*OWN_NOISE, *SHARED_NOISE, PACE_NOISE, MODEL_ERROR]))
        with torch.no_grad():
            self.head.weight.zero_()
            self.head.bias.zero_()

    def forward(self, clues: Tensor, frame_clues: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        """Clues [T, C] and [1, C'], and each token's share of the power [1, T] -> settings [T, 18], a logit [1, 1]."""
        tokens = functional.gelu(self.embed(clues))
        tokens = self.block(tokens + self.context(torch.cat([shares @ tokens, frame_clues], dim=1)))
        return self.by_hand * (4 * torch.tanh(self.head(tokens) / 4)).exp(), self.confidence((shares @ tokens).detach())


class Tracker(nn.Module):
    """One map of one stream. Training maps it over a batch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.noise = NoiseNetwork(width)
        eye, motion = torch.eye(SLOTS), torch.from_numpy(MOTION)
        self.eye, self.motion = constant(eye), constant(motion)
        self.turning = constant(motion * eye[PHASE, :, None])
        self.complex_amplitude = constant((eye[AMPLITUDE] + eye[PHASE])[None])
        self.paced = constant((eye[ACCELERATION] + eye[TURN])[None])
        self.curvature_slots = constant(torch.tensor([[0, 1, 1, 1, 0, 1, 1, 1], [1, 1, 1, 1, 0, 0, 0, 0]]))
        self.squares = constant(torch.stack([eye[AMPLITUDE], eye[ACCELERATION], eye[-1] + eye[-2]], dim=1))

    def forward(
        self,
        mean: Tensor,
        covariance: Tensor,
        memory: Tensor,
        flags: Tensor,
        samples_received: Tensor,
        samples_reliability: Tensor,
        sample_terms: Tensor,
        surface_terms: Tensor,
    ) -> tuple[Tensor, ...]:
        """The state at the last map, and this map's samples -> the field [2, M], a confidence, and the new state.

        `mean` [T, 8] has been moved on to this map already. `flags` [1, 5] say whether a map has passed, the common
        phase is fresh, there is a curvature, the common phase is free, and the surface has 3 bits or more. The samples
        are [1, 2n] at unit power. `sample_terms` [16, 2n] are the layout's, the quadrature's phase, and ones.
        """
        mean, covariance, memory, logit = self.step(
            mean, covariance, memory, flags, samples_received, samples_reliability, sample_terms
        )
        return self.field(mean, surface_terms), logit.sigmoid(), mean, covariance, memory

    def field(self, mean: Tensor, surface_terms: Tensor) -> Tensor:
        """[2, M], from the beam codec's `surface_terms` [11, 2M]."""
        common = functional.pad(mean[:COMMON_TOKENS, :VALUES].reshape(1, -1), (0, 1), value=1.0)
        shared = common[:, :1] + common[:, 1:] @ surface_terms[3:]
        phases = torch.addmm(shared, mean[COMMON_TOKENS:, PHASE:VALUES], surface_terms[:3])
        return (mean[COMMON_TOKENS:, :1].T @ phases.cos()).reshape(2, -1)

    def step(
        self,
        mean: Tensor,
        covariance: Tensor,
        memory: Tensor,
        flags: Tensor,
        received: Tensor,
        reliability: Tensor,
        terms: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        passed, fresh, curved = flags[:, :3].split(1, dim=1)
        is_beam = functional.pad(torch.ones_like(mean[COMMON_TOKENS:, :1]), (0, 0, COMMON_TOKENS, 0))
        first = functional.pad(self.eye[:1], (0, 0, 0, mean.shape[0] - 1))  # the place of the common phase
        amplitude = is_beam * mean[:, :1]
        # The common phase may be too far off for a linear update, so the filter is linearised at its best match.
        expected, turned, _ = self._measure(mean, terms)
        matched = received / (1.15 - reliability)
        jump = torch.atan2(
            functional.linear(matched, turned), functional.linear(matched, expected) + STEADYING * (1.001 - fresh)
        )
        expected, turned, jacobian = self._measure(mean + jump * first, terms)
        mean = mean + fresh * jump * first
        error = received - reliability * (
            expected - (1 - fresh) * jump * turned
        )  # the innovation, times the reliability
        heard = reliability.sum(dim=1, keepdim=True)
        surprise = functional.linear(error / (reliability + 0.1), error) / (heard + 0.5)

        variances = covariance.diagonal().reshape(-1, SLOTS)
        powers = torch.cat(
            [variances, memory, (mean * mean) @ self.squares, memory[:, :VALUES] / (memory[:, VALUES:-1] + 1e-6)], dim=1
        )
        clues = torch.cat([(powers.clamp(min=0) + 1e-6).log() / 4 + 1.5, is_beam], dim=1)
        frame_clues = torch.cat([flags, (torch.cat([heard, surprise], dim=1) + 0.02).log() / 2], dim=1)
        shares = (amplitude * amplitude + 0.01 * is_beam).T
        shares = shares / shares.sum(dim=1, keepdim=True)
        settings, logit = self.noise(clues, frame_clues, shares)

        covariance = self._predict(covariance, mean, amplitude, is_beam, settings, passed, curved)
        covariance = covariance + JUMP_VARIANCE * fresh * (first.reshape(-1, 1) * first.reshape(1, -1))
        model_error = (shares @ settings[:, -1:]) ** 2
        weight = torch.sqrt(2 / ((reliability + 1e-6) * (1 + 1e-4 - reliability * (1 - model_error))))
        jacobian = jacobian * (weight * reliability)
        crossed = covariance @ jacobian
        eye = torch.eye(received.shape[1], device=received.device)
        gain = crossed @ newton_schulz_inverse(torch.addmm(eye, jacobian.T, crossed), eye)
        shift, learnt = functional.linear(error * weight, gain).reshape(-1, SLOTS), functional.linear(gain, crossed)
        covariance = covariance - learnt

        recent = torch.cat([(shift * shift)[:, :VALUES], learnt.diagonal().reshape(-1, SLOTS)[:, :VALUES]], dim=1)
        usual_surprise = memory[:, -1:] + SURPRISE_RATE * heard / (heard + 1) * (surprise - memory[:, -1:])
        memory = torch.cat([memory[:, :-1] + MEMORY_RATE * (recent - memory[:, :-1]), usual_surprise], dim=1)
        return self._shifted(mean, shift), (covariance + covariance.T) / 2, memory, logit

    def _measure(self, mean: Tensor, terms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The samples [1, 2n] that the state expects, the same a quarter turn on, and their Jacobian [8T, 2n]."""
        common_terms, is_field = torch.cat([terms[-1:], terms[7:14]]), terms[:1]
        common = torch.addmm(terms[14:15], mean[:COMMON_TOKENS, :VALUES].reshape(1, -1), common_terms)
        phases, amplitude = torch.addmm(common, mean[COMMON_TOKENS:, PHASE:], terms[:7]), mean[COMMON_TOKENS:, :1]
        along, across = phases.cos() * is_field, (phases + math.pi / 2).cos() * is_field
        expected = amplitude.T @ along + (1 - is_field) * common.cos()
        turned = amplitude.T @ across - (1 - is_field) * common.sin()
        of_beams = torch.cat([along[:, None], across[:, None], (amplitude * across)[:, None] * terms[1:7]], dim=1)
        of_common = functional.pad(
            (turned * common_terms).reshape(COMMON_TOKENS, VALUES, -1), (0, 0, 0, SLOTS - VALUES)
        )
        return expected, turned, torch.cat([of_common, of_beams]).flatten(0, 1)

    def _predict(
        self,
        covariance: Tensor,
        mean: Tensor,
        amplitude: Tensor,
        is_beam: Tensor,
        settings: Tensor,
        passed: Tensor,
        curved: Tensor,
    ) -> Tensor:
        """F P F' + Q, where F is block diagonal, and Q is a diagonal plus nine columns that the beams share."""
        motion = self.eye + passed * (self.motion + (is_beam * (amplitude - 1))[..., None] * self.turning)
        for _ in range(2):
            covariance = (motion @ covariance.unflatten(0, (-1, SLOTS))).flatten(0, 1).T
        scale = passed * is_beam * (1 + self.complex_amplitude * (amplitude - 1))
        of_curvature = functional.pad(
            0.3 * passed * curved * self.curvature_slots, (0, 0, 0, mean.shape[0] - COMMON_TOKENS)
        )
        own = settings[:, :SLOTS] * (scale + 0.2 * passed * is_beam * self.complex_amplitude + of_curvature)
        shared = (settings[:, SLOTS : 2 * SLOTS] * scale)[..., None] * self.eye
        pace = settings[:, -2:-1] * mean[:, ACCELERATION, None] * scale * self.paced
        columns = torch.cat([shared, pace[..., None]], dim=2).flatten(0, 1)
        diagonal = torch.eye(columns.shape[0], device=mean.device) * (own * own).reshape(1, -1)
        return torch.addmm(covariance + diagonal, columns, columns.T)

    def _shifted(self, mean: Tensor, shift: Tensor) -> Tensor:
        """A beam's first two shifts are those of its complex amplitude, along and across it."""
        moved, amplitude, across = mean + shift, mean[COMMON_TOKENS:, :1], shift[COMMON_TOKENS:, 1:2]
        turn = amplitude.T @ across / (amplitude.T @ amplitude + 0.05)  # that all share, which may be large
        along, across = moved[COMMON_TOKENS:, :1] + 1e-6, across - turn * amplitude
        phase = mean[COMMON_TOKENS:, 1:2] + turn + torch.atan2(across, along)
        powers = along * along + across * across
        size = torch.sqrt(powers * (MAX_POWER / powers.sum(dim=0, keepdim=True)).clamp(max=1.0))
        return torch.cat([moved[:COMMON_TOKENS], torch.cat([size, phase, moved[COMMON_TOKENS:, 2:]], dim=1)])
