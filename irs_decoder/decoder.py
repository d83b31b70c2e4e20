"""Frames to states, with a bundle's ONNX graphs on one CPU thread."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.arrays import States
from shared.bundle import Bundle
from shared.catalog import Catalog
from shared.decoder_inputs import PER_FRAME, PER_STREAM
from shared.errors import InputError
from shared.frame import Frame, Header

# isort: split
import onnxruntime  # after `shared`, which turns its telemetry off


class OnnxGraph:
    """One ONNX decoder, fed whichever of `shared.decoder_inputs` it names."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Both of these keep memory for every shape ever seen.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._output: str = self._session.get_outputs()[0].name
        names = [each.name for each in self._session.get_inputs()]
        if unknown := set(names) - PER_FRAME.keys() - PER_STREAM.keys():
            raise InputError(f"a decoder needs inputs that this release lacks: {', '.join(unknown)}")
        self._per_frame = [(name, PER_FRAME[name]) for name in names if name in PER_FRAME]
        self._per_stream = tuple(name for name in names if name in PER_STREAM)

    def run(self, frame: Frame) -> NDArray[np.float32]:
        """The graph's own output: `phasors` [2, M] or `phases_rad` [1, M]."""
        feeds = dict(_stream_inputs(self._per_stream, frame.header)) if self._per_stream else {}
        for name, make in self._per_frame:
            feeds[name] = make(frame)
        output: NDArray[np.float32] = self._session.run([self._output], feeds)[0]
        return output

    def decode(self, frame: Frame) -> States:
        """The states [H, W] that the frame asks for."""
        surface, output = frame.header.surface, self.run(frame)
        if self._output == "phasors":
            phases_rad = np.arctan2(output[1], output[0])
        else:  # raw phases are estimated on a line, so they stop at its ends and do not wrap
            phases_rad = np.minimum(np.maximum(output, 0), (surface.levels - 1) * surface.step_rad)
        return surface.nearest_states(phases_rad).reshape(surface.shape)


@lru_cache(maxsize=32)
def _stream_inputs(names: tuple[str, ...], header: Header) -> dict[str, NDArray[Any]]:
    return {name: PER_STREAM[name](header) for name in names}


class Decoders:
    """The decoders of every model in a catalog. A graph is loaded when it is first needed."""

    def __init__(self, catalog: Catalog) -> None:
        self._bundles = {bundle.id: bundle for bundle in catalog.bundles}
        self._graphs: dict[tuple[str, str], OnnxGraph] = {}

    def load_all(self) -> None:
        for bundle in self._bundles.values():
            for each in bundle.manifest.decoders:
                self._load(bundle, each.file)

    def decode(self, frame: Frame) -> States:
        return self.graph_for(frame.header).decode(frame)

    def graph_for(self, header: Header) -> OnnxGraph:
        bundle = self._bundles.get(header.model_id)
        if bundle is None:
            raise InputError(f"this IRS does not hold model {header.model_id!r}")
        if not bundle.fits(header.surface) or header.symbols > bundle.max_symbols(header.surface):
            raise InputError(
                f"{bundle.label} cannot decode {header.symbols} symbols for a {header.surface} surface"
            )
        reached = [each for each in bundle.manifest.decoders if each.min_symbols <= header.symbols]
        return self._load(bundle, reached[-1].file)

    def _load(self, bundle: Bundle, file: str) -> OnnxGraph:
        if (bundle.id, file) not in self._graphs:
            self._graphs[bundle.id, file] = OnnxGraph(bundle.read(file))
        return self._graphs[bundle.id, file]
