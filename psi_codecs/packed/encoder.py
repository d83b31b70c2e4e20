"""The packed codec's encoder, which holds the table of designs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import nn

from psi_codecs.base import EncodedBatch
from psi_codecs.model import Encoder
from psi_codecs.packed.layout import CELL_LIMITS, TABLE_SNRS_DB, Packing, best_mix, gain_limits
from psi_codecs.packed.trial import expected_agreement
from shared.arrays import Floats, Integers, States
from shared.link.frames import StreamSettings
from shared.scores import Objective
from shared.surface import MAX_BITS

# (elements, symbols) of each kind of group, from the fewest symbols per element to the most.
KINDS = ((1, 0), *((elements, 1) for elements in range(8, 0, -1)), (1, 2), (1, 4), (1, 6), (1, 8))
MAX_DESIGNS = 512
FORECAST_STEP_DB = 0.25  # forecasts round the SNR down, so that one that changes with every map needs few simulations


class PackedEncoder(Encoder):
    def __init__(self) -> None:
        super().__init__()
        choices = (len(Objective), len(CELL_LIMITS), MAX_BITS, len(TABLE_SNRS_DB), len(KINDS))
        self.levels = nn.Buffer(torch.zeros(MAX_DESIGNS, 8, dtype=torch.int16))
        self.speeds = nn.Buffer(torch.zeros(MAX_DESIGNS, 4, dtype=torch.int16))
        self.span_percent = nn.Buffer(torch.zeros(MAX_DESIGNS, dtype=torch.int16))
        self.horseshoe = nn.Buffer(torch.zeros(MAX_DESIGNS, dtype=torch.int16))
        self.best = nn.Buffer(torch.full(choices, -1, dtype=torch.int16))
        self.cost = nn.Buffer(torch.zeros(choices, dtype=torch.int32))

    @property
    def table(self) -> dict[str, Integers]:
        return {name: buffer.numpy() for name, buffer in self.named_buffers()}

    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        return _PackedBatch(self, states, settings)


@lru_cache(maxsize=16)
def _packing(encoder: PackedEncoder, settings: StreamSettings) -> Packing:
    return Packing(settings, encoder.table)


@lru_cache(maxsize=4096)
def _expected_gain(encoder: PackedEncoder, settings: StreamSettings) -> float:
    """The same for every map. Symbols left over for repeats, which only help, are not counted."""
    link = replace(settings.link, snr_db=settings.link.snr_db // FORECAST_STEP_DB * FORECAST_STEP_DB)
    total = sum(
        elements * expected_agreement(design, settings.surface.bits, settings.objective, link)
        for design, elements in best_mix(settings, encoder.table)
        if elements
    )
    return max(total / settings.surface.elements, 0) ** 2


@dataclass
class _PackedBatch(EncodedBatch):
    encoder: PackedEncoder
    states: States
    settings: StreamSettings

    def latents(self, indices: Integers, symbols: int) -> Floats:
        return _packing(self.encoder, self.settings.at(symbols)).encode(self.states[indices])

    def expected_gains(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        gains = [_expected_gain(self.encoder, self.settings.at(length)) for length in lengths]
        return np.array([gains]).repeat(len(indices), axis=0)

    def gain_limits(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        return gain_limits(self.settings, lengths)[None].repeat(len(indices), axis=0)
