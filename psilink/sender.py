"""The Python interface that the gRPC client and the simulator share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shared.arrays import States
from shared.delivery import Delivery, describe_failure
from shared.errors import NodeError
from shared.link.outcomes import NotApplied
from shared.maps.interpret import Reading, interpret
from shared.options import SendOptions, new_stream_name
from shared.surface import Surface


class Sender(ABC):
    def send(
        self, maps: ArrayLike, *, bits: int | None = None, unit: str | None = None, first_index: int = 0, **options: Any
    ) -> Delivery:
        """Deliver one map [H, W] or a stack [N, H, W]. The result's `states` are uint8 [N, H, W].

        `options` are the fields of `shared.options.SendOptions`, such as `snr_db`. With a `seed`, map i meets
        the fading and noise of (seed, first_index + i); without one, every call draws afresh.

        Raises `InputError` for maps or options that cannot be used, and `NodeError` if a node fails. If
        a map fails, that is a `NotApplied` with its `outcome` and `surface_moved`, and no later map is sent.
        """
        read = interpret(np.asarray(maps), Reading(bits=bits, unit=unit))
        return self.deliver(read.states, read.surface, SendOptions.given(**options), first_index)

    def session(self, *, bits: int | None = None, unit: str | None = None, **options: Any) -> "Session":
        """A stream of maps that come one at a time. It takes the arguments of `send`, and tracks unless told not to."""
        given = SendOptions.given(**{"track": True, "stream": new_stream_name()} | options)
        return Session(self, Reading(bits=bits, unit=unit), given)

    def deliver(
        self,
        states: States,
        surface: Surface,
        options: SendOptions,
        first_index: int = 0,
        on_batch: Callable[[int], object] | None = None,
    ) -> Delivery:
        """As `send`, for states [N, H, W]. `on_batch` hears how many maps have just landed."""
        confirmed = 0

        def confirm(part: Delivery) -> Delivery:
            nonlocal confirmed
            confirmed += len(part.states)
            if on_batch:
                on_batch(len(part.states))
            if part.failure:
                raise part.failure
            return part

        try:
            parts = map(confirm, self.stream(states, surface, options, first_index))
            return Delivery.of_parts(surface, states, parts, options.common_phase)
        except NodeError as error:
            if isinstance(error, NotApplied):
                error.surface_moved |= confirmed > 0
            error.args = (describe_failure(error, confirmed, len(states)),)
            raise

    @abstractmethod
    def stream(
        self, states: States, surface: Surface, options: SendOptions, first_index: int = 0
    ) -> Iterator[Delivery]:
        """Deliver states [N, H, W] in order, yielding each batch as it lands, up to one with a `failure`."""


class Session:
    """One stream to one surface. Sending its maps one by one gives the same results as sending them together."""

    def __init__(self, sender: Sender, reading: Reading, options: SendOptions) -> None:
        self._sender, self._reading, self._options = sender, reading, options
        self.maps_sent = 0

    def send(self, maps: ArrayLike) -> Delivery:
        """Deliver the next map [H, W], or the next few [N, H, W]. After an error, it can go on."""
        read = interpret(np.asarray(maps), self._reading)
        first_index, self.maps_sent = self.maps_sent, self.maps_sent + len(read.states)
        return self._sender.deliver(read.states, read.surface, self._options, first_index)
