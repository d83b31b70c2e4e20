"""The packed codec, as the nodes hold it."""

import io
import math
from functools import lru_cache

import numpy as np

from psi_codecs import scatter
from psi_codecs.bundled import BundledCodec, GraphInputs, ReadFile
from psi_codecs.packed import layout
from shared.arrays import Integers
from shared.link.frames import StreamSettings
from shared.scores import Objective


class PackedCodec(BundledCodec):
    name, model = "packed", "psi_codecs.packed.model:PackedModel"
    auto_objectives = frozenset(Objective)
    wire_format = scatter, layout

    @staticmethod
    def tables(settings: StreamSettings, read: ReadFile) -> GraphInputs:
        return layout.Packing(settings, _design_table(read)).decoder_tables

    def frame_mib(self, settings: StreamSettings) -> float:
        """The decoder holds two scores for every cell of every group."""
        surface, mix = settings.surface, layout.best_mix(settings, _design_table(self.bundle.read))
        scores = sum(2 * math.ceil(count / design.elements) * design.cells for design, count in mix)
        members = sum(design.cells * design.elements * surface.levels for design, _ in mix)
        return (4 * scores + 2 * members + 50 * settings.symbols + 150 * surface.elements) / 2**20


@lru_cache(maxsize=2)
def _design_table(read: ReadFile) -> dict[str, Integers]:
    with np.load(io.BytesIO(read(layout.TABLE_FILE))) as table:
        return dict(table)
