"""The papers' size and time tables, at the papers' own widths. Weights change neither, so none are trained."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from psi_codecs.cpu import use_threads
from psi_codecs.model import ModelRequest, PaperModel, Size
from psi_codecs.registry import model_class
from psilink.bench.timing import Latency, time_together
from psilink.lab.export import example_frames, torch_inputs
from psilink.lab.reproduce.plan import BIT_NETWORKS, PROMPT_NETWORKS, SURFACE
from shared.scores import Objective

CALLS = 100
PROMPT_ROWS = [
    ("encoder", "no prompt"), ("encoder", "soft prompt only"), ("encoder", "prompt"),
    ("decoder", "attention decoder"), ("decoder", "prompt"),
]  # fmt: skip
BIT_ROWS = ("GAPSCN", "S-GAPSCN", "S-GAPSCN with AGSN", "PSCDN", "Attention-CsiNet (approximation)", "SALDR")

Part = tuple[nn.Module, Callable[[int], object]]


def _part(codec_name: str, variant: str | None, module: str) -> Part:
    kind = model_class(codec_name)
    codec = kind(kind.configure(ModelRequest(SURFACE, Size.PAPER, Objective.NMSE, variant=variant))).eval()
    assert isinstance(codec, PaperModel)
    graph = next(codec.graphs())
    settings = graph.examples[0]
    if module == "decoder":
        inputs = torch_inputs(codec, graph, example_frames(codec, settings, 1)[0])
        return codec.decoder, lambda number: codec.decoder(**inputs)
    batch = codec.encoder.read(np.ones((1, *SURFACE.shape), np.uint8), settings)
    return codec.encoder, lambda number: batch.latents(np.arange(1), settings.symbols)


def _measure(parts: dict[tuple[str, str], Part]) -> list[dict[str, Any]]:
    use_threads()
    with torch.inference_mode():
        timings = time_together({str(key): call for key, (_, call) in parts.items()}, CALLS)
    rows = []
    for key, (module, call) in parts.items():
        with sdpa_kernel(SDPBackend.MATH), torch.inference_mode(), FlopCounterMode(display=False) as counter:
            call(0)
        rows.append(
            {
                "module": key[0],
                "series": key[1],
                "parameters": sum(parameter.numel() for parameter in module.parameters()),
                "macs": counter.get_total_flops() // 2,
                "ms": round(Latency.of(timings[str(key)]).p50_us / 1e3, 3),
            }
        )
    return rows


def prompt_table() -> list[dict[str, Any]]:
    """Table I: one 4x4 map, PyTorch, one thread."""
    return _measure(
        {(module, series): _part("prompt", PROMPT_NETWORKS[series][0], module) for module, series in PROMPT_ROWS}
    )


def gapscn_table() -> list[dict[str, Any]]:
    """At CR 1/8: one map, PyTorch, one thread."""
    return _measure(
        {
            (module, series): _part(*BIT_NETWORKS[series], module)
            for module in ("encoder", "decoder")
            for series in BIT_ROWS
        }
    )
