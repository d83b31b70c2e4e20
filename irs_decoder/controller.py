"""The IRS's work, apart from any transport: decode a frame and, if it is still due, set the surface."""

import math
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from irs_decoder.budgets import default_latency_ms
from irs_decoder.drivers.base import SurfaceDriver
from irs_decoder.runtime import Runtime
from irs_decoder.session import DecoderSession
from psi_codecs.base import Codec
from psi_codecs.bundled import BundledCodec
from psi_codecs.registry import Codecs
from shared.arrays import States
from shared.boards.board import Board
from shared.errors import InputError
from shared.link.feedback import Feedback
from shared.link.frames import Answer, Frame, StreamSettings
from shared.link.outcomes import NotApplied, Outcome
from shared.surface import Surface

REMEMBERED_SENDERS = 64


class Place(NamedTuple):
    """A frame's place among those of its sender."""

    sender: int
    sequence: int
    follows: bool = False  # it is skipped unless the one before was applied
    expiry_s: float = math.inf  # on `time.perf_counter`: after this, its map is too old to apply


def fixed_surface(driver: SurfaceDriver, board: Board | None) -> Surface | None:
    """The one surface that an IRS takes frames for, unless it takes any."""
    if board and driver.surface and not driver.surface.can_take(board):
        raise InputError(f"the driver is for a {driver.surface} surface, and the file describes a {board}")
    return board or driver.surface


class Controller:
    def __init__(
        self,
        codecs: Codecs,
        runtime: Runtime,
        driver: SurfaceDriver,
        deadline_s: float | None = math.inf,
        board: Board | None = None,
    ) -> None:
        """With None, the deadline is the default for each frame's surface."""
        self.board, self.surface = board, fixed_surface(driver, board)
        self._codecs, self._runtime, self._driver, self._deadline_s = codecs, runtime, driver, deadline_s
        self._newest: LRUCache[int, int] = LRUCache(REMEMBERED_SENDERS)  # each sender's last sequence applied
        self._session: DecoderSession | None = None
        self._held: tuple[Surface, States] | None = None
        self._lock = threading.Lock()

    def prepare(self, codec_id: str, settings: StreamSettings, longest: int) -> None:
        """As a stream opens. Raises NotApplied or InputError for what its frames would be refused for."""
        codec = self._codec_for(codec_id, settings)
        codec.prepare(settings, min(max(longest, settings.symbols), codec.lengths(settings.surface)[-1]))

    def apply(
        self, frame: Frame, place: Place, arrival_s: float, is_wanted: Callable[[], bool] = lambda: True
    ) -> Answer:
        """`arrival_s` is on `time.perf_counter`. Unless the frame is applied, the surface keeps its last good map."""
        try:
            with self._lock:
                answer = self._apply(frame, place, arrival_s, is_wanted)
                is_final = answer.outcome == Outcome.UNSURE and frame.feedback == Feedback.NONE
                if is_final or answer.outcome in (Outcome.APPLIED, Outcome.DROPPED):
                    self._newest[place.sender] = place.sequence
        except NotApplied as error:
            return Answer(error.outcome, str(error))
        except InputError as error:
            return Answer(Outcome.MALFORMED, str(error))
        return answer._replace(decode_s=time.perf_counter() - arrival_s, time_s=time.time())

    def _apply(self, frame: Frame, place: Place, arrival_s: float, is_wanted: Callable[[], bool]) -> Answer:
        self._check_order(place)
        codec, surface = self._codec_for(frame.codec_id, frame.settings, frame.step > 0), frame.settings.surface
        if codec.digital != (frame.received.dtype == np.uint8):
            raise InputError("packets, and nothing else, go to the digital channel's codec")
        if frame.lost and not frame.step:
            return Answer(Outcome.DROPPED, states=self._held_map(surface))
        if not self._session or (self._session.sender, self._session.surface) != (place.sender, surface):
            self._session = DecoderSession(place.sender, surface)
        outcome = Outcome.DROPPED if frame.lost else Outcome.APPLIED
        if frame.received.size and not frame.lost:
            decoded = self._session.decode(codec, frame)
        elif coasted := self._session.coast(frame):  # to the IRS, a lost frame is silence
            codec, decoded = coasted
        else:
            is_known = frame.lost or self._session.holds_a_tracked_map
            return Answer(outcome if is_known else Outcome.UNSURE, states=self._held_map(surface), confidence=is_known)
        now_s = time.perf_counter()
        if now_s > place.expiry_s:
            return Answer(Outcome.EXPIRED, "the map passed its greatest age before the IRS could apply it")
        deadline_s = self._deadline_s or default_latency_ms(surface.elements) / 1e3
        if (taken_s := now_s - arrival_s) > deadline_s:
            budget = f"the IRS's budget is {1e3 * deadline_s:g} ms"
            return Answer(Outcome.LATE, f"a frame took {1e3 * taken_s:.3g} ms, and {budget}")
        if not is_wanted():
            return Answer(Outcome.NOT_SENT, "the base station has gone")
        if decoded.confidence < frame.min_confidence and not frame.lost:
            return Answer(Outcome.UNSURE, states=self._held_map(surface), confidence=decoded.confidence)
        states = surface.driven(decoded.states)
        try:
            self._driver.apply(states)
        except OSError as error:
            return Answer(Outcome.SURFACE_FAULT, str(error))
        self._session.accept(codec, frame, decoded)
        self._held = surface.board or surface, states
        return Answer(outcome, states=states, confidence=decoded.confidence)

    def _held_map(self, surface: Surface) -> States:
        """A surface that has taken no map of this shape counts as all in state 0."""
        real = surface.board or surface
        return self._held[1] if self._held and self._held[0] == real else np.zeros(real.shape, np.uint8)

    def _check_order(self, place: Place) -> None:
        sequence, newest = place.sequence, self._newest.get(place.sender, -1)
        if sequence == newest:
            raise NotApplied(Outcome.REPEATED, f"frame {sequence} has been applied already")
        if sequence < newest:
            raise NotApplied(Outcome.OVERTAKEN, f"frame {sequence} came after frame {newest}")
        if place.follows and sequence != newest + 1:
            raise NotApplied(Outcome.SKIPPED, f"frame {sequence - 1} was not applied")

    def _codec_for(self, codec_id: str, settings: StreamSettings, is_tracked: bool = False) -> Codec:
        codec, surface = self._codecs.by_id.get(codec_id), settings.surface
        if self.surface and not self.surface.can_take(surface.board or surface):
            problem = f"the surface is {self.surface}, and the frame is for {surface}"
            raise NotApplied(Outcome.WRONG_SURFACE, problem)
        if codec is None:
            raise NotApplied(Outcome.WRONG_MODEL, f"this IRS does not hold model {codec_id[:32]!r}")
        if settings.symbols not in codec.lengths(surface) and not (is_tracked and not settings.symbols):
            raise InputError(f"{codec.label} cannot decode {settings.symbols} symbols for a {surface} surface")
        if not isinstance(codec, BundledCodec):  # for which the runtime makes room by itself
            self._runtime.make_room(surface, codec.frame_mib(settings))
        return codec
