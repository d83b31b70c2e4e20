"""What a tracking frame holds. A frame of no symbols is silence, on which the IRS moves its beams on by itself.

A frame is first any announcements, each an `AngleCode`: one for the curvature, and one for each beam's slopes and turn.
Then come I/Q samples of the field, at elements that go on through the beam codec's sampling order from map to map. In a
frame with a fresh common phase, the first of them is that phase alone.

The field has unit power over the surface, so symbols have a mean square of 1 over a stream, though not in each frame.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from psi_codecs.beam.aperture import aperture_of
from psi_codecs.beam.sampling import sampling_order
from psi_codecs.track.angle_code import AngleCode, angle_code
from shared.arrays import Floats
from shared.link.channel import LinkModel, capacity_bits
from shared.link.frames import StreamSettings
from shared.scores import CommonPhase

SAMPLED_ELEMENTS = 127  # a prime, so that frames of any length go through them all
SAMPLE_LENGTHS = (2, 3, 4, 6, 8, 12, 20, 32, 56)  # in symbols, on a link of at least this capacity:
USUAL_CAPACITY_BITS = 1.4
MAX_SAMPLE_SYMBOLS = 160
TURN_LEVER = 4.0  # about as many maps as may pass before a new beam is measured again
CURVATURE_REACH = 1.6  # beside the beam codec's sharpest curvature
MIN_FREE_BITS = 3  # with fewer, rounding a map that has been turned loses more than sending its phase costs
# Sample i shows the map that the sender foresees so many maps on. So one frame tells the IRS both phases and turns.
# Beams are harder to foresee from 1-bit maps.
LEADS_MAPS, ONE_BIT_LEADS_MAPS = (1, 2, 0, 1), (1, 0)
ACCELERATION_SAMPLES, ACCELERATION_LEVER = 3, 3.0  # each has this many times the acceleration as its phase
SYMBOL_SCALE = math.sqrt(2)


class FrameKind(NamedTuple):
    """What a frame's header says beside its length."""

    fresh_phase: bool = False  # the common phase has jumped
    announced: int = 0  # beams
    complete: bool = False  # they are all the beams that there are, and a track may start here
    curved: bool = False  # a curvature is announced before them
    again: bool = False  # the beam was announced before, but the tracker may have lost it
    accelerating: bool = False  # the beams share a quick change in their turns, which is announced after them

    @property
    def number(self) -> int:
        flags = self.fresh_phase, self.complete, self.curved, self.again, self.accelerating
        return sum(flag << place for place, flag in enumerate(flags)) + 32 * self.announced

    @classmethod
    def of_number(cls, number: int) -> "FrameKind":
        return cls(bool(number & 1), number >> 5, *(bool(number & bit) for bit in (2, 4, 8, 16)))


class FrameLayout:
    """The layout of one stream's frames."""

    def __init__(self, shape: tuple[int, int], bits: int, design_snr_db: float) -> None:
        aperture = aperture_of(shape)
        # A sample's terms are those of its element, times the levers of its lead. The elements go round twice.
        elements = np.tile(sampling_order(*shape)[:SAMPLED_ELEMENTS], 2)
        self._terms = aperture.basis[:, elements][[0, 1, 2, 0, 0, *range(1, 10)]]
        leads = np.resize(LEADS_MAPS if bits > 1 else ONE_BIT_LEADS_MAPS, SAMPLED_ELEMENTS)
        self._levers = np.ones((len(self._terms), SAMPLED_ELEMENTS), np.float32)
        self._levers[3], self._levers[4:7] = leads * (leads - 1) / 2, leads
        # Radians rms over the surface, for each radian of an announced angle.
        self.beam_scale: Floats = np.append(aperture.slope_scale, 1)
        self.curvature_scale: Floats = (CURVATURE_REACH * aperture.max_curvature + 1) / math.pi
        self.beam_code = angle_code((*aperture.slope_scale.tolist(), TURN_LEVER), design_snr_db)
        self.curvature_code: AngleCode = angle_code(tuple(self.curvature_scale.tolist()), design_snr_db)
        stretch = max(USUAL_CAPACITY_BITS / capacity_bits(LinkModel(design_snr_db)), 1)
        growth = np.geomspace(1, min(stretch, MAX_SAMPLE_SYMBOLS / SAMPLE_LENGTHS[-1]), len(SAMPLE_LENGTHS))
        self.sample_lengths: list[int] = np.rint(growth * SAMPLE_LENGTHS).astype(int).tolist()

    def announcing_symbols(self, kind: FrameKind) -> int:
        of_beams = kind.curved * len(self.curvature_code.rows) + kind.announced * len(self.beam_code.rows)
        return 2 * (of_beams + kind.accelerating * ACCELERATION_SAMPLES)

    def sample_terms(self, step: int, samples: int, fresh_phase: bool) -> Floats:
        """[14, samples]: what each sample's phase takes of a beam's last seven numbers, then of the curvature's seven.

        The first row is 0 for a common phase alone, and else 1.
        """
        first = step * samples % SAMPLED_ELEMENTS
        terms = self._terms[:, first : first + samples] * self._levers[:, :samples]
        terms[:, 0] *= not fresh_phase
        return terms


_frame_layout = lru_cache(maxsize=8)(FrameLayout)


def ignores_common_phase(settings: StreamSettings) -> bool:
    return settings.common_phase == CommonPhase.FREE and settings.surface.depth >= MIN_FREE_BITS


def layout_of(settings: StreamSettings) -> FrameLayout:
    return _frame_layout(settings.surface.grid.shape, settings.surface.depth, settings.link.snr_db)
