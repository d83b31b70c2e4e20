"""A user's own networks, both exported to ONNX. So the nodes import none of the user's code."""

from functools import cached_property

import numpy as np

from psi_codecs.base import EncodedBatch, EncodedOnDemand
from psi_codecs.bundled import BundledCodec, GraphInputs, GraphRuntime
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.link.frames import Frame, StreamSettings
from shared.models.bundle import Bundle

ENCODER_GRAPH = "encoder.onnx"


class ExportedCodec(BundledCodec):
    name = "exported"

    def __init__(self, bundle: Bundle, runtime: GraphRuntime) -> None:
        super().__init__(bundle, runtime)
        self.name = bundle.name

    @staticmethod
    def frame_inputs(frame: Frame) -> GraphInputs:
        return {"received": frame.received[None], "reliability": frame.reliability[None]}

    @cached_property
    def encoder(self) -> None:
        """It has none in PyTorch."""

    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        return EncodedOnDemand(self._encode, states, settings)

    def _encode(self, states: States, settings: StreamSettings) -> Floats:
        each_map = settings.surface.phases_rad(states).astype(np.float32)[:, None]
        sent = np.vstack([self._runtime.run(self, settings, {"phases_rad": x}, ENCODER_GRAPH)[0] for x in each_map])
        if sent.shape != (len(states), settings.symbols) or not np.isfinite(sent).all():
            raise InputError(f"{self.label}'s encoder does not give {settings.symbols} finite symbols")
        return sent
