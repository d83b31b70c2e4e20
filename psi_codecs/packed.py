"""The packed codec, for maps with no structure: digits packed into symbols, and a posterior-mean receiver.

Nothing is learned. shared/packing.py lays frames out, from a table that `search` makes by simulation.
"""

import io
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from psi_codecs.base import Encoder, ForecastingDraft, Graph, ModelRequest, SearchedCodec
from shared.arrays import Floats, Integers, States
from shared.frame import Header
from shared.link import Channel, Draw, Link, random_draw
from shared.packing import CELL_LIMITS, TABLE_FILE, TABLE_SNRS_DB, Codebook, Design, Packing, best_mix
from shared.scores import Objective
from shared.surface import MAX_BITS, Surface

# (elements, symbols) of each kind of group, from the fewest symbols per element to the most.
KINDS = ((1, 0), *((elements, 1) for elements in range(8, 0, -1)), (1, 2), (1, 4), (1, 6), (1, 8))
MAX_DESIGNS = 512
COST_UNITS = 1e7  # costs are stored as integers
FORECAST_GROUPS = 8192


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
        """Entries of `shared.decoder_inputs` -> phasors [2, M]."""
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


class Trial:
    """Random groups of one design, ready to cross any link."""

    def __init__(self, design: Design, bits: int, objective: str, groups: int) -> None:
        self._codebook, self._surface = Codebook(design, bits, objective), Surface(2, 2, bits)
        self._states = np.random.default_rng(0).integers(1 << bits, size=(groups, design.elements), dtype=np.uint8)
        self._sent = self._codebook.points[self._codebook.cells(self._states)].astype(np.float32)

    def errors_rad(self, link: Link) -> Floats:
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
def _trial_draw(link: Link, groups: int) -> Draw[Floats]:
    """A draw [groups, 8] in which a group's symbols fade apart, as they do in a frame."""
    draw = random_draw([link], 16, np.random.default_rng(1), frames=groups)
    return Draw(*(part[:, ::2] for part in draw))


@lru_cache(maxsize=1024)
def expected_agreement(design: Design, bits: int, objective: str, link: Link) -> float:
    """An element's mean cosine of error, less two standard errors of that estimate."""
    cosines = np.cos(Trial(design, bits, objective, FORECAST_GROUPS).errors_rad(link))
    return float(cosines.mean() - 2 * cosines.std() / np.sqrt(FORECAST_GROUPS))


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

    def draft(self, states: States, surface: Surface, link: Link, objective: str) -> ForecastingDraft:
        return _PackedDraft(self, states, surface, link, objective)


@lru_cache(maxsize=16)
def _packing(encoder: PackedEncoder, header: Header) -> Packing:
    return Packing(header, encoder.table)


@lru_cache(maxsize=4096)
def _expected_gain(encoder: PackedEncoder, header: Header, link: Link) -> float:
    """The same for every map. Symbols left over for repeats, which only help, are not counted."""
    total = sum(
        elements * expected_agreement(design, header.surface.bits, header.objective, link)
        for design, elements in best_mix(header, encoder.table)
        if elements
    )
    return max(total / header.surface.elements, 0) ** 2


@dataclass
class _PackedDraft(ForecastingDraft):
    encoder: PackedEncoder
    states: States
    surface: Surface
    link: Link
    objective: str

    def latents(self, maps: Integers, symbols: int) -> Floats:
        return _packing(self.encoder, self._header(symbols)).encode(self.states[maps])

    def expected_gains(self, maps: Integers, lengths: Sequence[int]) -> Floats:
        gains = [_expected_gain(self.encoder, self._header(length), self.link) for length in lengths]
        return np.tile(gains, (len(maps), 1))

    def gain_limits(self, maps: Integers, lengths: Sequence[int]) -> Floats:
        """The gain on uniform states is at most the nats that each element gets, or twice that with one bit."""
        capacity_nats = math.log1p(1 / self.link.noise_power) / 2
        nats = capacity_nats * np.array(lengths) / self.surface.elements
        return np.tile(nats * (2 if self.surface.bits == 1 else 1), (len(maps), 1))

    def _header(self, symbols: int) -> Header:
        return Header("", self.surface, symbols, self.link.noise_power, self.objective)


class PackedConfig(BaseModel, frozen=True):
    trial_groups: int = 1500  # for each design, link and depth


