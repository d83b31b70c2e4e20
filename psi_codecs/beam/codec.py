"""The beam codec, as the nodes hold it."""

import math
from typing import cast

from psi_codecs import scatter
from psi_codecs.base import EncodedBatch
from psi_codecs.beam import aperture, sampling, tables
from psi_codecs.bundled import BundledCodec, GraphInputs, ReadFile
from shared.arrays import States
from shared.link.frames import Frame, StreamSettings
from shared.link.receiver import combine_repeats
from shared.scores import Objective


class BeamCodec(BundledCodec):
    name, model = "beam", "psi_codecs.beam.model:BeamModel"
    auto_objectives = frozenset({Objective.GAIN})
    wire_format = scatter, aperture, sampling, tables

    @staticmethod
    def frame_inputs(frame: Frame) -> GraphInputs:
        """Symbols and reliabilities [1, 2n] of the n distinct I/Q samples, with any repeats combined."""
        received, reliability = frame.received, frame.reliability
        if (length := 2 * tables.distinct_samples(len(received))) != len(received):
            received, reliability = combine_repeats(received, reliability, length)
        return {"samples_received": received[None], "samples_reliability": reliability[None]}

    @staticmethod
    def tables(settings: StreamSettings, read: ReadFile) -> GraphInputs:
        return tables.beam_tables(settings.surface.grid, tables.distinct_samples(settings.symbols))

    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        batch = self.encoder.read(states, settings)
        batch.decode = self.decode
        return cast(EncodedBatch, batch)

    def frame_mib(self, settings: StreamSettings) -> float:
        return max(settings.surface.elements, math.prod(settings.surface.grid.shape)) / 1000
