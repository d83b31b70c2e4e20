"""The sender's side of one track, from its first list of beams until the user is lost."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from psi_codecs.track.codec import TrackCodec
from psi_codecs.track.common_phase import CommonPhaseSplit
from psi_codecs.track.follower import COARSE_BITS, Follower
from psi_codecs.track.frames import (
    ACCELERATION_LEVER,
    ACCELERATION_SAMPLES,
    MAX_SAMPLE_SYMBOLS,
    SAMPLE_LENGTHS,
    SYMBOL_SCALE,
    FrameKind,
    ignores_common_phase,
    layout_of,
)
from psi_codecs.track.planner import Planner
from psi_codecs.track.shadow import LATER_MAPS, Shadow, Situation
from psi_codecs.track.state import (
    ACCELERATION,
    ANNOUNCED,
    COMMON_TOKENS,
    MAX_BEAMS,
    TURN,
    VALUES,
    advanced,
    samples_of,
    shared_acceleration,
)
from shared.arrays import Floats, States
from shared.link.feedback import Feedback
from shared.link.frames import StreamSettings
from shared.link.rate import choice_symbols
from shared.scores import decibels, loss_share

FIT_SHARE, COARSE_FIT_SHARE = 0.55, 0.7  # of the target, for what the beams miss of the map
URGENT_FIT_GAIN = 0.1  # the planner's urgency tightens that by so much
SET_LENGTH_FIT_DB, SET_LENGTH_TARGET_DB = 0.25, 2.0  # at a set length, these stand in for a target
START_LIMIT, LOST_LIMIT, JUMP_LIMIT = 0.9, 1.1, 4.0  # of the target: the fit's loss at the start, for long, and once
LIST_PERIOD_MAPS = {Feedback.NONE: 96, Feedback.ACK: 200, Feedback.STATES: math.inf}
OFF_RATIO, OFF_MAPS = 1.6, 6  # a loss so far over the target for so long calls for a new list
QUICK_ACCELERATION_RAD = 0.06  # a map squared: a tracker that starts from a list would not catch up with more
SIMULATED_WEIGHT = 0.15  # of one map's loss at the noisy shadow: mending its bad luck would not help the IRS
POWER_SYMBOLS = 200  # the elements sampled may be stronger than the rest: so much excess energy halves the power
# What a frame's header chooses from. Beside the lengths, with and without a fresh phase: announcing, and a full frame.
FRAME_OPTIONS = 2 * len(SAMPLE_LENGTHS) + 2
ANNOUNCING_OPTIONS = (4 * MAX_BEAMS + 2) * 2 * len(SAMPLE_LENGTHS)


class Plan(NamedTuple):
    """What one map gets."""

    kind: FrameKind
    symbols: Floats  # [k]; none for silence
    choice_symbols: int
    expected_loss_db: float


SILENCE = Plan(FrameKind(), np.zeros(0, np.float32), 0, 0.0)


class TrackSettings(NamedTuple):
    stream: StreamSettings  # with no loss target, its length is the mean to keep to
    unheard_drop: float = 0.0  # the share of frames that are lost without the sender hearing of it
    lead_maps: int = 0  # a frame reaches the surface so many maps later

    @property
    def hears_loss(self) -> bool:
        """Whether the feedback tells what each frame delivered. With a lead, it was meant for a later map."""
        return self.stream.feedback == Feedback.STATES and not self.lead_maps

    @property
    def repeats(self) -> int:
        """How often news is sent again, so that it is missed at most once in 50 times."""
        return math.ceil(math.log(0.02) / math.log(self.unheard_drop)) - 1 if self.unheard_drop else 0


class TrackSession:
    def __init__(self, codec: TrackCodec, settings: TrackSettings) -> None:
        stream, target_db = settings.stream, settings.stream.max_loss_db
        self._is_free = ignores_common_phase(stream)
        self._codec, self.settings, self._layout = codec, settings, layout_of(stream)
        self._target_db = target_db or SET_LENGTH_TARGET_DB
        if target_db:
            self.follower = Follower(
                stream.surface, (COARSE_FIT_SHARE if stream.surface.depth <= COARSE_BITS else FIT_SHARE) * target_db
            )
        else:
            self.follower = Follower(stream.surface, SET_LENGTH_FIT_DB, min(max(3 * stream.symbols // 4, 2), MAX_BEAMS))
        self._fit_db = self.follower.allowed_loss_db
        self._lengths = [0, *self._layout.sample_lengths]
        self.planner, self._common = Planner(self._target_db, self._lengths, settings.hears_loss), CommonPhaseSplit(0.0)
        self._modulation = codec.encoder.prompted(stream, settings.unheard_drop)
        self._shadow = Shadow(codec, stream, settings.unheard_drop)
        self._standing, self._unpaid = (0, False), 0  # the length and the fresh phase; frames that must still name them
        self._list_due: float = 0  # in maps
        self._lists_owed, self._owes_phase, self._off_maps = 0, False, 0
        self._excess_energy = 0.0  # beyond 1 a symbol, so far
        self._news: list[int] = []  # the beams to announce with this map
        self.situation: Situation | None = None  # of the last frame

    def start(self, before: States, states: States) -> bool:
        """From two maps [H, W] in a row. Returns whether they can be tracked."""
        is_route = self.follower.start(before, states)
        self._common = CommonPhaseSplit(0.0 if self._is_free else self.follower.common_step_rad)
        return is_route and self.follower.loss_db < START_LIMIT * self._target_db

    def follow(self, states: States) -> bool:
        """The next map [H, W]. Returns whether the beams still make it."""
        follower = self.follower
        follower.allowed_loss_db = self._fit_db / (1 + URGENT_FIT_GAIN * self.planner.urgency)
        follower.follow(states)
        if not self._is_free and self._common.take(follower.common_step_rad):
            self.announce_again()
        self._owes_phase |= self._common.has_jumped
        self._list_due -= 1
        beams = self._wanted()[COMMON_TOKENS:]
        self._news = [len(beams) - 1] if follower.new_beams else self._shadow.lost_beams(beams, self._target_db)
        return max(follower.loss_db / JUMP_LIMIT, follower.lasting_loss_db / LOST_LIMIT) < self._target_db

    def announce_again(self) -> None:
        self._list_due = 0

    @property
    def list_symbols(self) -> int:
        return self._layout.announcing_symbols(self._list_kind)

    def plan(self, step: int, length: int | None = None, at_least: int = 0) -> Plan:
        """The frame for the last map, whose number is `step`. `length` sets that of its samples of the field."""
        kind = self._next_kind() if not at_least else FrameKind(self._owes_phase or self._common.has_jumped)
        self.situation = self._shadow.situation(self.follower, [self._wanted(0), self._wanted(LATER_MAPS)], kind, step)
        forecasts, lengths = self._codec.encoder.forecast(self.situation, self._modulation), self._lengths
        if kind.announced:
            unknown = kind.announced if self._shadow.track is None or not kind.complete else len(self._news)
            at_least = max(3 * unknown + 2 * bool(unknown), self._standing[0], 2 * kind.announced + 2)
        if length is None:
            motion = self.follower.turning_beams, shared_acceleration(self._wanted())
            length = self.planner.choose(forecasts, self.situation, *motion) if not at_least else 0
        if at_least:
            length = max(length, next((each for each in lengths if each >= at_least), lengths[-1]))
        length = min(length, MAX_SAMPLE_SYMBOLS)
        loss = float(np.interp(length, lengths, forecasts[0]))
        self.planner.record(loss)
        kind = kind if length else FrameKind()
        symbols = self.symbols(kind, length, step) / math.sqrt(1 + max(self._excess_energy, 0) / POWER_SYMBOLS)
        self._excess_energy += float(symbols @ symbols) - len(symbols)
        plan = Plan(kind, symbols, self._pay(kind, length), -decibels(1 - loss))
        self._note(plan)
        return plan

    def shadow(self, plan: Plan, step: int) -> None:
        """Show the last plan to the copies of the IRS's tracker. It must follow `plan`, but its frame need not wait."""
        self._shadow.hear(plan.kind, plan.symbols, step)
        if self.settings.stream.max_loss_db and not self.settings.hears_loss:
            noisy_db = self._shadow.noisy_loss_db(self.follower, self._wanted(0), plan.kind, plan.symbols, step)
            self.hear_loss(noisy_db, plan.expected_loss_db)

    def hear_loss(self, loss_db: float, expected_db: float) -> None:
        """What a map lost: on the surface or, failing that, at the noisy shadow."""
        loss, expected = loss_share(loss_db), loss_share(expected_db)
        self.planner.correct(loss - expected)
        weight, ratio = 1.0 if self.settings.hears_loss else SIMULATED_WEIGHT, (loss + 0.01) / (expected + 0.01)
        self._shadow.heard_ratio = min(self._shadow.heard_ratio ** (1 - weight / 2) * ratio**weight, 10)
        is_off = loss_db > OFF_RATIO * max(self._target_db, self.follower.loss_db)
        self._off_maps = self._off_maps + 1 if is_off else 0
        if self._off_maps == OFF_MAPS:
            self.announce_again()

    def symbols(self, kind: FrameKind, length: int, step: int) -> Floats:
        """A frame for the last map, with `length` symbols of the field."""
        mean, layout, parts = self._wanted(), self._layout, []
        if kind.curved:
            parts.append(layout.curvature_code.encode(mean[:1, 1:VALUES] / layout.curvature_scale).ravel())
        if kind.announced:
            beams = mean[COMMON_TOKENS:] if kind.complete else mean[COMMON_TOKENS:][self._news]
            angles_rad = beams[:, ANNOUNCED] / np.where(layout.beam_scale, layout.beam_scale, 1)
            parts.append(layout.beam_code.encode(angles_rad).ravel())
        if kind.accelerating:
            phase_rad = ACCELERATION_LEVER * shared_acceleration(mean)
            parts.append(np.full(ACCELERATION_SAMPLES, cmath.exp(1j * phase_rad), np.complex64))
        parts.append(
            samples_of(mean, layout.sample_terms(step, (length + 1) // 2, False))
            if length
            else np.zeros(0, np.complex64)
        )
        if kind.fresh_phase:
            parts[-1][0] = cmath.exp(1j * self._common.jumps_rad)
        symbols: Floats = SYMBOL_SCALE * np.concatenate(parts).view(np.float32)
        return symbols[: layout.announcing_symbols(kind) + length]

    @property
    def _list_kind(self) -> FrameKind:
        is_quick = abs(shared_acceleration(self._wanted())) > QUICK_ACCELERATION_RAD
        beams = self.follower.estimate.beam_count
        return FrameKind(self._owes_phase, beams, True, self.follower.curved, accelerating=is_quick)

    def _next_kind(self) -> FrameKind:
        if self._list_due <= 0 or self._lists_owed:
            return self._list_kind
        return FrameKind(self._owes_phase, len(self._news), again=bool(self._news) and not self.follower.new_beams)

    def _wanted(self, later_maps: int = 0) -> Floats:
        """The mean [T, 8] for the surface, so many maps after the frame arrives."""
        mean, drift = self.follower.estimate.mean.copy(), self._common.drift
        if not self._is_free:
            mean[0, 0] = self.follower.common_rad
            mean[COMMON_TOKENS:, [TURN, ACCELERATION]] += drift.step_rad, drift.acceleration_rad
        return advanced(mean, self.settings.lead_maps + later_maps)

    def _pay(self, kind: FrameKind, length: int) -> int:
        """The cost of the frame's choice. A new standing kind and length are named as often as news is sent."""
        link = self.settings.stream.link
        if kind.announced:
            return choice_symbols(FRAME_OPTIONS, link) + choice_symbols(ANNOUNCING_OPTIONS, link)
        if length and (length, kind.fresh_phase) != self._standing:
            self._standing, self._unpaid = (length, kind.fresh_phase), 1 + self.settings.repeats
        if not (length and self._unpaid):
            return 0
        self._unpaid -= 1
        return choice_symbols(FRAME_OPTIONS if self.settings.stream.max_loss_db else 2 * MAX_SAMPLE_SYMBOLS + 2, link)

    def _note(self, plan: Plan) -> None:
        kind = plan.kind
        is_news = bool(kind.announced) and (self._shadow.track is None or bool(self._news))
        self._lists_owed = self.settings.repeats if is_news else max(self._lists_owed - kind.complete, 0)
        if kind.complete:
            self._list_due = LIST_PERIOD_MAPS[Feedback(self.settings.stream.feedback)]
        self._owes_phase &= not kind.fresh_phase
