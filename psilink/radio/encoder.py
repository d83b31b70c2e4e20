"""Maps to complex symbols and header bits, for a PHY of your own."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bs_encoder.radio_port import RadioFrame, RadioPort, for_radio
from psilink.files.boards import BoardLike, as_board
from psilink.radio.loaded import loaded_once
from psilink.simulator import Simulator
from shared.arrays import Complexes, States
from shared.delivery import Delivery
from shared.errors import InputError
from shared.maps.interpret import Maps, Reading, interpret
from shared.options import SendOptions, new_stream_name
from shared.radio.header import bits_of

NOT_FOR_A_PHY = "feedback", "drop", "delay_ms", "period_ms", "dwell_ms", "irs", "live"


class Encoded(NamedTuple):
    """One map, for a PHY to carry."""

    symbols: Complexes  # [n] complex64, of mean power 1. In a tracked stream there may be none
    header: States  # [14 * words] bits. They must arrive without error


class Encoder:
    """One stream of maps, with no feedback. It takes the options of `Client.send`; the link's are the design's."""

    def __init__(
        self,
        *,
        bits: int | None = None,
        unit: str | None = None,
        board: BoardLike = None,
        models: Iterable[Path | str] = (),
        codecs: Iterable[str] = (),
        **options: Any,
    ) -> None:
        if unfit := [name for name in NOT_FOR_A_PHY if options.get(name) not in (None, "none", 0)]:
            raise InputError(f"encoding alone has no {unfit[0]}")
        self._reading = Reading(bits, unit, board=as_board(board))
        self._options = for_radio(SendOptions.given(**{"seed": 0, "stream": new_stream_name()} | options), False)
        self._simulator, self._maps_sent = loaded_once(Simulator, models, codecs).restarted(), 0
        self._frames: list[RadioFrame] = []
        self._simulator.port = RadioPort(self._simulator.codecs.names_by_id(), self._frames.append, self._simulator.irs)

    def encode(self, maps: ArrayLike) -> list[Encoded]:
        """The next map [H, W], or the next few [N, H, W]."""
        frames: list[RadioFrame] = []
        self.send(interpret(np.asarray(maps), self._reading), frames.append)
        return [Encoded(x.symbols, np.array(bits_of(word for word, _ in x.words), np.uint8)) for x in frames]

    def send(self, maps: Maps, take: Callable[[RadioFrame], object]) -> Delivery:
        """Hands each frame to `take`. The result has what a link with no noise would deliver."""

        def hand_over(_: Delivery) -> None:
            for frame in self._frames:
                take(frame)
            self._frames.clear()

        first_index, self._maps_sent = self._maps_sent, self._maps_sent + len(maps.requested)
        return self._simulator.deliver(maps.requested, maps.surface, self._options, first_index, hand_over)


def encode(maps: ArrayLike, **options: Any) -> list[Encoded]:
    """Symbols and a header for each of `maps` ([H, W] or [N, H, W]). The options are those of `Encoder`."""
    return Encoder(**options).encode(maps)
