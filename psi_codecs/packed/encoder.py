"""The packed codec's encoder, which holds the table of designs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import nn

from psi_codecs.model import Encoder, ForecastingBatch
from psi_codecs.packed.layout import CELL_LIMITS, TABLE_SNRS_DB, Packing, best_mix
from psi_codecs.packed.trial import expected_agreement
from shared.arrays import Floats, Integers, States
from shared.link.channel import LinkModel
from shared.link.frames import Header
from shared.scores import Objective
from shared.surface import MAX_BITS, Surface

# (elements, symbols) of each kind of group, from the fewest symbols per element to the most.
KINDS = ((1, 0), *((elements, 1) for elements in range(8, 0, -1)), (1, 2), (1, 4), (1, 6), (1, 8))
MAX_DESIGNS = 512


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

    def read(self, states: States, surface: Surface, link: LinkModel, objective: str) -> ForecastingBatch:
        return _PackedBatch(self, states, surface, link, objective)


@lru_cache(maxsize=16)
def _packing(encoder: PackedEncoder, header: Header) -> Packing:
    return Packing(header, encoder.table)


@lru_cache(maxsize=4096)
def _expected_gain(encoder: PackedEncoder, header: Header, link: LinkModel) -> float:
    """The same for every map. Symbols left over for repeats, which only help, are not counted."""
    total = sum(
        elements * expected_agreement(design, header.surface.bits, header.objective, link)
        for design, elements in best_mix(header, encoder.table)
        if elements
    )
    return max(total / header.surface.elements, 0) ** 2


@dataclass
class _PackedBatch(ForecastingBatch):
    encoder: PackedEncoder
    states: States
    surface: Surface
    link: LinkModel
    objective: str

    def latents(self, indices: Integers, symbols: int) -> Floats:
        return _packing(self.encoder, self._header(symbols)).encode(self.states[indices])

    def expected_gains(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        gains = [_expected_gain(self.encoder, self._header(length), self.link) for length in lengths]
        return np.tile(gains, (len(indices), 1))

    def gain_limits(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """The gain on uniform states is at most the nats that each element gets, or twice that with one bit."""
        capacity_nats = math.log1p(1 / self.link.noise_power) / 2
        nats = capacity_nats * np.array(lengths) / self.surface.elements
        return np.tile(nats * (2 if self.surface.bits == 1 else 1), (len(indices), 1))

    def _header(self, symbols: int) -> Header:
        return Header("", self.surface, symbols, self.link.noise_power, self.objective)
