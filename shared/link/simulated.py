"""The simulated links: fading and noise or plain bits, with drops and delay."""

import itertools
import math
import time
from collections import deque
from collections.abc import Sequence

import numpy as np

from shared.arrays import Floats, Symbols
from shared.delivery import StageTimes
from shared.link.channel import keyed_draw
from shared.link.feedback import Feedback
from shared.link.frames import Answer, Frame, StreamSettings
from shared.link.interface import IrsPort, Link, Transmission
from shared.options import SendOptions
from shared.randomness import Purpose, rng_for

MAX_WINDOW = 32
WINDOW_ROUND_TRIPS = 4  # the frames in flight keep the IRS busy for so many
GROUPING_S = 0.003  # and an IRS in another process for so much longer, so that frames can share a message

Key = tuple[int, int, int]  # seed, map index, attempt


class SimulatedLink(Link):
    """A frame's draws depend on (seed, map index, attempt) alone, so one that is offered again arrives alike."""

    def __init__(self, irs: IrsPort, options: SendOptions, seed: int, times: StageTimes) -> None:
        self._irs, self._options, self._seed, self._times = irs, options, seed, times
        self._arriving: dict[Key, tuple[Frame, int]] = {}  # with the copies that it takes
        self._on_air: deque[tuple[float, Frame, float]] = deque()  # with when it arrives, and when it expires
        self._copies: deque[int] = deque()  # of each frame in flight
        self._service_s = math.inf
        # On a virtual clock nobody waits, and the next map is due before a lost frame could be sent again.
        self._delay_s = 0.0 if options.period_ms else options.delay_ms / 1e3
        self._repeats_lost = options.feedback != Feedback.NONE and not options.period_ms

    @property
    def window(self) -> int:
        """From the bandwidth-delay product. A slow surface gets one frame at a time, and so stops at once."""
        if self._options.is_stepwise or self._irs.is_radio:
            return 1
        round_trip_s = self._irs.round_trip_s + self._delay_s
        busy_s = WINDOW_ROUND_TRIPS * round_trip_s + GROUPING_S * bool(self._irs.round_trip_s)
        return min(max(int(busy_s / self._service_s), 1), MAX_WINDOW)

    def prepare(self, codec_id: str, settings: StreamSettings, longest: int) -> None:
        with self._times.measuring("transport_s"):
            self._irs.prepare(codec_id, settings.for_irs(), longest)

    def expect(self, transmissions: Sequence[Transmission]) -> None:
        self._arriving.clear()
        for _, alike in itertools.groupby(sorted(transmissions, key=_length), _length):
            self._cross(list(alike))

    def send(self, transmission: Transmission) -> Frame:
        if self._key(transmission) not in self._arriving:
            self._cross([transmission])
        frame, copies = self._arriving[self._key(transmission)]
        delay_s = copies * self._delay_s
        self._times.link_s += delay_s
        self._on_air.append((time.perf_counter() + delay_s, frame, transmission.expiry_s))
        self._copies.append(copies)
        self._hand_over()
        return frame

    def answer(self) -> Answer:
        while len(self._on_air) == len(self._copies):
            time.sleep(max(self._on_air[0][0] - time.perf_counter(), 0))
            self._hand_over()
        with self._times.measuring("transport_s"):
            answer = self._irs.get()
        self._service_s = answer.decode_s or self._service_s
        self._times.transport_s = max(self._times.transport_s - answer.decode_s, 0)  # frames in flight overlap
        self._times.decode_s += answer.decode_s
        return answer._replace(copies=self._copies.popleft() + answer.copies - 1)

    def flush(self) -> list[Answer]:
        answers = [self._irs.get() for _ in range(len(self._copies) - len(self._on_air))]
        self._on_air.clear()
        self._copies.clear()
        return answers

    def _key(self, transmission: Transmission) -> Key:
        return self._seed, transmission.map_index, transmission.attempt

    def _cross(self, transmissions: Sequence[Transmission]) -> None:
        """Work out how frames of one length will arrive."""
        keys, drop = list(map(self._key, transmissions)), self._options.drop * bool(_length(transmissions[0]))
        # With this, a frame that is not applied holds up no later one.
        feedback = self._options.feedback if self._options.resends else Feedback.NONE
        with self._times.measuring("link_s"):
            heard = self._receive(np.array([each.symbols for each in transmissions]), keys)
            for key, sent, received, reliability in zip(keys, transmissions, *heard, strict=True):
                frame = Frame(
                    sent.codec_id,
                    sent.settings.for_irs(),
                    received,
                    reliability,
                    sent.min_confidence,
                    feedback,
                    False,
                    sent.step,
                    sent.kind,
                    sent.map_index,
                )
                copies = int(rng_for(Purpose.DROP, *key).geometric(1 - drop)) if drop else 1
                if copies > 1 and not self._repeats_lost:
                    frame, copies = frame._replace(received=0 * received, reliability=0 * reliability, lost=True), 1
                self._arriving[key] = frame, copies

    def _receive(self, sent: Symbols, keys: Sequence[Key]) -> tuple[Symbols, Floats]:
        """Symbols [n, k] -> what the receiver makes of them, and their reliabilities."""
        if not sent.size:
            return sent, sent
        draw = keyed_draw(self._options.link, sent.shape[1], keys)
        return draw.receive(sent), draw.reliability

    def _hand_over(self) -> None:
        with self._times.measuring("transport_s"):
            while self._on_air and self._on_air[0][0] <= time.perf_counter():
                if (follows := len(self._copies) > len(self._on_air)) and not self._irs.has_room:
                    return
                _, frame, expiry_s = self._on_air.popleft()
                self._irs.put(frame, follows, expiry_s)


class CleanLink(SimulatedLink):
    """Symbols are handed on as they were sent: the bits of the digital channel, or frames for a radio."""

    def _receive(self, sent: Symbols, keys: Sequence[Key]) -> tuple[Symbols, Floats]:
        return sent, np.ones(sent.shape, np.float32)


def _length(transmission: Transmission) -> int:
    return len(transmission.symbols)
