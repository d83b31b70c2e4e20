"""Simulating one design on one link, for the search and for forecasts."""

from functools import lru_cache

import numpy as np
import torch

from psi_codecs.packed.decoder import matched_and_snr, posterior_means
from psi_codecs.packed.layout import Codebook, Design
from shared.arrays import Floats
from shared.link.channel import Draw, LinkModel, random_draw
from shared.surface import Surface

FORECAST_GROUPS = 8192


class Trial:
    """Random groups of one design, ready to cross any link."""

    def __init__(self, design: Design, bits: int, objective: str, groups: int) -> None:
        self._codebook, self._surface = Codebook(design, bits, objective), Surface(2, 2, bits)
        self._states = np.random.default_rng(0).integers(1 << bits, size=(groups, design.elements), dtype=np.uint8)
        self._sent = self._codebook.points[self._codebook.cells(self._states)].astype(np.float32)

    def errors_rad(self, link: LinkModel) -> Floats:
        """The error of the state that each element takes [groups * elements], not wrapped."""
        groups, symbols = self._sent.shape
        draw = Draw(*(part[:, :symbols] for part in _trial_draw(link, groups)))
        evidence = matched_and_snr(torch.from_numpy(draw.receive(self._sent)), torch.from_numpy(draw.reliability))
        tables = map(torch.from_numpy, self._codebook.decoder_tables.values())
        real, imag, angle = posterior_means(*evidence, *tables).numpy().T
        taken = self._surface.nearest_states(np.arctan2(imag, real) + angle)
        errors_rad: Floats = (taken.astype(np.float32) - self._states.ravel()) * self._surface.step_rad
        return errors_rad


@lru_cache(maxsize=8)
def _trial_draw(link: LinkModel, groups: int) -> Draw[Floats]:
    """A draw [groups, 8] in which a group's symbols fade apart, as they do in a frame."""
    draw = random_draw([link], 16, np.random.default_rng(1), frames=groups)
    return Draw(*(part[:, ::2] for part in draw))


@lru_cache(maxsize=1024)
def expected_agreement(design: Design, bits: int, objective: str, link: LinkModel) -> float:
    """An element's mean cosine of error, less two standard errors of that estimate."""
    cosines = np.cos(Trial(design, bits, objective, FORECAST_GROUPS).errors_rad(link))
    return float(cosines.mean() - 2 * cosines.std() / np.sqrt(FORECAST_GROUPS))
