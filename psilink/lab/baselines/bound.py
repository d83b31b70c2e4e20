"""What no scheme can beat on independent, uniform states."""

import math

import numpy as np

from shared.link.channel import LinkModel, capacity_bits
from shared.scores import decibels
from shared.surface import Surface

LABEL = "Shannon bound (uniform maps)"


def shannon_bound(surface: Surface, symbols: int, link: LinkModel) -> dict[str, float]:
    """Each score's rate-distortion limit for large surfaces, at the link's capacity."""
    budget_bits = capacity_bits(link) * symbols / surface.elements
    phases_rad = surface.phases_rad(np.arange(surface.levels))
    # For the cosine, the best error has p(e) ~ exp(kappa * cos e), which takes B - H(e) bits.
    kappas = np.geomspace(1e-4, 1e6, 2000)[:, None]
    weights = np.exp(kappas * (np.cos(phases_rad) - 1))
    errors = weights / weights.sum(axis=1, keepdims=True)
    rates_bits = surface.bits + (errors * np.log2(errors + 1e-300)).sum(axis=1)
    agreement = float(np.interp(budget_bits, rates_bits, errors @ np.cos(phases_rad)))
    # For the squared error, Shannon's lower bound, less the 1/12 of a step that discrete states save.
    squared_error = math.tau / math.e * 4**-budget_bits - surface.step_rad**2 / 12
    return {"gain_loss_db": abs(decibels(agreement**2)), "nmse_db": decibels(squared_error / np.mean(phases_rad**2))}
