"""What a benchmark sends: generated maps, and the frames that the IRS would get for them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bs_encoder.courier import Courier
from bs_encoder.plan import make_plan
from bs_encoder.station import BaseStation
from bs_encoder.transmission import Transmission
from irs_decoder.runtime import Decoders
from psilink.bench.timing import Call
from shared.arrays import States
from shared.delivery import MAX_REQUEST_ELEMENTS
from shared.link.frames import Ack, AnyFrame, Frame
from shared.maps.scenarios import generate
from shared.models.catalog import Catalog
from shared.options import SendOptions
from shared.surface import Surface

MAX_MAPS = 256


class Workload:
    def __init__(
        self, models: Sequence[Path], scenario: str, surface: Surface, options: SendOptions, count: int = MAX_MAPS
    ) -> None:
        self.catalog, self.surface, self.options = Catalog(models), surface, options
        count = min(count, MAX_REQUEST_ELEMENTS // surface.elements)
        self.maps = generate(scenario, count, surface, np.random.default_rng(0))
        self.frames: list[Frame] = []
        self._decoders = Decoders(self.catalog)
        self._station = BaseStation(self.catalog, self._decoders.decode)
        self._station.send(self.maps, make_plan(self.catalog, surface, options), self._record)

    def one_map(self, number: int) -> States:
        """[1, H, W]"""
        return self.maps[number % len(self.maps), None]

    def one_frame(self, number: int) -> Frame:
        return self.frames[number % len(self.frames)]

    def decode(self, number: int) -> object:
        """From a frame's symbols to states."""
        return self._decoders.decode(self.one_frame(number))

    def encoder(self, options: SendOptions) -> Call:
        """From one map's states to its symbols, with whatever choice of codec and length `options` leave."""

        def encode(number: int) -> object:
            plan = make_plan(self.catalog, self.surface, options)
            offers = self._station.offers(self.one_map(number), plan)
            return Transmission(offers, plan, Courier(self._record, self.surface, options, 0)).encode(np.arange(1))

        return encode

    def _record(self, frame: AnyFrame, surface: Surface) -> Ack:
        assert isinstance(frame, Frame)
        self.frames.append(frame)
        return Ack(self._decoders.decode(frame), 0.0)
