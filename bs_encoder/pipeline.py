"""A map's way through the base station: choose, encode, transmit, and send again what lands badly.

`psilink send` and `simulate` both end up here.
"""

import math
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bs_encoder.candidate import CodecCandidate
from bs_encoder.clock import VirtualClock
from bs_encoder.frame_sender import FrameSender
from bs_encoder.menu import Menu
from bs_encoder.rate_control import Choices, RateControl, best_forecast, groups
from bs_encoder.resend import Attempt, ResendPolicy
from bs_encoder.tracking import TrackedStream
from psi_codecs.base import EncoderSession
from shared import scores
from shared.arrays import Complexes, Integers, Requested, States
from shared.delivery import Delivery, Receipt, StageTimes, Write
from shared.errors import InputError
from shared.link.feedback import Feedback
from shared.link.frames import Answer, StreamSettings
from shared.link.interface import IrsPort, Transmission
from shared.link.outcomes import NotApplied, Outcome
from shared.link.simulated import CleanLink, SimulatedLink
from shared.maps.batching import batch_size
from shared.nulls import LeakLimit
from shared.options import SendOptions
from shared.surface import Surface

BATCH_GROWTH = 32  # the first map leaves at once, and later ones are encoded in ever larger batches


@dataclass(frozen=True)
class Request:
    requested: Requested  # [N, H, W]
    surface: Surface
    options: SendOptions
    menu: Menu
    first_index: int = 0
    expiry_s: float = math.inf  # of a live map, on `time.perf_counter`
    protected: Complexes | None = None  # [N, V, H, W], normalised

    def __post_init__(self) -> None:
        if self.options.max_leak_db is not None and self.protected is None:
            raise InputError("max leak needs the channels to protect")

    def check_due(self, is_wanted: Callable[[], bool] | None) -> None:
        """Raises NotApplied if there is no point in going on."""
        if is_wanted and not is_wanted():
            raise NotApplied(Outcome.NOT_SENT, "the client has gone")
        if time.perf_counter() > self.expiry_s:
            raise NotApplied(Outcome.EXPIRED, f"the map passed its greatest age of {self.options.max_age_ms:g} ms")


class Landing(NamedTuple):
    """A map's last attempt, and what came of it."""

    attempt: Attempt
    answer: Answer  # with its states on the carrier
    states: States  # [H, W]: what the surface holds
    receipt: Receipt


class SurfaceMemory:
    """What the base station keeps for one surface, from request to request.

    Maps of another shape start the encoders afresh, as they do the IRS's decoders. A track and a virtual clock last
    only while one stream has the surface to itself.
    """

    def __init__(self) -> None:
        self._surface: Surface | None = None
        self._sessions: dict[str, EncoderSession] = {}
        self._stream: tuple[object, ...] = ()
        self.tracked: tuple[TrackedStream, deque[tuple[Attempt, Answer | None]]] | None = None  # with late feedback
        self.clock = VirtualClock(Surface(2, 2, 1), 0)

    def take_up(self, request: Request) -> dict[str, EncoderSession]:
        """Returns the encoders, by codec id."""
        options = request.options
        if request.menu.carrier != self._surface:
            self._surface, self._sessions = request.menu.carrier, {}
        stream = self._surface, options.stream, options.track, options.digital, options.lead_maps
        if stream != self._stream:
            self._stream, self.tracked, self.clock = stream, None, VirtualClock(request.surface, options.lead_maps)
            self._sessions = {} if options.track and options.digital else self._sessions
        for codec in request.menu.codecs:
            if codec.id not in self._sessions:
                self._sessions[codec.id] = codec.encoder_session()
        return self._sessions


