"""Frames to states, with a bundle's ONNX graphs on one CPU thread."""

import math
import threading

import numpy as np

from shared.arrays import Floats, States
from shared.bundle import Bundle
from shared.catalog import Catalog
from shared.decoder_inputs import PER_FRAME, PER_STREAM, ReadFile, stream_inputs
from shared.errors import InputError
from shared.frame import Frame, Header
from shared.outcomes import NotApplied, Outcome

# isort: split
import onnxruntime  # after `shared`, which turns its telemetry off


class OnnxGraph:
    """One ONNX decoder, fed whichever of `shared.decoder_inputs` it names."""

    def __init__(self, model: bytes, read: ReadFile) -> None:
        self.read = read
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Both of these keep memory for every shape ever seen.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.inputs: list[str] = [each.name for each in self.session.get_inputs()]
        self.output: str = self.session.get_outputs()[0].name
        if unknown := set(self.inputs) - PER_FRAME.keys() - PER_STREAM.keys():
            raise InputError(f"a decoder needs inputs that this release lacks: {', '.join(unknown)}")

    def bind(self, header: Header) -> "BoundGraph":
        return BoundGraph(self, header)


class BoundGraph:
    """A graph with one header's tables in place, which saves handing them over for every frame."""

    def __init__(self, graph: OnnxGraph, header: Header) -> None:
        self.header, self._session, self._binding = header, graph.session, graph.session.io_binding()
        self._per_frame = [(name, PER_FRAME[name]) for name in graph.inputs if name in PER_FRAME]
        self._tables = stream_inputs(graph.inputs, header, graph.read)  # the binding does not keep them alive
        for name, table in self._tables.items():
            self._binding.bind_cpu_input(name, table)
        self._gives_phasors = graph.output == "phasors"
        self._output = np.empty((1 + self._gives_phasors, header.surface.elements), np.float32)
        self._binding.bind_output(graph.output, "cpu", 0, np.float32, self._output.shape, self._output.ctypes.data)

    def run(self, frame: Frame) -> Floats:
        """The graph's own output, `phasors` [2, M] or `phases_rad` [1, M]. The next run overwrites it."""
        for name, make in self._per_frame:
            self._binding.bind_cpu_input(name, make(frame))
        self._session.run_with_iobinding(self._binding)
        return self._output

    def decode(self, frame: Frame) -> States:
        """The states [H, W] that the frame asks for."""
        surface, output = self.header.surface, self.run(frame)
        if self._gives_phasors:
            steps = np.arctan2(output[1], output[0]) / surface.step_rad
        else:  # raw phases are estimated on a line, so they stop at its ends and do not wrap
            steps = np.minimum(np.maximum(output[0] / surface.step_rad, 0), surface.levels - 1)
        if math.isnan(steps @ steps):
            raise InputError("the frame does not decode to finite phases")
        states: States = (
            (np.rint(steps).astype(np.int16) & (surface.levels - 1)).astype(np.uint8).reshape(surface.shape)
        )
        return states


class Decoders:
    """The decoders of every model in a catalog. A graph is loaded when it is first needed."""

    def __init__(self, catalog: Catalog) -> None:
        self._bundles = {bundle.id: bundle for bundle in catalog.bundles}
        self._graphs: dict[tuple[str, str], OnnxGraph] = {}
        self._bound: BoundGraph | None = None
        self._lock = threading.Lock()

    @property
    def file_bytes(self) -> int:
        bundles = self._bundles.values()
        return sum((each.folder / graph.file).stat().st_size for each in bundles for graph in each.manifest.decoders)

    def load_all(self) -> None:
        for bundle in self._bundles.values():
            for each in bundle.manifest.decoders:
                self._load(bundle, each.file)

    def decode(self, frame: Frame) -> States:
        with self._lock:
            if self._bound is None or self._bound.header != frame.header:
                self._bound = None  # so that two headers' tables are never held at once
                self._bound = self._graph_for(frame.header).bind(frame.header)
            return self._bound.decode(frame)

    def _graph_for(self, header: Header) -> OnnxGraph:
        bundle = self._bundles.get(header.model_id)
        if bundle is None:
            raise NotApplied(Outcome.WRONG_MODEL, f"this IRS does not hold model {header.model_id[:32]!r}")
        if not bundle.fits(header.surface) or header.symbols not in bundle.lengths(header.surface):
            raise InputError(f"{bundle.label} cannot decode {header.symbols} symbols for a {header.surface} surface")
        reached = [each for each in bundle.manifest.decoders if each.min_symbols <= header.symbols]
        return self._load(bundle, reached[-1].file)

    def _load(self, bundle: Bundle, file: str) -> OnnxGraph:
        if (bundle.id, file) not in self._graphs:
            self._graphs[bundle.id, file] = OnnxGraph(bundle.read(file), bundle.read)
        return self._graphs[bundle.id, file]
