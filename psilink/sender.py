"""The Python interface that the gRPC client and the simulator share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from shared.arrays import States
from shared.delivery import Delivery
from shared.errors import NodeError
from shared.link.channel import LinkModel
from shared.maps.interpret import Reading, interpret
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
        snr_db: float = LinkModel.snr_db,
        channel: str = LinkModel.channel,
        rician_k_db: float = LinkModel.rician_k_db,
        fading: str = LinkModel.fading,
        receiver: str = LinkModel.receiver,
        objective: str = Objective.GAIN,
        seed: int | None = None,
        first_index: int = 0,
        lossless: bool = False,
        drop: float = 0.0,
        delay_ms: float = 0.0,
        irs: str | None = None,
        live: bool = False,
    ) -> Delivery:
        """Deliver one map [H, W] or a stack [N, H, W]. The result's `states` are uint8 [N, H, W].

        The values and options mean what they do on the command line. With a `seed`, map i meets the
        fading and noise of (seed, first_index + i); without one, every call draws afresh.

        Raises `InputError` for maps or options that cannot be used, and `NodeError` if a node fails. If
        a map is not applied, that is a `NotApplied` with its `outcome`, and no later map is sent.
        """
        options = SendOptions.from_settings(
            codec=codec, rate=rate, symbols=symbols, max_loss_db=max_loss_db, lossless=lossless,
            snr_db=snr_db, channel=channel, rician_k_db=rician_k_db, fading=fading, receiver=receiver,
            objective=objective, seed=seed, drop=drop, delay_ms=delay_ms, irs=irs, live=live,
        )  # fmt: skip
        read = interpret(np.asarray(maps), Reading(bits=bits, unit=unit))
        return self.deliver(read.states, read.surface, options, first_index)

    def deliver(
        self,
        states: States,
        surface: Surface,
        options: SendOptions,
        first_index: int = 0,
        on_batch: Callable[[int], object] = int,
    ) -> Delivery:
        """As `send`, for states [N, H, W]. `on_batch` hears how many maps have just landed."""
        confirmed = 0

        def confirm(part: Delivery) -> Delivery:
            nonlocal confirmed
            confirmed += len(part.states)
            on_batch(len(part.states))
            if part.failure:
                raise part.failure
            return part

        try:
            return Delivery.of_parts(surface, states, map(confirm, self.stream(states, surface, options, first_index)))
        except NodeError as error:
            error.args = (f"{error} ({confirmed} of {len(states)} maps confirmed)",)
            raise

    @abstractmethod
    def stream(
        self, states: States, surface: Surface, options: SendOptions, first_index: int = 0
    ) -> Iterator[Delivery]:
        """Deliver states [N, H, W] in order, yielding each batch as it lands, up to one with a `failure`."""
