"""One ONNX decoder, on one CPU thread."""

import numpy as np

from irs_decoder.budgets import network_frame_mib
from psi_codecs.decoder_inputs import PER_FRAME, PER_STREAM, ReadFile, stream_inputs, table_groups
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.link.frames import Frame, Header
from shared.surface import Surface

# isort: split
import onnxruntime  # after `shared`, which turns its telemetry off


class OnnxGraph:
    """One ONNX decoder, fed whichever of `psi_codecs.decoder_inputs` it names."""

    def __init__(self, model: bytes, read: ReadFile) -> None:
        self.read = read
        self.sizes_seen: set[tuple[Surface, int]] = set()  # ONNX Runtime keeps a plan of its memory for each
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = False  # it never shrinks
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.inputs: list[str] = [each.name for each in self.session.get_inputs()]
        self.output: str = self.session.get_outputs()[0].name
        if unknown := set(self.inputs) - PER_FRAME.keys() - PER_STREAM.keys():
            raise InputError(f"a decoder needs inputs that this release lacks: {', '.join(unknown)}")

    def frame_mib(self, header: Header) -> float:
        """The most memory that decoding one frame takes."""
        in_tables_mib = sum(group.frame_bytes(header, self.read) for group in table_groups(self.inputs)) / 2**20
        return in_tables_mib or network_frame_mib(header.surface.elements)

    def bind(self, header: Header) -> "BoundGraph":
        self.sizes_seen.add((header.surface, header.symbols))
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
            phases_rad = np.arctan2(output[1], output[0])
        else:  # raw phases are estimated on a line, so they stop at its ends and do not wrap
            phases_rad = output[0].clip(0, surface.phases_rad(np.array(surface.levels - 1)))
        return surface.nearest_states(phases_rad).reshape(surface.shape)
