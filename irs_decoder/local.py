"""An IRS in the sender's own process."""

import itertools
import math
import time
from collections import deque

from irs_decoder.controller import Controller, Place
from shared.link.frames import Answer, Frame, StreamSettings


class LocalIrs:
    """An `IrsPort` to a controller in this process."""

    round_trip_s, has_room, is_radio = 0.0, True, False

    def __init__(self, controller: Controller, sender: int = 0) -> None:
        self._sender = sender
        self.controller, self._sequence, self._answers = controller, itertools.count(1), deque[Answer]()

    def prepare(self, codec_id: str, settings: StreamSettings, longest: int) -> None:
        """A simulation has no deadlines."""

    def put(self, frame: Frame, follows: bool, expiry_s: float = math.inf) -> None:
        self._answers.append(
            self.controller.apply(frame, Place(self._sender, next(self._sequence), follows), time.perf_counter())
        )

    def get(self) -> Answer:
        return self._answers.popleft()
