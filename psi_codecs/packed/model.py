"""How the packed codec's designs are searched for, and its decoder exported."""

import io
import itertools
from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel

from psi_codecs.model import Graph, ModelRequest, SearchedModel
from psi_codecs.packed.codec import PackedCodec
from psi_codecs.packed.decoder import PackedDecoder
from psi_codecs.packed.encoder import KINDS, PackedEncoder
from psi_codecs.packed.layout import CELL_LIMITS, TABLE_FILE, TABLE_SNRS_DB, Design
from psi_codecs.packed.trial import Trial
from shared.link.channel import Channel, LinkModel
from shared.link.frames import StreamSettings
from shared.scores import Objective
from shared.surface import MAX_BITS, Surface

AWGN_WEIGHT = 0.15  # in a geometric mean with the error on Rayleigh, which is the default channel
COST_UNITS = 1e7  # costs are stored as integers


class PackedConfig(BaseModel, frozen=True):
    trial_groups: int = 1500  # for each design, link and depth


class PackedModel(SearchedModel):
    codec = PackedCodec
    Config = PackedConfig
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
                        table["best"][at], table["cost"][at] = numbers.setdefault(designs[index], len(numbers)), cost
            yield done / len(cases)
        for design, number in numbers.items():
            table["levels"][number, : design.elements] = design.levels
            table["speeds"][number, : len(design.speeds)] = design.speeds
            table["span_percent"][number] = round(100 * design.span)
            table["horseshoe"][number] = design.horseshoe

    def files(self) -> dict[str, bytes]:
        content = io.BytesIO()
        np.savez_compressed(content, allow_pickle=False, **self.encoder.table)
        return {TABLE_FILE: content.getvalue()}

    def graphs(self) -> Iterator[Graph]:
        examples = [
            StreamSettings(Surface(16, 16, 4), 640),
            StreamSettings(Surface(4, 4, 8), 7, objective=Objective.NMSE),
            StreamSettings(Surface(5, 7, 1), 3),
        ]
        ranks = {"symbols": 2, "scorer": 2, "priors": 1, "moments": 2}
        axes = {f"{part}_{name}": range(rank) for part in ("first", "second") for name, rank in ranks.items()}
        vectors = ("received", "reliability", "symbol_slots", "element_slots", "element_turns")
        yield Graph(PackedDecoder(), ["phasors"], examples, axes | dict.fromkeys(vectors, range(1)))


def _cost(trial: Trial, snr_db: float, objective: str) -> int:
    """The error on Rayleigh and, counting less, on AWGN: the receiver is not told which it has."""
    errors = (trial.errors_rad(LinkModel(snr_db, channel)) for channel in (Channel.AWGN, Channel.RAYLEIGH))
    awgn, rayleigh = (np.mean(1 - np.cos(each) if objective == Objective.GAIN else each**2) for each in errors)
    # Where AWGN is error-free, fading still has to decide.
    return int(COST_UNITS * max(awgn, rayleigh / 16) ** AWGN_WEIGHT * rayleigh ** (1 - AWGN_WEIGHT))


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