class PackedCodec(SearchedCodec):
    name = "packed"
    Config = PackedConfig
    auto_objectives = frozenset(Objective)
    config: PackedConfig
    encoder: PackedEncoder

    def __init__(self, config: PackedConfig) -> None:
        super().__init__(config)
        self.encoder = PackedEncoder()

    @classmethod
    def configure(cls, request: ModelRequest) -> PackedConfig:
        return PackedConfig(**cls.variant(request))

    def search(self) -> Iterator[float]:
        """For each kind of group, find the design with the least error on AWGN and Rayleigh together."""
        table, numbers = self.encoder.table, dict[Design, int]()
        cases = list(itertools.product(enumerate(Objective), range(1, MAX_BITS + 1)))
        for done, ((which, objective), bits) in enumerate(cases, start=1):
            designs = _designs(bits, objective)
            trials = [Trial(design, bits, objective, self.config.trial_groups) for design in designs]
            for step, snr_db in enumerate(TABLE_SNRS_DB):
                costs = [_cost(trial, snr_db, objective) for trial in trials]
                for (limit, cells), (column, kind) in itertools.product(enumerate(CELL_LIMITS), enumerate(KINDS)):
                    fitting = [
                        (cost, index)
                        for index, (cost, design) in enumerate(zip(costs, designs, strict=True))
                        if (design.elements, design.symbols) == kind and design.cells <= cells
                    ]
                    if fitting:
                        cost, index = min(fitting)
                        at = which, limit, bits - 1, step, column
                        table["best"][at], table["cost"][at] = (numbers.setdefault(designs[index], len(numbers)), cost)
            yield done / len(cases)
        for design, number in numbers.items():
            table["levels"][number, : design.elements] = design.levels
            table["speeds"][number, : len(design.speeds)] = design.speeds
            table["span_percent"][number] = round(100 * design.span)
            table["horseshoe"][number] = design.horseshoe

    def tables(self) -> dict[str, bytes]:
        content = io.BytesIO()
        np.savez_compressed(content, allow_pickle=False, **self.encoder.table)
        return {TABLE_FILE: content.getvalue()}

    def graphs(self) -> Iterator[Graph]:
        examples = [
            Header("", Surface(16, 16, 4), 640, 0.03),
            Header("", Surface(4, 4, 8), 7, 0.01, Objective.NMSE),
            Header("", Surface(5, 7, 1), 3, 0.1),
        ]
        ranks = {"symbols": 2, "scorer": 2, "priors": 1, "moments": 2}
        axes = {f"{part}_{name}": range(rank) for part in ("first", "second") for name, rank in ranks.items()}
        vectors = ("received", "reliability", "symbol_slots", "element_slots", "element_turns")
        yield Graph(PackedDecoder(), "phasors", examples, axes | dict.fromkeys(vectors, range(1)))


def _cost(trial: Trial, snr_db: float, objective: str) -> int:
    """The error on Rayleigh and, counting less, on AWGN: the receiver is not told which it has."""
    errors = (trial.errors_rad(Link(snr_db, channel)) for channel in (Channel.AWGN, Channel.RAYLEIGH))
    awgn, rayleigh = (np.mean(1 - np.cos(each) if objective == Objective.GAIN else each**2) for each in errors)
    # Where AWGN is error-free, fading still has to decide.
    return int(COST_UNITS * max(awgn, rayleigh / 16) ** 0.15 * rayleigh**0.85)


def _designs(bits: int, objective: str) -> list[Design]:
    states = 1 << bits
    finest = sorted({min(states, limit) for limit in CELL_LIMITS})
    levels: set[tuple[int, ...]] = {(count,) for count in (1, 2, 3, 4, 8, *finest) if count <= states}
    for elements in range(2, 9):
        for coarse in (2, 3, 4, 5, 6, 8, 11, 16):
            for limit in CELL_LIMITS:
                room = min(limit // coarse ** (elements - 1), states)
                lasts = {min(last, room) for last in (coarse, 2 * coarse, 20 * coarse)}
                levels |= {(*[coarse] * (elements - 1), last) for last in lasts if last >= coarse}
    spans = (1.0,) if objective == Objective.GAIN else (0.75, 0.9)  # NMSE punishes a wrap from 0 to 2 pi
    circles = {
        Design((count,), tuple(ratio**power % count or 1 for power in range(circles)), span)
        for count, circles, ratio, span in itertools.product(finest, (1, 2, 3, 4), (1, 2, 3), spans)
    }
    lines = {Design(each, span=span) for each in levels for span in {1.0, 0.85 if len(each) == 2 else 1.0}}
    lines |= {Design((count, count), horseshoe=True) for count in (8, 16) if count <= states}
    return sorted(lines | circles, key=lambda each: (each.cells, repr(each)))
