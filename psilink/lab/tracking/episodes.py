"""Streams for training the track codec: generated routes, sent by the model as it is, over random links."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from psi_codecs.beam.aperture import aperture_of
from psi_codecs.beam.fields import field_of
from psi_codecs.beam.tables import surface_terms
from psi_codecs.bundled import GraphInputs
from psi_codecs.track.codec import TrackCodec, tracker_inputs
from psi_codecs.track.encoder import CHOICES, OUTAGE_FACTOR, describe
from psi_codecs.track.frames import FrameKind, layout_of
from psi_codecs.track.roster import Track
from psi_codecs.track.session import Plan, TrackSession, TrackSettings
from psi_codecs.track.shadow import LATER_MAPS, aligned, random_arrival
from psi_codecs.track.state import COMMON_TOKENS, SLOPES, advanced, beams_of
from shared.arrays import Floats, States
from shared.link.channel import Channel, Fading, LinkModel, Receiver
from shared.link.feedback import Feedback
from shared.link.frames import Frame, StreamSettings
from shared.maps.routes import Motion, route
from shared.scores import CommonPhase, decibels, loss_share
from shared.surface import Surface

EPISODE_MAPS, SEGMENT_MAPS = 92, 30
TRAINED_ELEMENTS, SCORED_ELEMENTS = 64, 512
ROUTE_SHARES = {"street": 0.55, "scattering": 0.25, "room": 0.12, "close": 0.08}
SHAPES = (
    *[(16, 16)] * 8,
    (8, 8),
    (4, 6),
    (10, 20),
    (12, 12),
    (1, 64),
    (24, 24),
    (32, 32),
    (32, 12),
    (48, 40),
    (64, 64),
)
BITS = (1, 1, 2, 3, 4, 4, 4, 4, 4, 6)
UPSET_SHARE = (
    0.06  # of the episodes, in which the IRS's strongest beam is knocked away, for the confidence to learn from
)


@dataclass
class Segment:
    """Maps in a row with no announcement but in the first, as the IRS heard them."""

    first: GraphInputs  # the tracker's inputs for the first map, with its state
    terms: Floats  # [11, 2m], at the elements that are scored
    allowed_loss: float
    is_binary: bool
    frames: list[GraphInputs] = field(default_factory=list)
    wanted: list[Floats] = field(default_factory=list)  # each [2, m]: the responses of the map's states


class Example(NamedTuple):
    """For the encoder: what one choice, made or not, delivered."""

    situation: tuple[float, ...]
    prompt: list[float]
    choice: int
    outcomes: tuple[float, float, bool]  # as `TrackEncoder.forecast` lists them


class Episode:
    def __init__(self, codec: TrackCodec, rng: np.random.Generator) -> None:
        self._codec, self._rng = codec, rng
        surface = Surface(*SHAPES[rng.integers(len(SHAPES))], int(rng.choice(BITS)))
        self._maps, self._settings = _random_route(surface, rng), _random_settings(surface, rng)
        self._stream, self._layout = self._settings.stream, layout_of(self._settings.stream)
        self._target_db = self._stream.max_loss_db or 1.0
        self._upset_at = rng.integers(10, EPISODE_MAPS - 20) if rng.random() < UPSET_SHARE else math.inf
        self._terms = surface_terms(surface.grid).reshape(11, 2, -1)
        self._scored = aperture_of(surface.shape).scattered(SCORED_ELEMENTS)
        self._scored_terms = self._terms[..., self._scored].reshape(11, -1).copy()
        self._track: Track | None = None
        self.segments: list[Segment] = []
        self.examples: list[Example] = []
        self.symbols, self.losses = list[int](), list[float]()

    def run(self) -> "Episode":
        session = None
        for step, states in enumerate(self._maps[1:-LATER_MAPS], start=1):
            if session is None:
                session, self._track = TrackSession(self._codec, self._settings), None
                is_tracked = session.start(self._maps[step - 1], states)
            else:
                is_tracked = session.follow(states) and not session.planner.is_hopeless
            if is_tracked:
                session.shadow(plan := session.plan(step), step)
                self._send(session, plan, step, states)
            else:
                session = None
        return self

    def _send(self, session: TrackSession, plan: Plan, step: int, states: States) -> None:
        assert session.situation
        if step == self._upset_at and self._track:
            mean = self._track.estimate.mean
            mean[COMMON_TOKENS + mean[COMMON_TOKENS:, 0].argmax(), SLOPES] += self._rng.normal(0, 4, 2)
        lengths, kind = [0, *self._layout.sample_lengths], plan.kind
        made = lengths.index(len(plan.symbols) - self._layout.announcing_symbols(kind))
        # A choice that was not made is tried too, so that the encoder learns them all.
        others = (
            {int(self._rng.integers(1, CHOICES)) if not made or self._rng.random() < 0.6 else 0} - {made}
            if not kind.announced
            else set()
        )
        prompt, before = describe(self._stream, self._settings.unheard_drop), self._track
        for choice in (*others, made):
            if choice == made:
                frame = self._cross(kind, plan.symbols, step)
            else:
                other = FrameKind(bool(choice) and session.situation.fresh_phase > 1)
                frame = self._cross(other, session.symbols(other, lengths[choice], step), step)
            if (track := self._codec.moved_on(before, frame)) is None:
                return
            after, phasors, _ = self._codec.updated(track, frame, self._scored_terms)
            loss = self._loss(phasors, states)
            if step < self._upset_at:
                later_loss = self._later_loss(after, step, session.situation.fresh_phase > 1)
                is_outage = -decibels(1 - loss) > OUTAGE_FACTOR * self._target_db
                self.examples.append(Example(session.situation, prompt, choice, (loss, later_loss, is_outage)))
        assert track
        self._record(
            tracker_inputs(track, frame), states, bool(FrameKind.of_number(frame.kind).announced) or before is None
        )
        self._track = after
        self.symbols.append(len(plan.symbols) + plan.choice_symbols)
        self.losses.append(loss / loss_share(self._target_db))
        if self._stream.feedback == Feedback.STATES:
            session.hear_loss(-decibels(1 - loss), plan.expected_loss_db)

    def _cross(self, kind: FrameKind, symbols: Floats, step: int) -> Frame:
        return random_arrival(kind, symbols, step, self._stream, self._settings.unheard_drop, self._rng)

    def _loss(self, phasors: Floats, states: States) -> float:
        applied = self._stream.surface.nearest_states(np.arctan2(phasors[1], phasors[0]))
        return 1 - self._stream.gains(states.ravel()[self._scored][None, None], applied[None, None]).item()

    def _later_loss(self, track: Track, step: int, is_jumping: bool) -> float:
        surface, states = self._stream.surface, self._maps[step + LATER_MAPS]
        mean = advanced(track.estimate.mean, LATER_MAPS)
        field = field_of(beams_of(mean), self._scored_terms[:10, : self._scored_terms.shape[1] // 2])[0]
        if is_jumping:  # that map will have a common phase of its own
            field = aligned(field, surface.responses[states.ravel()[self._scored]])
        return self._loss(np.array([field.real, field.imag]), states)

    def _record(self, inputs: GraphInputs, states: States, is_news: bool) -> None:
        surface = self._stream.surface
        if is_news or len(self.segments[-1].frames) == SEGMENT_MAPS:
            self._trained = self._rng.integers(surface.elements, size=TRAINED_ELEMENTS)
            terms, allowed = self._terms[..., self._trained].reshape(11, -1), loss_share(self._target_db)
            self.segments.append(Segment(inputs | {"mean": inputs["mean"].copy()}, terms, allowed, surface.bits == 1))
        wanted = surface.responses[states.ravel()[self._trained]]
        self.segments[-1].frames.append({name: inputs[name] for name in inputs if name.startswith(("sample", "flags"))})
        self.segments[-1].wanted.append(np.array([wanted.real, wanted.imag], np.float32))


def _random_route(surface: Surface, rng: np.random.Generator) -> States:
    """From 0.03 to 10 wavelengths a map, or up to 50 where the common phase jumps; mostly at 100 maps a second."""
    name, jumps = rng.choice(list(ROUTE_SHARES), p=list(ROUTE_SHARES.values())), bool(rng.random() < 0.2)
    is_driving = name == "street" and rng.random() < (0.7 if jumps else 0.25)
    motion = Motion(
        speed_mps=rng.uniform(4, 18 if jumps else 10) if is_driving else rng.uniform(0.3, 2),
        carrier_ghz=rng.choice((3.5, 5.8, 5.8, 10, 28) if name in ("room", "close") else (5.8, 28, 28, 28, 39, 60)),
        period_ms=rng.choice((5, 10, 10, 10, 10, 20)),
        users=1 + int(rng.random() < 0.08),
        path_life_s=rng.uniform(1.5, 8),
        estimation_error_db=rng.choice((-15, -20, -20, -20, -25, -40)),
        phase_jumps=jumps,
        phase_noise_deg=rng.uniform(2, 20) * (rng.random() < 0.2),
    )
    return route(name, EPISODE_MAPS, surface, motion, rng, rng.choice((0.25, 0.5, 0.5, 0.5, 0.7)))


def _random_settings(surface: Surface, rng: np.random.Generator) -> TrackSettings:
    """Any link and target, and most often the usual ones."""
    link = LinkModel()
    if rng.random() < 0.45:
        link = LinkModel(
            snr_db=rng.uniform(0, 30),
            channel=rng.choice([Channel.RAYLEIGH, Channel.RAYLEIGH, Channel.RICIAN, Channel.AWGN]),
            rician_k_db=rng.uniform(-3, 15),
            fading=Fading.BLOCK if rng.random() < 0.15 else Fading.FAST,
            receiver=Receiver.BLIND if rng.random() < 0.08 else Receiver.MMSE,
        )
    feedback = rng.choice([Feedback.NONE, Feedback.STATES], p=[0.7, 0.3])
    stream = StreamSettings(
        surface,
        1,
        link,
        max_loss_db=1.0 if rng.random() < 0.6 else math.exp(rng.uniform(math.log(0.35), math.log(3))),
        feedback=feedback,
        common_phase=CommonPhase.FREE if rng.random() < 0.4 else CommonPhase.COUNTS,
    )
    is_lossy = feedback == Feedback.NONE and rng.random() < 0.12
    return TrackSettings(stream, rng.uniform(0.02, 0.5) * is_lossy)
