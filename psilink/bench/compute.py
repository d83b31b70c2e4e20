"""The encoders and decoders alone, on one thread, beside the prompt paper's network at its own size."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from psi_codecs.model import ModelRequest, Size
from psi_codecs.prompt.model import PromptModel
from psilink.bench.timing import Call, Times, time_together
from psilink.bench.workload import Workload, tracking_step
from psilink.lab.export import bound_graph, example_frames, export_graph, torch_inputs
from shared.options import SendOptions
from shared.scores import Objective
from shared.surface import Surface

PAPER_SURFACE = Surface(4, 4, 8)
PAPER_SYMBOLS = 8
SCALING_SIDES = (16, 32, 64, 128, 256)


@torch.inference_mode()
def _time(calls: dict[str, Call], count: int) -> Times:
    return time_together(calls, count)


def time_codecs(workload: Workload, count: int) -> Times:
    """The paper-size network is untrained: its weights do not change its speed."""
    paper = PromptModel(PromptModel.configure(ModelRequest(PAPER_SURFACE, Size.PAPER, Objective.NMSE))).eval()
    graph = next(paper.graphs())
    frame = example_frames(paper, graph.examples[0], 1)[0]
    in_onnx = bound_graph(paper, export_graph(paper, graph), frame.settings)
    tensors = torch_inputs(paper, graph, frame)
    shipped = Workload((), "uniform", PAPER_SURFACE, SendOptions(codec="prompt", symbols=PAPER_SYMBOLS, seed=0))

    def paper_encoder(number: int) -> object:
        return paper.encoder.encode(shipped.one_map(number), frame.settings)

    decoders: dict[str, Call] = {
        "decoder": workload.decode,
        "tracking_step": tracking_step(),
        "decoder_prompt_4x4": shipped.decode,
        "decoder_paper_onnx": lambda number: in_onnx.decode(paper.codec.frame_inputs(frame)),
        "decoder_paper_torch": lambda number: graph.module(**tensors),
    }
    encoders: dict[str, Call] = {
        "encoder": workload.encoder(workload.options),
        "encoder_rate_control": workload.encoder(replace(workload.options, symbols=None, rate=None)),
        "encoder_paper_torch": paper_encoder,
    }
    return _time(decoders, count) | _time(encoders, count // 5)


def time_scaling(models: Sequence[Path], scenario: str, bits: int, options: SendOptions, count: int) -> Times:
    """The same codec and length on larger and larger surfaces."""
    timings: Times = {}
    for side in SCALING_SIDES:
        workload = Workload(models, scenario, Surface(side, side, bits), options)
        calls = {f"decoder_{side}x{side}": workload.decode, f"encoder_{side}x{side}": workload.encoder(options)}
        timings |= _time(calls, count // 10)
    return timings
