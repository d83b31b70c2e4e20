"""The pipeline for `--track`: one map at a time, of which only some get a full frame."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bs_encoder.pipeline import Pipeline, Request
from bs_encoder.resend import Attempt
from bs_encoder.tracking import TrackedStream
from psi_codecs.track.session import FRAME_OPTIONS, Plan, TrackSettings
from shared.arrays import States
from shared.delivery import Receipt
from shared.link.feedback import Feedback
from shared.link.frames import Answer
from shared.link.interface import Transmission
from shared.link.outcomes import Outcome
from shared.link.rate import choice_symbols

# Below these, the IRS declines a tracking frame. With no feedback, it does so only when it has no track.
MIN_CONFIDENCE = {Feedback.STATES: 0.1, Feedback.ACK: 0.25, Feedback.NONE: 0.0}
TRACKED_ATTEMPTS = 2  # then the map gets a full frame


def pipeline_for(request: Request) -> type[Pipeline]:
    return TrackedPipeline if request.menu.tracker else Pipeline


class TrackedPipeline(Pipeline):
    def _landings(self) -> Iterator[tuple[States, Receipt]]:
        request, options, memory = self._request, self._request.options, self._memory
        assert request.menu.tracker
        stream_settings = self._settings.at(request.menu.lengths[0] + request.menu.choice_symbols)
        settings = TrackSettings(stream_settings, options.drop * (options.feedback == Feedback.NONE), options.lead_maps)
        if not (memory.tracked and memory.tracked[0].settings == settings):
            memory.tracked = TrackedStream(request.menu.tracker, settings), deque()
        (self._stream, unheard), memory.tracked = memory.tracked, None  # a request that fails ends the stream
        self._link.prepare(request.menu.tracker.id, self._settings.at(1), 1)
        for index, states in enumerate(self._states):
            with self._times.measuring("encode_s"):
                plan = self._stream.plan(states)
            self._sender.queue([self._attempt(index, plan, 1)])
            attempt, answer, held, receipt = self._land(partial(self._again, index))
            self._stream.note(attempt, receipt.symbols)
            unheard.append((attempt, answer.heard_with(options.feedback)))
            if len(unheard) >= 2 * options.lead_maps:  # feedback takes the delay there and back
                earlier, heard = unheard.popleft()
                if heard:
                    self._stream.hear(earlier, heard)
            yield held, receipt
        if self._clock is memory.clock:  # else a live map has taken the surface meanwhile
            memory.tracked = self._stream, unheard

    def _while_in_flight(self) -> None:
        if self._plan and self._stream.session:
            with self._times.measuring("encode_s"):
                self._stream.session.shadow(self._plan, self._stream.step)

    def _again(self, index: int, failed: Attempt, heard: Answer, at_least: int) -> Attempt:
        number = failed.transmission.attempt + 1
        if not failed.codec.tracks:
            return self._attempt(index, None, number, at_least)
        may_mend = number <= TRACKED_ATTEMPTS and heard.outcome == Outcome.APPLIED
        return self._attempt(index, self._stream.plan_again(max(at_least, 4)) if may_mend else None, number)

    def _attempt(self, index: int, plan: Plan | None, number: int, at_least: int = 0) -> Attempt:
        request, stream, self._plan = self._request, self._stream, plan
        if plan is None:
            candidates = self.read(index, index + 1, replace(self._settings, max_loss_db=stream.full_target_db))
            (full,) = self.encode(candidates, np.array([0]), number, at_least)
            # While a stream holds, its one further option is to start a track.
            if stream.session:
                cost = full.choice_symbols + choice_symbols(FRAME_OPTIONS, self._settings.link)
            else:
                cost = full.choice_symbols and choice_symbols(request.menu.options + 1, self._settings.link)
            return replace(full, transmission=full.transmission._replace(step=stream.step), choice_symbols=cost)
        settings = self._settings.at(len(plan.symbols))
        is_bounded = settings.max_loss_db is not None and not request.options.lead_maps
        least = MIN_CONFIDENCE[Feedback(settings.feedback) if is_bounded else Feedback.NONE]
        sent = Transmission(
            stream.codec.id,
            settings,
            plan.symbols,
            request.first_index + index,
            number,
            least,
            request.expiry_s,
            stream.step,
            plan.kind.number,
        )
        cost = plan.choice_symbols
        if plan.kind.complete and stream.just_started:
            cost += max(
                choice_symbols(request.menu.options + 1, settings.link) - choice_symbols(FRAME_OPTIONS, settings.link),
                0,
            )
        return Attempt(stream.codec, self._states[index], sent, plan.expected_loss_db, cost)
