"""The beam codec's prompt-free decoder: find the beams, gate them with a DWCG block, and sum them."""

import numpy as np
import torch
from torch import Tensor, nn

from psi_codecs.beam.config import Tier
from psi_codecs.beam.finder import CURVATURE_TOKENS, QUADRATURE_TERM, BeamFinder, Layout, Tables, constant
from psi_codecs.beam.tables import beam_tables, distinct_samples
from psi_codecs.layers import DwcgBlock
from shared.arrays import Floats, Integers
from shared.link.receiver import combine_repeats
from shared.surface import Surface

FRAME_CLUES = 6  # the finder's three figures, the sum of the reliabilities, and the surface's two sides


class Gates(nn.Module):
    """How much of each token to keep, from its power beside that of the others, the residual and noise."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own_power, self.frame_powers = nn.Linear(1, width, bias=False), nn.Linear(2, width, bias=False)
        self.block = DwcgBlock(width)
        self.head = nn.Linear(width, 1)
        with torch.no_grad():  # logarithms of powers reach -9, and every gate starts open
            self.own_power.weight *= 0.3
            self.frame_powers.weight *= 0.3
            self.head.weight.zero_()
            self.head.bias.fill_(1)

    def forward(self, powers: Tensor, frame_powers: Tensor, position: Tensor) -> Tensor:
        """Token powers [T, 1], frame powers [1, 2] and a position embedding [T, E] -> gates [T, 1]."""
        tokens = torch.addmm(position, powers.log(), self.own_power.weight.T)
        gates: Tensor = self.head(self.block(tokens + self.frame_powers(frame_powers.clamp(1e-4, 10.0).log())))
        return gates


class Confidence(nn.Module):
    """The logit of the probability that a frame has not failed, as `config.FAILURE_SHARE` defines it."""

    def __init__(self, clues: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(clues, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
        )

    def forward(self, clues: Tensor) -> Tensor:
        """Powers and counts [n, clues] -> [n, 1]."""
        logits: Tensor = self.layers((clues + 1e-3).log())
        return logits


class BeamDecoder(nn.Module):
    """Decodes one frame of one tier. Training maps it over a batch."""

    def __init__(self, tier: Tier, gates: Gates | None, confidence_width: int = 1) -> None:
        super().__init__()
        self.finder, self.gates = BeamFinder(tier), gates
        self.confidence = Confidence(CURVATURE_TOKENS + tier.beams + FRAME_CLUES, confidence_width)
        token, wave, is_amplitude, term = Layout.of(tier)
        tokens = torch.arange(CURVATURE_TOKENS + tier.beams)[:, None]
        self.position = nn.Parameter(0.3 * torch.randn(len(tokens), gates.head.in_features if gates else 0))
        # A beam's gate scales its amplitude, and token 1's the cubic terms. The quadratic terms can be
        # tens of radians, where a gate of 0.99 would ruin them, so they have none.
        has_power = (token == tokens) & (is_amplitude | (token == 1))
        is_gated = has_power & (tokens > 0)
        self.to_powers, self.least_power = constant(has_power), constant(torch.full((len(tokens), 1), 1e-4))
        self.to_entries, self.ungated = constant(is_gated), constant(~is_gated.any(dim=0, keepdim=True))
        beams = torch.arange(1, tier.beams + 1)[:, None]
        self.to_amplitudes = constant(((wave == beams) & is_amplitude).T)
        self.beam_phases = constant(((wave == beams) | (wave == 0)) & ~is_amplitude)
        terms = torch.eye(QUADRATURE_TERM + 1)
        self.to_terms, self.quadrature = constant(terms[term]), constant(terms[QUADRATURE_TERM])

    def forward(
        self,
        samples_received: Tensor,
        samples_reliability: Tensor,
        surface_terms: Tensor,
        sample_terms: Tensor,
        swapped_pairs: Tensor,
        slope_direct: Tensor,
        slope_crossed: Tensor,
        slope_columns: Tensor,
        slope_points: Tensor,
        curvature_direct: Tensor,
        curvature_crossed: Tensor,
        curvature_columns: Tensor,
        curvature_points: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Its codec's inputs -> the beams' sum [2, M], real parts and then imaginary; and its confidence [1, 1]."""
        tables = Tables(
            sample_terms, swapped_pairs, slope_direct, slope_crossed, slope_columns, slope_points,
            curvature_direct, curvature_crossed, curvature_columns, curvature_points,
        )  # fmt: skip
        field, clues = self.decode(samples_received, samples_reliability, surface_terms, tables)
        return field, self.confidence(clues).sigmoid()

    def decode(
        self, received: Tensor, reliability: Tensor, surface_terms: Tensor, tables: Tables
    ) -> tuple[Tensor, Tensor]:
        """The beams' sum, and the clues [1, C] that its confidence is judged by."""
        state, frame_powers, chi_square = self.finder(received, reliability, tables)
        powers = torch.addmm(self.least_power, self.to_powers, (state * state).T)
        heard, sides = reliability.sum(dim=1, keepdim=True), tables.slope_points[:1].abs()
        clues = torch.cat([powers.T, frame_powers, chi_square, heard, sides], dim=1)
        if self.gates:
            gates = self.gates(powers, frame_powers, self.position)
            state = state * torch.addmm(self.ungated, gates.T, self.to_entries)
        phases = torch.addmm(self.quadrature, self.beam_phases * state, self.to_terms)
        amplitudes = (state @ self.to_amplitudes).clamp(min=1e-6) ** (1 / self.finder.tier.emphasis)
        return (amplitudes @ (phases @ surface_terms).cos()).reshape(2, -1), clues


def decode_batch(
    decoder: BeamDecoder,
    received: Floats,
    reliability: Floats,
    surface: Surface,
    elements: Integers | slice = slice(None),
) -> tuple[Tensor, Tensor]:
    """Frames [n, k] twice -> the beams' sum [n, 2, m] at the m `elements`, and their clues [n, C], in torch."""
    samples, device = distinct_samples(received.shape[1]), decoder.position.device
    frames = np.array([combine_repeats(*frame, 2 * samples) for frame in zip(received, reliability, strict=True)])
    made = beam_tables(surface.grid, samples)
    tables = Tables(*(torch.tensor(made[name], device=device) for name in Tables._fields))
    terms = torch.tensor(made["surface_terms"], device=device).unflatten(1, (2, -1))[..., elements].flatten(1)
    decode = torch.vmap(lambda frame: decoder.decode(frame[0], frame[1], terms, tables))
    fields, clues = decode(torch.tensor(frames[:, :, None], device=device))
    return fields, clues[:, 0]
