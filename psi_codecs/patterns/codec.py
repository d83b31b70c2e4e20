"""A pattern on the noisy link: its line of states goes by the packed codec."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from psi_codecs.base import Codec, Decoded, EncodedBatch
from psi_codecs.packed.layout import gain_limits
from psi_codecs.patterns.kinds import PATTERNS, Pattern
from shared.arrays import Floats, Integers, States
from shared.link.frames import Frame, StreamSettings
from shared.scores import Objective, loss_share
from shared.surface import Surface


class PatternCodec(Codec):
    auto_objectives = frozenset({Objective.GAIN})
    is_rare = True

    def __init__(self, pattern: Pattern, packed: Codec) -> None:
        self.pattern, self.packed = pattern, packed
        self.name = self.label = pattern.name
        self.id = f"{pattern.name}-{packed.id}"

    def lengths(self, surface: Surface) -> Sequence[int]:
        line = self.pattern.line(surface)
        return self.packed.lengths(line) if line else range(0)

    def frame_mib(self, settings: StreamSettings) -> float:
        return settings.surface.elements / 2**18

    def prepare(self, settings: StreamSettings, longest: int) -> None:
        self.packed.prepare(of_line(self.pattern, settings), longest)

    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        return _PatternBatch(self, states, settings)

    def decode_frame(self, frame: Frame, state: Any = None) -> Decoded:
        line = self.packed.decode_frame(frame._replace(settings=of_line(self.pattern, frame.settings))).states
        return Decoded(self.pattern.expand(line, frame.settings.surface)[0])


def pattern_codecs(packed: Codec) -> list[Codec]:
    return [PatternCodec(pattern, packed) for pattern in PATTERNS.values()]


@lru_cache(maxsize=64)
def of_line(pattern: Pattern, settings: StreamSettings) -> StreamSettings:
    line = pattern.line(settings.surface)
    assert line
    return replace(settings, surface=line, objective=Objective.GAIN)


class _PatternBatch(EncodedBatch):
    """A map's gain is that of its pattern, times that of the link for each term."""

    def __init__(self, codec: PatternCodec, states: States, settings: StreamSettings) -> None:
        self._codec, self._states, self._settings = codec, states, settings

    def latents(self, indices: Integers, symbols: int) -> Floats:
        return self._packed.latents(indices, symbols)

    def expected_gains(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        longest = self._codec.lengths(self._settings.surface)[-1]
        link_gains = self._packed.expected_gains(indices, [min(max(each, 1), longest) for each in lengths])
        return self._clean_gains[indices, None] * link_gains**self._codec.pattern.terms

    def gain_limits(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """The pattern is not fitted while the link alone would miss the target."""
        line, target_db = of_line(self._codec.pattern, self._settings), self._settings.max_loss_db
        limits = np.minimum(gain_limits(line, lengths), 1)
        if target_db and limits.max() < 1 - loss_share(target_db):
            return limits[None].repeat(len(indices), axis=0)
        return self._clean_gains[indices, None] * limits

    @cached_property
    def _lines(self) -> States:
        return self._codec.pattern.reduce(self._states, self._settings.surface)

    @cached_property
    def _clean_gains(self) -> Floats:
        return self._settings.gains(self._states, self._codec.pattern.expand(self._lines, self._settings.surface))

    @cached_property
    def _packed(self) -> EncodedBatch:
        return self._codec.packed.read(self._lines[:, None], of_line(self._codec.pattern, self._settings))
