"""A codec that is a model bundle: a PyTorch encoder, loaded only where it is used, and ONNX decoders."""

import hashlib
import pkgutil
from collections.abc import Callable
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from psi_codecs.base import Codec, Decoded, EncodedBatch
from shared.arrays import States
from shared.link.frames import Frame, StreamSettings
from shared.models.bundle import Bundle
from shared.surface import Surface

ReadFile = Callable[[str], bytes]  # a file of the codec's own bundle, by name
GraphInputs = dict[str, NDArray[Any]]  # by the names that a graph gives them


class GraphRuntime(Protocol):
    def decode(self, codec: "BundledCodec", frame: Frame, state: Any) -> Decoded: ...

    def run(
        self, codec: "BundledCodec", settings: StreamSettings, inputs: GraphInputs, file: str | None = None
    ) -> list[NDArray[Any]]:
        """The outputs of the decoder, where its inputs change their shapes from frame to frame, or of another file."""


class BundledCodec(Codec):
    """Stored bundles depend on the inputs of their graphs, so a name's meaning never changes: add a new one."""

    model: ClassVar[str]  # module:Class of its `psi_codecs.model.Model`, which needs torch
    wire_format: ClassVar[tuple[ModuleType, ...]] = ()  # the modules whose constants fix what a frame means

    def __init__(self, bundle: Bundle, runtime: GraphRuntime) -> None:
        self.bundle, self.label, self._runtime = bundle, bundle.label, runtime
        scope = bundle.manifest.scope
        self.usual_surface = Surface(*(scope.shape or self.usual_surface.shape), scope.bits or self.usual_surface.bits)
        constants = [
            (name, value)
            for module in self.wire_format
            for name, value in sorted(vars(module).items())
            if name.isupper() and isinstance(value, int | float | str | tuple)
        ]
        self.id = hashlib.sha256(f"{bundle.digest} {constants}".encode()).hexdigest()[:16]

    @staticmethod
    def frame_inputs(frame: Frame) -> GraphInputs:
        return {"received": frame.received, "reliability": frame.reliability}

    @staticmethod
    def tables(settings: StreamSettings, read: ReadFile) -> GraphInputs:
        """The inputs that are the same for every frame of a stream."""
        return {}

    @classmethod
    def model_class(cls) -> Any:
        return pkgutil.resolve_name(cls.model)

    @cached_property
    def encoder(self) -> Any:
        """Its `psi_codecs.model.Encoder`."""
        return self.model_class().load_encoder(self.bundle)

    def lengths(self, surface: Surface) -> range:
        return self.bundle.lengths(surface)

    def prepare(self, settings: StreamSettings, longest: int) -> None:
        """Decodes a blank frame with each graph."""
        firsts = (max(each.min_symbols, settings.symbols) for each in self.bundle.manifest.decoders)
        for symbols in sorted({min(first, longest) for first in firsts}, reverse=True):
            blank = np.full(symbols, 0.5, np.float32)
            self.decode_frame(Frame(self.id, settings.at(symbols), blank, blank))

    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        batch: EncodedBatch = self.encoder.read(states, settings)
        return batch

    def decode_frame(self, frame: Frame, state: Any = None) -> Decoded:
        return self._runtime.decode(self, frame, state)
