"""The Python interface that the gRPC client and the simulator share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from psilink.files.boards import BoardLike, as_board
from shared.arrays import Requested
from shared.boards.board import Board
from shared.delivery import Batch, Delivery, describe_failure
from shared.errors import NodeError
from shared.link.outcomes import NotApplied
from shared.maps.batching import batch_size
from shared.maps.interpret import Reading, interpret
from shared.nulls import MAX_PROTECTED_VALUES, checked_protected
from shared.options import SendOptions, new_stream_name
from shared.surface import Surface


class Sender(ABC):
    _seeds: np.random.Generator | None = None  # for the calls that name no seed

    def send(
        self,
        maps: ArrayLike,
        *,
        bits: int | None = None,
        unit: str | None = None,
        board: BoardLike = None,
        protect: ArrayLike | None = None,
        first_index: int = 0,
        **options: Any,
    ) -> Delivery:
        """Deliver one map [H, W] or a stack [N, H, W]. The result's `states` are uint8 [N, H, W].

        `options` are the fields of `shared.options.SendOptions`, such as `snr_db`. With a `seed`, map i meets
        the fading and noise of (seed, first_index + i); without one, every call draws afresh.
        `board` is a board file's path, or a `Board`. Without it, the surface's own board is used, if it has one.
        `protect` holds the channels that `max_leak_db` is about: complex [V, H, W] or [N, V, H, W].

        Raises `InputError` for maps or options that cannot be used, and `NodeError` if a node fails. If
        a map fails, that is a `NotApplied` with its `outcome` and `surface_moved`, and no later map is sent.
        """
        given = SendOptions.given(**options)
        read = interpret(np.asarray(maps), Reading(bits, unit, board=as_board(board) or self.board(given.irs)))
        return self.deliver(read.requested, read.surface, given, first_index, protect=protect)

    def session(
        self, *, bits: int | None = None, unit: str | None = None, board: BoardLike = None, **options: Any
    ) -> "Session":
        """A stream of maps that come one at a time. It takes the arguments of `send`, and tracks unless told not to."""
        given = SendOptions.given(**{"track": True, "stream": new_stream_name()} | options)
        return Session(self, Reading(bits, unit, board=as_board(board)), given)

    @abstractmethod
    def board(self, irs: str | None = None) -> Board | None:
        """The board that the nodes know the surface to be, if any."""

    def deliver(
        self,
        requested: Requested,
        surface: Surface,
        options: SendOptions,
        first_index: int = 0,
        on_batch: Callable[[Delivery], object] | None = None,
        protect: ArrayLike | None = None,
    ) -> Delivery:
        """As `send`, for maps [N, H, W] that have been read. `on_batch` hears of each batch as it lands or fails."""
        confirmed, protected = 0, None if protect is None else checked_protected(protect, requested.shape)
        if options.seed is None and self._seeds:
            options = replace(options, seed=int(self._seeds.integers(2**63)))

        def confirm(part: Delivery) -> Delivery:
            nonlocal confirmed
            confirmed += len(part.states)
            if on_batch:
                on_batch(part)
            if part.failure:
                raise part.failure
            return part

        try:
            parts = map(confirm, self.stream(Batch(requested, first_index, protected), surface, options))
            return Delivery.of_parts(surface, requested, parts, options.common_phase, protected)
        except NodeError as error:
            if isinstance(error, NotApplied):
                error.surface_moved |= confirmed > 0
            error.args = (describe_failure(error, confirmed, len(requested)),)
            raise

    @abstractmethod
    def stream(self, whole: Batch, surface: Surface, options: SendOptions) -> Iterator[Delivery]:
        """Deliver maps [N, H, W] in order, yielding each batch as it lands, up to one with a `failure`."""


def in_requests(whole: Batch, options: SendOptions) -> Iterator[Batch]:
    requested, first_index, protected = whole
    size = 1 if options.is_stepwise else batch_size(requested[0].size)
    if protected is not None:
        size = min(size, MAX_PROTECTED_VALUES // protected[0].size)
    for start in range(0, len(requested), size):
        part = slice(start, start + size)
        yield Batch(requested[part], first_index + start, None if protected is None else protected[part])


class Session:
    """One stream to one surface. Sending its maps one by one gives the same results as sending them together."""

    def __init__(self, sender: Sender, reading: Reading, options: SendOptions) -> None:
        self._sender, self._reading, self._options = sender, reading, options
        self.maps_sent = 0

    def send(self, maps: ArrayLike, protect: ArrayLike | None = None) -> Delivery:
        """Deliver the next map [H, W], or the next few [N, H, W]. After an error, it can go on."""
        board = self._reading.board or self._sender.board(self._options.irs)
        read = interpret(np.asarray(maps), replace(self._reading, board=board))
        first_index, self.maps_sent = self.maps_sent, self.maps_sent + len(read.requested)
        return self._sender.deliver(read.requested, read.surface, self._options, first_index, protect=protect)
