"""The packed codec's receiver: each element's posterior mean."""

import torch
from torch import Tensor, nn


def posterior_means(matched: Tensor, snr: Tensor, scorer: Tensor, priors: Tensor, moments: Tensor) -> Tensor:
    """Groups' matched-filter outputs and SNRs, both [G, symbols] -> their elements' moments [G * elements, 3]."""
    return (torch.addmm(priors, torch.cat([matched, snr], dim=1), scorer).softmax(dim=1) @ moments).reshape(-1, 3)


def matched_and_snr(received: Tensor, reliability: Tensor) -> tuple[Tensor, Tensor]:
    """A symbol x has the log-likelihood matched * x - snr * x^2 / 2."""
    noise_share = 1 + 2e-7 - reliability
    return received / noise_share, reliability / noise_share


class PackedDecoder(nn.Module):
    def forward(
        self,
        received: Tensor,
        reliability: Tensor,
        first_symbols: Tensor,
        first_scorer: Tensor,
        first_priors: Tensor,
        first_moments: Tensor,
        second_symbols: Tensor,
        second_scorer: Tensor,
        second_priors: Tensor,
        second_moments: Tensor,
        symbol_slots: Tensor,
        element_slots: Tensor,
        element_turns: Tensor,
    ) -> Tensor:
        """Its codec's frame inputs and tables -> phasors [2, M]."""
        # Log-likelihoods of repeats add.
        matched, snr = (
            torch.zeros_like(each).scatter_add(0, symbol_slots, each) for each in matched_and_snr(received, reliability)
        )
        parts = (
            (first_symbols, first_scorer, first_priors, first_moments),
            (second_symbols, second_scorer, second_priors, second_moments),
        )
        means = torch.cat([posterior_means(matched[at], snr[at], *cells) for at, *cells in parts])
        real, imag, angle = means.index_select(0, element_slots).unbind(dim=1)
        cos, sin = (angle - element_turns).cos(), (angle - element_turns).sin()
        return torch.stack([real * cos - imag * sin, real * sin + imag * cos])
