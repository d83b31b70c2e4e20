"""A trained model to a bundle, with each ONNX graph checked against torch."""

import inspect
import logging
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.torch
import torch
from onnxscript import opset20

from irs_decoder.onnx_graph import BoundGraph, OnnxGraph
from psi_codecs.model import Graph, Model
from shared.arrays import Floats
from shared.link.channel import random_draw
from shared.link.frames import Frame, StreamSettings
from shared.maps.scenarios import generate
from shared.models.bundle import ENCODER_FILE, Bundle, DecoderFile

CHECKED_FRAMES = 8
TOLERANCE = 2e-3  # relative to the output's largest value


def write_bundle(model: Model, folder: Path, command: str, training: dict[str, Any]) -> Bundle:
    model = model.cpu().eval()
    weights = {name: value.contiguous() for name, value in model.encoder.state_dict().items()}
    files = {ENCODER_FILE: safetensors.torch.save(weights)}
    decoders = []
    for graph in model.graphs():
        name = "decoder.onnx" if graph.min_symbols == 1 else f"decoder-{graph.min_symbols}.onnx"
        files[name] = export_graph(model, graph)
        decoders.append(DecoderFile(file=name, min_symbols=graph.min_symbols))
    return Bundle.write(
        folder,
        files | model.files(),
        codec=model.codec.name,
        scope=model.scope,
        config=model.config.model_dump(mode="json"),
        decoders=decoders,
        command=command,
        training=training,
    )


def example_frames(model: Model, settings: StreamSettings, count: int) -> list[Frame]:
    """What the decoder would get if `count` generated maps were sent with `settings`."""
    states = generate("multipath", count, settings.surface, np.random.default_rng(0))
    draw = random_draw([settings.link], settings.symbols, np.random.default_rng(1), count)
    received = draw.receive(model.encoder.read(states, settings).latents(np.arange(count), settings.symbols))
    return [Frame(model.codec.name, settings, *pair) for pair in zip(received, draw.reliability, strict=True)]


def torch_inputs(model: Model, graph: Graph, frame: Frame) -> dict[str, torch.Tensor]:
    inputs = model.codec.frame_inputs(frame) | model.codec.tables(frame.settings, model.files().__getitem__)
    inputs["state"] = np.zeros((1, graph.state_size), np.float32)
    return {name: torch.tensor(inputs[name]) for name in inspect.signature(graph.module.forward).parameters}


def bound_graph(model: Model, content: bytes, settings: StreamSettings) -> BoundGraph:
    return BoundGraph(OnnxGraph(content), settings.surface, model.codec.tables(settings, model.files().__getitem__))


def export_graph(model: Model, graph: Graph) -> bytes:
    """The graph as one ONNX file, free of local paths, and checked against torch."""
    if graph.example_inputs:
        inputs = graph.example_inputs[0]
    else:
        inputs = torch_inputs(model, graph, example_frames(model, graph.examples[0], 1)[0])
    content = to_onnx(graph, inputs)
    check_graph(model, graph, content)
    return content


def to_onnx(graph: Graph, inputs: Mapping[str, torch.Tensor]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter's own deprecations
        program = torch.onnx.export(
            graph.module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(graph.outputs),
            dynamic_shapes=[
                dict.fromkeys(graph.dynamic_axes.get(name, ()), torch.export.Dim.DYNAMIC) for name in inputs
            ],
            opset_version=20,
            custom_translation_table={torch.ops.aten.index_select.default: _gather},
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    _strip_metadata(proto.graph)
    content: bytes = proto.SerializeToString()
    return content


def _gather(data: Any, dim: int, index: Any) -> Any:
    """index_select as one operator; the exporter's own version reshapes the index first."""
    return opset20.Gather(data, index, axis=dim)


def _strip_metadata(graph: onnx.GraphProto) -> None:
    """The exporter records stack traces, with the paths of the machine that it ran on."""
    del graph.value_info[:]  # ONNX Runtime infers these again, and would keep both
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def _largest_error(in_onnx: Iterable[Floats], in_torch: Iterable[torch.Tensor]) -> float:
    pairs = zip(in_onnx, in_torch, strict=True)
    return float(max(np.abs(got - x.numpy()).max() / max(x.abs().max().item(), 0.1) for got, x in pairs))


@torch.inference_mode()
def check_on_inputs(graph: Graph, content: bytes) -> None:
    for inputs in graph.example_inputs:
        outputs = OnnxGraph(content).run({name: value.numpy() for name, value in inputs.items()})
        if not (error := _largest_error(outputs, graph.module(*inputs.values()))) < TOLERANCE:
            raise RuntimeError(f"the ONNX decoder differs from torch by {error:.2g}")


@torch.inference_mode()
def check_graph(model: Model, graph: Graph, content: bytes) -> None:
    check_on_inputs(graph, content)
    for settings in graph.examples:
        bound, errors = bound_graph(model, content, settings), []
        for frame in example_frames(model, settings, CHECKED_FRAMES):
            in_torch = graph.module(**torch_inputs(model, graph, frame))
            in_onnx = bound.run(model.codec.frame_inputs(frame)).values()
            errors.append(_largest_error(in_onnx, in_torch if len(graph.outputs) > 1 else [in_torch]))
        # One frame may differ: rounding can tip a near-tie in a decoder that picks a maximum.
        if not np.sort(errors)[-2] < TOLERANCE:
            raise RuntimeError(
                f"the ONNX decoder differs from torch by {max(errors):.2g} on a {settings.surface} surface"
            )
