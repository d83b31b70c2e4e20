"""The way to an IRS over a radio: a frame leaves as a header and I/Q symbols, and only its outcome comes back."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bs_encoder.irs_connection import IrsConnection
from shared.arrays import Complexes, States
from shared.errors import InputError
from shared.link.channel import mean_reliability
from shared.link.feedback import Feedback
from shared.link.frames import Answer, Frame, StreamSettings
from shared.link.interface import IrsPort
from shared.link.outcomes import NotApplied, Outcome
from shared.options import SendOptions
from shared.radio.burst import as_complex
from shared.radio.header import Header, HeaderFormat

MAX_COPIES = 8  # of a burst that gets no outcome


class RadioFrame(NamedTuple):
    """What a PHY has to carry for one map."""

    words: list[tuple[int, str]]  # of the header, each with the key that scrambles it in a burst
    symbols: Complexes  # [ceil(k / 2)], of mean power 1


def for_radio(options: SendOptions, hears_irs: bool) -> SendOptions:
    """The link's options then only say what frames are designed for."""
    if options.digital:
        raise InputError("a radio carries a codec's symbols: the digital channel needs a reliable link of your own")
    return replace(options, snr_db=round(options.snr_db), feedback=options.feedback if hears_irs else Feedback.NONE)


class RadioPort:
    """An `IrsPort` that takes one frame at a time, as it was sent.

    With no connection for outcomes, each map is `sent`, with the states that `mirror` decodes from it without noise.
    """

    round_trip_s, has_room, is_radio = 0.0, True, True

    def __init__(self, codec_names: Mapping[str, str], transmit: Callable[[RadioFrame], None], mirror: IrsPort) -> None:
        self._codec_names, self._transmit, self._mirror = codec_names, transmit, mirror
        self.connection: IrsConnection | None = None  # for outcomes
        self._headers: HeaderFormat | None = None
        self._answers = deque[Answer]()
        self._held: States | None = None  # as last reported

    def prepare(self, codec_id: str, settings: StreamSettings, longest: int) -> None:
        """An IRS on a radio knows its surface, and has prepared for it."""

    def put(self, frame: Frame, follows: bool, expiry_s: float = math.inf) -> None:
        surface = frame.settings.surface.board or frame.settings.surface
        if not (self._headers and self._headers.surface == surface):
            self._headers, self._held = HeaderFormat(surface, self._codec_names), np.zeros(surface.shape, np.uint8)
        try:
            answer = self._send(frame, self._headers, expiry_s)
        except NotApplied as error:
            answer = Answer(error.outcome, str(error), in_doubt=error.surface_moved)
        self._held = self._held if answer.states is None else answer.states
        self._answers.append(answer)

    def get(self) -> Answer:
        return self._answers.popleft()

    def _send(self, frame: Frame, headers: HeaderFormat, expiry_s: float) -> Answer:
        if frame.lost:
            return Answer(Outcome.DROPPED, states=self._held)
        header, outcomes = Header.of(frame), self.connection.outcomes() if self.connection else None
        for copies in range(1, MAX_COPIES + 1):
            if time.perf_counter() > expiry_s:
                raise NotApplied(Outcome.EXPIRED, "the map passed its greatest age before it could be sent", copies > 1)
            if outcomes:
                outcomes.forget()
            self._transmit(RadioFrame(headers.write(header), as_complex(frame.received)))
            if outcomes is None:
                return self._unconfirmed(frame)
            if answer := outcomes.wait_for(header.number, frame):
                return answer._replace(copies=copies)
            if frame.feedback == Feedback.NONE:
                return Answer(Outcome.DROPPED, states=self._held)
        raise NotApplied(Outcome.UNREACHABLE, f"the IRS heard none of {MAX_COPIES} bursts: check the radio", True)

    def _unconfirmed(self, frame: Frame) -> Answer:
        reliability = np.float32(mean_reliability(frame.settings.link))
        heard = frame._replace(received=reliability * frame.received, reliability=reliability * frame.reliability)
        self._mirror.put(heard._replace(min_confidence=0), follows=False)
        answer = self._mirror.get()
        return answer if answer.states is None else answer._replace(outcome=Outcome.SENT)
