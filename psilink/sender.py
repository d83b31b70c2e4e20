"""The Python interface that the gRPC client and the simulator share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from psilink.maps.interpret import Reading, interpret
from shared.arrays import States
from shared.delivery import Delivery
from shared.link import Link
from shared.options import SendOptions
from shared.scores import Objective
from shared.surface import Surface


class Sender(ABC):
    def send(
        self,
        maps: ArrayLike,
        *,
        bits: int | None = None,
        unit: str | None = None,
        codec: str | None = None,
        rate: float | None = None,
        symbols: int | None = None,
        max_loss_db: float | None = None,
        snr_db: float = Link.snr_db,
        channel: str = Link.channel,
        rician_k_db: float = Link.rician_k_db,
        fading: str = Link.fading,
        receiver: str = Link.receiver,
        objective: str = Objective.GAIN,
        seed: int | None = None,
        first_index: int = 0,
    ) -> Delivery:
        """Deliver one map [H, W] or a stack [N, H, W]. The result's `states` are uint8 [N, H, W].

        The values and options mean what they do on the command line. With a `seed`, map i meets the
        fading and noise of (seed, first_index + i); without one, every call draws afresh.

        Raises `InputError` for maps or options that cannot be used, and `NodeError` if a node fails.
        """
        options = SendOptions(
            codec=codec,
            rate=rate,
            symbols=symbols,
            max_loss_db=max_loss_db,
            link=Link(snr_db, channel, rician_k_db, fading, receiver),
            objective=objective,
            seed=seed,
        )
        read = interpret(np.asarray(maps), Reading(bits=bits, unit=unit))
        return Delivery.join(list(self.stream(read.states, read.surface, options, first_index)))

    @abstractmethod
    def stream(
        self, states: States, surface: Surface, options: SendOptions, first_index: int = 0
    ) -> Iterator[Delivery]:
        """Deliver states [N, H, W] in order, yielding each batch as it lands."""
