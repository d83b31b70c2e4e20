"""The track codec, as the nodes hold it."""

import math
from typing import Any

import numpy as np

from psi_codecs import scatter
from psi_codecs.base import NO_MAP, Decoded, EncodedBatch
from psi_codecs.beam import aperture, sampling
from psi_codecs.beam.tables import surface_terms
from psi_codecs.bundled import BundledCodec, GraphInputs
from psi_codecs.track import angle_code, frames, state
from psi_codecs.track.frames import (
    MAX_SAMPLE_SYMBOLS,
    MIN_FREE_BITS,
    SYMBOL_SCALE,
    FrameKind,
    ignores_common_phase,
    layout_of,
)
from psi_codecs.track.roster import Track, with_announcements
from psi_codecs.track.state import COMMON_TOKENS, MAX_BEAMS, PHASE, TURN, VALUES, Estimate, advanced
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.link.frames import Frame, StreamSettings
from shared.surface import Surface

MAX_MISSED_MAPS = 8  # after more, a track is of no use
NOTHING_DRAWN = np.zeros((11, 2), np.float32)  # in place of `surface_terms`, where only the new track is wanted


class TrackCodec(BundledCodec):
    """Its encoder is a `psi_codecs.track.session.TrackSession`, which `--track` puts beside the other codecs."""

    name, model = "track", "psi_codecs.track.model:TrackModel"
    tracks = True
    wire_format = scatter, aperture, sampling, angle_code, frames, state

    def lengths(self, surface: Surface) -> range:
        """A frame's kind sets closer limits."""
        return range(1, 8192)

    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        raise InputError("the track codec follows a stream of maps: ask for it with --track")

    def prepare(self, settings: StreamSettings, longest: int) -> None:
        kind = FrameKind(announced=1, complete=True)
        blank = np.full(layout_of(settings).announcing_symbols(kind) + 2, 0.5, np.float32)
        self.decode_frame(Frame(self.id, settings, blank, blank, kind=kind.number))

    def frame_mib(self, settings: StreamSettings) -> float:
        return 1 + settings.surface.elements / 2000

    def decode_frame(self, frame: Frame, state: Any = None) -> Decoded:
        surface = frame.settings.surface
        if (track := self.moved_on(state, frame)) is None:
            return Decoded(np.zeros(surface.shape, np.uint8), NO_MAP)
        track, phasors, confidence = self.updated(track, frame, surface_terms(surface.grid))
        return Decoded(
            surface.nearest_states(np.arctan2(phasors[1], phasors[0])).reshape(surface.shape), confidence, track
        )

    def moved_on(self, track: Track | None, frame: Frame) -> Track | None:
        """The track with the mean of this frame's map, and with the beams that the frame announces."""
        kind, layout = FrameKind.of_number(frame.kind), layout_of(frame.settings)
        announcing = layout.announcing_symbols(kind)
        if kind.announced > MAX_BEAMS or not 0 <= len(frame.received) - announcing <= MAX_SAMPLE_SYMBOLS:
            raise InputError(f"a tracking frame of kind {frame.kind} cannot have {len(frame.received)} symbols")
        if max(kind.curved, kind.accelerating) > kind.complete or kind.complete > kind.announced:
            raise InputError(f"no tracking frame is of kind {frame.kind}")
        if track is None or not 0 <= frame.step - track.step <= MAX_MISSED_MAPS:
            if not kind.complete:
                return None
            track = Track.empty(frame.step)
        mean = advanced(track.estimate.mean, frame.step - track.step)
        track = track._replace(estimate=Estimate(mean, track.estimate.covariance))
        if kind.announced:
            track = with_announcements(track, kind, frame.received[:announcing], frame.reliability[:announcing], layout)
        return track

    def updated(self, track: Track, frame: Frame, terms: Floats = NOTHING_DRAWN) -> tuple[Track, Floats, float]:
        """The tracker's step, on a track that was `moved_on`: the new track, its field [2, M], and a confidence."""
        inputs = tracker_inputs(track, frame) | {"surface_terms": terms}
        phasors, confidence, mean, covariance, memory = self._runtime.run(self, frame.settings, inputs)
        if not np.isfinite(mean).all():
            return track, np.zeros_like(phasors), NO_MAP
        mean[0, 0], mean[COMMON_TOKENS:, [PHASE, TURN]] = (
            mean[0, 0] % math.tau,
            mean[COMMON_TOKENS:, [PHASE, TURN]] % math.tau,
        )
        return Track(Estimate(mean, covariance), memory, frame.step), phasors, confidence.item()


def tracker_inputs(track: Track, frame: Frame) -> GraphInputs:
    """Those of `Tracker.step`. Silence is one sample that was not heard."""
    kind, layout = FrameKind.of_number(frame.kind), layout_of(frame.settings)
    first = layout.announcing_symbols(kind)
    count = len(frame.received) - first
    samples = max((count + 1) // 2, 1)
    heard, terms = np.zeros((2, 1, 2 * samples), np.float32), np.ones((16, samples, 2), np.float32)
    heard[0, 0, :count], heard[1, 0, :count] = frame.received[first:] / SYMBOL_SCALE, frame.reliability[first:]
    terms[:14] = layout.sample_terms(frame.step, samples, kind.fresh_phase)[..., None]
    terms[14] = 0, -math.pi / 2  # Q = cos(phase - pi/2)
    is_curved, is_free = track.estimate.variances[0, 1:VALUES].any(), ignores_common_phase(frame.settings)
    flags = frame.step > track.step, kind.fresh_phase, is_curved, is_free, frame.settings.surface.depth >= MIN_FREE_BITS
    return {
        "mean": track.estimate.mean,
        "covariance": track.estimate.covariance,
        "memory": track.memory,
        "flags": np.array([flags], np.float32),
        "samples_received": heard[0],
        "samples_reliability": heard[1],
        "sample_terms": terms.reshape(16, -1),
    }
