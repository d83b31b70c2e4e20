"""Getting frames to an IRS: the link's drops and delay, and another try for a frame that comes late."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from shared.delivery import StageTimes
from shared.link.frames import Ack, AnyFrame
from shared.link.outcomes import NotApplied, Outcome
from shared.options import SendOptions
from shared.surface import Surface

MAX_COPIES = 200  # at the highest drop rate, all of them are lost once in a billion maps
MAX_LATE = 12
LATE_PAUSE_S = 0.002  # doubles with each further try, up to half a second

# Applies one frame for a surface, or raises NotApplied.
Irs = Callable[[AnyFrame, Surface], Ack]


class Courier:
    """Carries the frames of one request, and keeps its times."""

    def __init__(self, irs: Irs, surface: Surface, options: SendOptions, first_index: int) -> None:
        self.times = StageTimes()
        self._irs, self._surface, self._options, self._first_index = irs, surface, options, first_index
        self._seed = secrets.randbits(64) if options.seed is None else options.seed

    def key(self, index: int, attempt: int) -> tuple[int, int, int]:
        """What a frame's draws depend on."""
        return self._seed, self._first_index + index, attempt

    def carry(self, frame: AnyFrame, index: int, attempt: int) -> tuple[Ack, int, int]:
        """The IRS's answer, the copies that crossed the link, and how often the IRS found the frame late.

        A late frame is offered again as it was received, so a busy machine changes no result.
        """
        copies = 1
        if self._options.drop:
            copies = int(np.random.default_rng([*self.key(index, attempt), 0, 1]).geometric(1 - self._options.drop))
            if copies > MAX_COPIES:
                raise NotApplied(Outcome.DROPPED, f"the link lost {MAX_COPIES} copies of a frame")
        if self._options.delay_ms:
            with self.timing("link_s"):
                time.sleep(copies * self._options.delay_ms / 1e3)
        late = 0
        with self.timing("transport_s"):
            while True:
                try:
                    ack = self._irs(frame, self._surface)
                    break
                except NotApplied as error:
                    late += 1
                    if error.outcome != Outcome.LATE or late == MAX_LATE:
                        raise
                    time.sleep(min(LATE_PAUSE_S * (2 ** (late - 1) - 1), 0.5))
        self.times.transport_s -= ack.decode_s
        self.times.decode_s += ack.decode_s
        return ack, copies, late

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.times.add(stage, time.perf_counter() - start)
