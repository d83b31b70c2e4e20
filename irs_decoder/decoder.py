"""Frames to states, with a bundle's ONNX graphs on one CPU thread."""

import math
import threading

import numpy as np

from irs_decoder.budgets import frame_mib, graph_mib, memory_mib, return_free_memory, unmap_start_up_code
from shared.arrays import Floats, States
from shared.catalog import Catalog
from shared.decoder_inputs import PER_FRAME, PER_STREAM, ReadFile, forget_tables, stream_inputs
from shared.errors import InputError
from shared.frame import Frame, Header
from shared.outcomes import NotApplied, Outcome

# isort: split
import onnxruntime  # after `shared`, which turns its telemetry off

PRELOADED_FILE_BYTES = 100_000

GraphKey = tuple[str, str]  # a model's id, and one of its files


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
    """The decoders of every model in a catalog, within a memory budget.

    A graph is loaded when it is first needed. Tables, and then graphs, are let go when a frame needs the room.
    """

    def __init__(self, catalog: Catalog, budget_mib: float = math.inf) -> None:
        self._bundles, self._budget_mib = {bundle.id: bundle for bundle in catalog.bundles}, budget_mib
        self._file_bytes = {
            (bundle.id, each.file): (bundle.folder / each.file).stat().st_size
            for bundle in catalog.bundles
            for each in bundle.manifest.decoders
        }
        self._graphs: dict[GraphKey, OnnxGraph] = {}
        self._bound: BoundGraph | None = None
        self._lock = threading.RLock()

    def warm_up(self) -> None:
        """Load the small graphs, which serve the usual frames. Raises NotApplied if any graph could never fit."""
        for key in sorted(self._file_bytes, key=self._file_bytes.__getitem__):
            self.make_room(self._bundles[key[0]].label, 0, key)
            if self._file_bytes[key] < PRELOADED_FILE_BYTES:
                self._load(key)
        unmap_start_up_code()

    def decode(self, frame: Frame) -> States:
        with self._lock:
            if self._bound is None or self._bound.header != frame.header:
                header, self._bound = frame.header, None
                key = self._graph_key(header)
                self.make_room(header.surface, header.surface.elements, key)
                self._bound = self._load(key).bind(header)
            return self._bound.decode(frame)

    def make_room(self, what: object, elements: int, graph: GraphKey | None = None) -> None:
        """For one frame of so many elements and for its graph, or else raise NotApplied."""

        def needed_mib() -> float:
            loading_mib = graph_mib(self._file_bytes[graph]) if graph and graph not in self._graphs else 0
            return memory_mib() + frame_mib(elements) + loading_mib

        def forget_graphs() -> None:
            self._graphs = {key: each for key, each in self._graphs.items() if key == graph}

        with self._lock:
            # Code goes last: some of it is paged in again at once, so it frees less than it seems to.
            for release in (return_free_memory, forget_tables, forget_graphs, unmap_start_up_code):
                if self._budget_mib == math.inf or needed_mib() <= self._budget_mib:
                    return
                self._bound = None
                release()
                return_free_memory()
            if (total_mib := needed_mib()) > self._budget_mib:
                problem = f"{what} would take the IRS to {total_mib:.0f} MiB"
                raise NotApplied(Outcome.TOO_LARGE, f"{problem}, over its memory budget of {self._budget_mib:g} MiB")

    def _graph_key(self, header: Header) -> GraphKey:
        bundle = self._bundles.get(header.model_id)
        if bundle is None:
            raise NotApplied(Outcome.WRONG_MODEL, f"this IRS does not hold model {header.model_id[:32]!r}")
        if not bundle.fits(header.surface) or header.symbols not in bundle.lengths(header.surface):
            raise InputError(f"{bundle.label} cannot decode {header.symbols} symbols for a {header.surface} surface")
        return bundle.id, [each for each in bundle.manifest.decoders if each.min_symbols <= header.symbols][-1].file

    def _load(self, key: GraphKey) -> OnnxGraph:
        if key not in self._graphs:
            bundle = self._bundles[key[0]]
            self._graphs[key] = OnnxGraph(bundle.read(key[1]), bundle.read)
        return self._graphs[key]
