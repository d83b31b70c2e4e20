"""A trained codec to a bundle, with each ONNX graph checked against torch."""

import inspect
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.torch
import torch
from onnxscript import opset20

from irs_decoder.onnx_graph import OnnxGraph
from psi_codecs.decoder_inputs import PER_FRAME, stream_inputs
from psi_codecs.model import Graph, Model
from shared.link.channel import LinkModel, keyed_draw
from shared.link.frames import Frame, Header
from shared.maps.scenarios import generate
from shared.models.bundle import ENCODER_FILE, Bundle, DecoderFile

CHECKED_FRAMES = 8
TOLERANCE = 2e-3  # relative to the output's largest value


def write_bundle(codec: Model, folder: Path, command: str, training: dict[str, Any]) -> Bundle:
    codec = codec.cpu().eval()
    weights = {name: value.contiguous() for name, value in codec.encoder.state_dict().items()}
    files = {ENCODER_FILE: safetensors.torch.save(weights)}
    decoders = []
    for graph in codec.graphs():
        name = "decoder.onnx" if graph.min_symbols == 1 else f"decoder-{graph.min_symbols}.onnx"
        files[name] = export_graph(codec, graph)
        decoders.append(DecoderFile(file=name, min_symbols=graph.min_symbols))
    return Bundle.write(
        folder,
        files | codec.tables(),
        codec=codec.name,
        scope=codec.scope,
        config=codec.config.model_dump(mode="json"),
        decoders=decoders,
        command=command,
        training=training,
    )


def example_frames(codec: Model, header: Header, count: int) -> list[Frame]:
    """What the decoder would get if `count` generated maps were sent with `header`."""
    link = LinkModel(snr_db=-10 * np.log10(header.noise_power))
    states = generate("multipath", count, header.surface, np.random.default_rng(0))
    batch = codec.encoder.read(states, header.surface, link, header.objective)
    draw = keyed_draw(link, header.symbols, [[index] for index in range(count)])
    received = draw.receive(batch.latents(np.arange(count), header.symbols))
    return [Frame(header, *pair) for pair in zip(received, draw.reliability, strict=True)]


def torch_inputs(codec: Model, graph: Graph, frame: Frame) -> dict[str, torch.Tensor]:
    names = inspect.signature(graph.module.forward).parameters
    tables = stream_inputs(names, frame.header, codec.tables().__getitem__)
    return {name: torch.tensor(tables[name] if name in tables else PER_FRAME[name](frame)) for name in names}


def export_graph(codec: Model, graph: Graph) -> bytes:
    """The graph as one ONNX file, free of local paths, and checked against torch."""
    inputs = torch_inputs(codec, graph, example_frames(codec, graph.examples[0], 1)[0])
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter's own deprecations
        program = torch.onnx.export(
            graph.module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=[graph.output],
            dynamic_shapes=[
                dict.fromkeys(graph.dynamic_axes.get(name, ()), torch.export.Dim.DYNAMIC) for name in inputs
            ],
            opset_version=20,
            custom_translation_table={torch.ops.aten.index_select.default: _gather},
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _strip_metadata(model.graph)
    content: bytes = model.SerializeToString()
    check_graph(codec, graph, content)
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


@torch.inference_mode()
def check_graph(codec: Model, graph: Graph, content: bytes) -> None:
    runtime = OnnxGraph(content, codec.tables().__getitem__)
    for header in graph.examples:
        errors = []
        for frame in example_frames(codec, header, CHECKED_FRAMES):
            expected = graph.module(**torch_inputs(codec, graph, frame)).numpy()
            errors.append(np.abs(runtime.bind(header).run(frame) - expected).max() / np.abs(expected).max())
        # One frame may differ: rounding can tip a near-tie in a decoder that picks a maximum.
        if not np.sort(errors)[-2] < TOLERANCE:
            raise RuntimeError(
                f"the ONNX decoder differs from torch by {max(errors):.2g} on a {header.surface} surface"
            )