class Pipeline:
    """Delivers one request's maps, in order."""

    def __init__(
        self, request: Request, memory: SurfaceMemory, irs: IrsPort, is_wanted: Callable[[], bool] | None = None
    ) -> None:
        options, self._check_due = request.options, partial(request.check_due, is_wanted)
        self._request, self._memory, self._times = request, memory, StageTimes()
        self._sessions, self._clock = memory.take_up(request), memory.clock
        feedback = options.feedback if options.resends or request.menu.tracker else Feedback.NONE
        asked = options.link, options.objective, options.target_loss_db, feedback
        self._carrier, self._states = request.menu.carrier, request.menu.carrier.carried(request.requested)
        self._settings = StreamSettings(self._carrier, request.menu.lengths[0], *asked, None, options.common_phase)
        self._seed = secrets.randbits(64) if options.seed is None else options.seed
        self._surface_moved, self._writes = False, list[Write]()
        self._link = (CleanLink if options.digital or irs.is_radio else SimulatedLink)(
            irs, options, self._seed, self._times
        )
        self._policy = ResendPolicy(None if options.digital else options.target_loss_db)
        self._sender = FrameSender(self._link, self._policy, self._check_due)

    def run(self) -> Delivery:
        """Up to the first map that fails, or until the request is no longer due."""
        requested = self._request.requested
        applied, receipts, failure = np.empty(requested.shape, np.uint8), list[Receipt](), None
        with self._times.measuring("total_s"):
            try:
                self._open_stream()
                for index, (states, receipt) in enumerate(self._landings()):
                    applied[index] = self._clock.tick(states)
                    receipts.append(receipt)
                    self._sender.hold(self._request.options.dwell_ms / 1e3)
                self._sender.wait_out_hold()
            except NotApplied as error:
                failure = error
            finally:
                self._surface_moved |= self._sender.go_back()
        if failure:
            failure.surface_moved = self._surface_moved
        count = len(receipts)
        delivered = requested[:count], applied[:count], receipts, self._times, failure
        protected = None if self._request.protected is None else self._request.protected[:count]
        return Delivery(self._request.surface, *delivered, self._settings.common_phase, self._writes, protected)

    def _landings(self) -> Iterator[tuple[States, Receipt]]:
        """For each map, what its last frame left on the surface [H, W], and what it cost."""
        for start, stop in self._batches():
            candidates = self.read(start, stop)
            self._sender.queue(self.encode(candidates, np.arange(stop - start)))
            for index in range(stop - start):
                landing = self._land(partial(self._encode_again, candidates, index))
                yield landing.states, landing.receipt

    def first_attempts(self) -> list[Attempt]:
        """Steps 1 to 3 for all of the request's maps, with nothing sent."""
        count = len(self._states)
        return self.encode(self.read(0, count), np.arange(count))

    def _open_stream(self) -> None:
        for codec in self._request.menu.codecs:
            able, lengths = codec.lengths(self._carrier), self._request.menu.lengths
            self._link.prepare(codec.id, self._settings.at(max(able[0], lengths[0])), min(able[-1], lengths[-1]))

    def read(self, start: int, stop: int, settings: StreamSettings | None = None) -> list[CodecCandidate]:
        """Step 1: each codec on the menu reads a batch of the request's maps."""
        states, first_index = self._states[start:stop], self._request.first_index
        settings = settings or self._settings
        with self._times.measuring("encode_s"):
            batches = [(codec, self._sessions[codec.id].read(states, settings)) for codec in self._request.menu.codecs]
        shared = states, settings, self._seed, first_index + start, self._check_due
        escape_symbols, limits = self._request.menu.escape_symbols, self._leak_limits(start, stop)
        return [CodecCandidate(x, batch, *shared, x.is_rare * escape_symbols, limits) for x, batch in batches]

    def _leak_limits(self, start: int, stop: int) -> list[LeakLimit]:
        protected, max_leak_db = self._request.protected, self._request.options.max_leak_db
        if protected is None or max_leak_db is None:
            return []
        return [LeakLimit.of(self._states[x], protected[x], self._carrier, max_leak_db) for x in range(start, stop)]

    def choose(self, candidates: list[CodecCandidate], indices: Integers, at_least: int) -> Choices:
        """Step 2: a codec and a length for some of the batch's maps."""
        lengths, target_db = self._request.menu.lengths, candidates[0].settings.max_loss_db
        if (own_lengths := candidates[0].batch.own_lengths) is not None:
            return Choices.fixed(len(indices), own_lengths[indices])
        if target_db is not None:
            long_enough = [length for length in lengths if length >= at_least] or lengths[-1:]
            return RateControl(candidates, indices, long_enough, target_db).choose()
        if len(candidates) > 1:
            return best_forecast(candidates, indices, lengths[0])
        return Choices.fixed(len(indices), lengths[0])

    def encode(
        self, candidates: list[CodecCandidate], indices: Integers, attempt: int = 1, at_least: int = 0
    ) -> list[Attempt]:
        """Step 3: their symbols."""
        attempts = {}
        with self._times.measuring("encode_s"):
            choices = self.choose(candidates, indices, at_least)
            for codec, length, alike in groups(choices.codec, choices.length):
                chosen = candidates[codec]
                settings = self._settings.at(length - chosen.escape_symbols)
                latents, confidence = chosen.latents(indices[alike], length), chosen.min_confidence(settings.symbols)
                for index, latent, gain in zip(indices[alike].tolist(), latents, choices.gain[alike], strict=True):
                    sent = Transmission(
                        chosen.codec.id,
                        settings,
                        latent,
                        chosen.first_index + index,
                        attempt,
                        confidence,
                        self._request.expiry_s,
                    )
                    attempts[index] = Attempt(
                        chosen.codec,
                        chosen.states[index],
                        sent,
                        -scores.decibels(gain),
                        self._request.menu.choice_symbols + chosen.escape_symbols,
                        chosen.leak_limits[index] if chosen.leak_limits else None,
                    )
        return [attempts[index] for index in indices.tolist()]

    def _land(self, again: Callable[[Attempt, Answer, int], Attempt]) -> Landing:
        """Step 4: transmit the next map, and hear what became of it.

        If it failed, `again` makes another attempt from the last, what was heard of it, and the least length.
        """
        symbols = frames = late_frames = 0
        while True:
            attempt, answer, late = self._sender.next_answer(self._while_in_flight)
            self._surface_moved |= answer.in_doubt or answer.outcome in (
                Outcome.APPLIED,
                Outcome.SENT,
                Outcome.SURFACE_FAULT,
            )
            sent, held = attempt.transmission, answer.states
            length = len(sent.symbols)
            symbols += (cost := answer.copies * (length + attempt.choice_symbols))
            if self._request.options.record_writes:
                self._writes.append(
                    Write(sent.map_index, sent.attempt, answer.time_s or time.time(), answer.outcome, cost, held)
                )
            if held is None:
                raise NotApplied(answer.outcome, answer.detail)
            answer = answer._replace(states=(carried := self._carrier.carried(held)))
            frames, late_frames = frames + answer.copies * bool(length), late_frames + late
            # The testbed always returns the states, for scoring. Only what is heard may change what is sent.
            heard = answer.heard_with(self._settings.feedback) if self._request.options.resends else None
            if heard and not attempt.codec.tracks:
                self._sessions[attempt.codec.id].hear(heard)
            if not (heard and (at_least := self._policy.next_length(attempt, heard))):
                missed = self._policy.missed_target(attempt, heard, carried)
                receipt = Receipt(attempt.codec.name, symbols, frames, missed, late_frames, answer.outcome)
                return Landing(attempt, answer, held, receipt)
            self._sender.queue_first(again(attempt, heard, at_least))

    def _while_in_flight(self) -> None:
        """Work that the last frame did not have to wait for."""

    def _encode_again(
        self, candidates: list[CodecCandidate], index: int, failed: Attempt, _: Answer, at_least: int
    ) -> Attempt:
        return self.encode(candidates, np.array([index]), failed.transmission.attempt + 1, at_least)[0]

    def _batches(self) -> Iterator[tuple[int, int]]:
        growth = 0 if any(codec.keeps_state for codec in self._request.menu.codecs) else BATCH_GROWTH
        start, count = 0, len(self._states)
        while start < count:
            stop = min(start + min(max(growth * start, 1), batch_size(self._request.surface.elements)), count)
            yield start, stop
            start = stop
