"""Both nodes' work in one process, with the same code and the same results."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from bs_encoder.station import BaseStation
from irs_decoder.budgets import Budgets
from irs_decoder.controller import Controller
from irs_decoder.decoder import Decoders
from psilink.sender import Sender
from shared.arrays import States
from shared.catalog import Catalog
from shared.delivery import Delivery, batches
from shared.options import SendOptions
from shared.surface import Surface


class Simulator(Sender):
    def __init__(self, models: Iterable[Path | str] = ()) -> None:
        """`models` are bundle folders to use beside the shipped ones."""
        catalog = Catalog(map(Path, models))
        decoders = Decoders(catalog)
        self.station = BaseStation(catalog, Controller(decoders, Budgets()).apply, decoders.decode)

    def stream(
        self, states: States, surface: Surface, options: SendOptions, first_index: int = 0
    ) -> Iterator[Delivery]:
        for at in batches(len(states), surface):
            yield self.station.send(states[at], surface, options, first_index + at.start)
