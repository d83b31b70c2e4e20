"""Both nodes' work in one process, with the same code and the same results, and no budgets."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from bs_encoder.plan import make_plan
from bs_encoder.station import BaseStation
from irs_decoder.controller import Controller
from irs_decoder.drivers.virtual import VirtualSurface
from irs_decoder.runtime import Decoders
from psilink.sender import Sender
from shared.arrays import States
from shared.delivery import Delivery
from shared.errors import InputError
from shared.link.frames import Ack, AnyFrame
from shared.maps.batching import batches
from shared.models.catalog import Catalog
from shared.options import SendOptions
from shared.surface import Surface


class Simulator(Sender):
    def __init__(self, models: Iterable[Path | str] = ()) -> None:
        """`models` are bundle folders to use beside the shipped ones."""
        catalog = Catalog(map(Path, models))
        decoders = Decoders(catalog)
        self.station = BaseStation(catalog, decoders.decode)
        self._controller = Controller(decoders, VirtualSurface())

    def stream(
        self, states: States, surface: Surface, options: SendOptions, first_index: int = 0
    ) -> Iterator[Delivery]:
        if options.irs is not None:
            raise InputError("a simulation has one surface, with no name")
        plan = make_plan(self.station.catalog, surface, options)
        for batch in batches(states):
            yield self.station.send(batch, plan, self._apply, first_index)
            first_index += len(batch)

    def _apply(self, frame: AnyFrame, surface: Surface) -> Ack:
        return self._controller.apply(frame, time.perf_counter())
