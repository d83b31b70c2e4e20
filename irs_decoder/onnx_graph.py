"""One ONNX decoder, on one CPU thread."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from psi_codecs.base import Decoded
from psi_codecs.bundled import GraphInputs
from shared.arrays import Floats
from shared.errors import InputError
from shared.surface import Surface

# isort: split
import onnxruntime  # after `shared`, which turns its telemetry off


class OnnxGraph:
    """`psi_codecs.model.Graph` describes its inputs and outputs."""

    def __init__(self, model: bytes) -> None:
        self.sizes_seen: set[object] = set()  # ONNX Runtime keeps a plan of its memory for each
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = False  # it never shrinks
        options.log_severity_level = 4
        try:
            self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise InputError(f"a model's decoder cannot be loaded: {error}") from None
        self.inputs = {each.name: each.shape for each in self.session.get_inputs()}
        self.outputs = {each.name: each.shape for each in self.session.get_outputs()}

    def run(self, inputs: GraphInputs) -> list[NDArray[Any]]:
        try:
            outputs: list[NDArray[Any]] = self.session.run(None, inputs)
        except Exception as error:
            raise InputError(f"a model's decoder does not fit its manifest: {error}") from None
        return outputs


class BoundGraph:
    """A graph with one stream's tables in place, which saves handing them over for every frame."""

    def __init__(self, graph: OnnxGraph, surface: Surface, tables: GraphInputs) -> None:
        self._session, self._binding, self._surface = graph.session, graph.session.io_binding(), surface
        self._tables = {name: tables[name] for name in graph.inputs if name in tables}  # the binding keeps none alive
        for name, table in self._tables.items():
            self._binding.bind_cpu_input(name, table)
        self._per_frame = [name for name in graph.inputs if name not in self._tables]
        self._first_state = np.zeros(graph.inputs.get("state", 0), np.float32)
        shapes = {"phasors": (2, surface.elements), "phases_rad": (1, surface.elements)}
        self._outputs = {name: np.empty(shapes.get(name, shape), np.float32) for name, shape in graph.outputs.items()}
        for name, output in self._outputs.items():
            self._binding.bind_output(name, "cpu", 0, np.float32, output.shape, output.ctypes.data)
        self.size_bytes = sum(each.nbytes for each in (*self._tables.values(), *self._outputs.values()))

    def run(self, frame_inputs: GraphInputs, state: Floats | None = None) -> GraphInputs:
        """The graph's own outputs, which the next run overwrites."""
        inputs = frame_inputs | {"state": self._first_state if state is None else state}
        for name in self._per_frame:
            if name not in inputs:
                raise InputError(f"a decoder needs an input that this release lacks: {name}")
            self._binding.bind_cpu_input(name, inputs[name])
        try:
            self._session.run_with_iobinding(self._binding)
        except RuntimeError as error:
            raise InputError(f"a model's decoder does not fit its manifest: {error}") from None
        return self._outputs

    def decode(self, frame_inputs: GraphInputs, state: Floats | None = None) -> Decoded:
        surface, outputs = self._surface, self.run(frame_inputs, state)
        if "phasors" in outputs:
            phases_rad = np.arctan2(outputs["phasors"][1], outputs["phasors"][0])
        else:  # raw phases are estimated on a line, so they stop at its ends and do not wrap
            phases_rad = outputs["phases_rad"][0].clip(0, surface.step_rad * (surface.levels - 1))
        next_state = outputs["next_state"].copy() if "next_state" in outputs else None
        confidence = outputs["confidence"].item() if "confidence" in outputs else 1.0
        return Decoded(surface.nearest_states(phases_rad).reshape(surface.shape), confidence, next_state)
