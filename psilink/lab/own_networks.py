"""A user's own PyTorch encoder and decoder: the link to train them through, and their export to a bundle.

An encoder takes phases [N, H, W] in radians, from 0 to 2 pi, and gives k real symbols [N, k] of any size.
A decoder takes the received symbols and their reliabilities, both [N, k]. It gives phases [N, H, W], or their cosines
and sines [N, 2, H, W].
"""

import copy
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from psi_codecs.exported import ENCODER_GRAPH, ExportedCodec
from psi_codecs.model import Graph, torch_draw
from psi_codecs.patterns.kinds import PATTERNS
from psi_codecs.registry import BUILT_IN
from psilink.lab.baselines.registry import ABLATIONS, BOUND, DIGITAL, SIMPLE
from psilink.lab.export import check_on_inputs, to_onnx
from shared.errors import InputError
from shared.link.channel import LinkModel
from shared.link.rate import MAX_RATE
from shared.models.bundle import ENCODER_FILE, MANIFEST_FILE, Bundle, DecoderFile, Scope
from shared.options import AUTO_CODEC
from shared.surface import Surface

CHECKED_MAPS = 4
DECODER_GRAPH = "decoder.onnx"


def unit_power(symbols: Tensor) -> Tensor:
    """[N, k], with each frame scaled to a mean square of 1."""
    return symbols * torch.rsqrt(symbols.square().mean(dim=1, keepdim=True) + 1e-20)


class Link(nn.Module):
    """The simulated link, differentiable in the symbols. Each call scales its frames to unit power and draws afresh."""

    def __init__(self, snr_db: float | tuple[float, float] = 15.0, seed: int | None = None, **link: Any) -> None:
        """A pair of SNRs is a range, from which each frame gets its own. `link` may give the channel, as for `send`."""
        super().__init__()
        self._snrs_db: list[float] = np.resize(snr_db, 2).tolist()
        self._link, self._rng = LinkModel(**link), np.random.default_rng(seed)
        for each in self._snrs_db:
            replace(self._link, snr_db=each)  # which checks it

    def forward(self, symbols: Tensor) -> tuple[Tensor, Tensor]:
        """Real symbols [N, k] -> those that the receiver hands over, and their reliabilities."""
        if symbols.ndim != 2 or not symbols.is_floating_point():
            raise InputError(f"the link takes real symbols [N, k], not {symbols.dtype} {list(symbols.shape)}")
        snrs_db = self._rng.uniform(min(self._snrs_db), max(self._snrs_db), len(symbols))
        links = [replace(self._link, snr_db=each) for each in snrs_db.tolist()]
        draw = torch_draw(links, symbols.shape[1], self._rng, symbols.device)
        return draw.receive(unit_power(symbols)), draw.reliability


class _Sender(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, phases_rad: Tensor) -> tuple[Tensor]:
        return (unit_power(self.encoder(phases_rad)),)


class _Receiver(nn.Module):
    def __init__(self, decoder: nn.Module) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, received: Tensor, reliability: Tensor) -> tuple[Tensor]:
        made = self.decoder(received, reliability)
        return ((made if made.ndim == 4 else torch.cat([made.cos(), made.sin()])).reshape(2, -1),)


def export(
    encoder: nn.Module, decoder: nn.Module, folder: Path | str, *, shape: tuple[int, int], name: str = "own"
) -> Path:
    """Write both networks as a bundle for maps of this shape, which `--model` then takes. It is asked for by `name`."""
    folder, surface = Path(folder), Surface(*shape, 1)
    taken = {AUTO_CODEC, BOUND, "packet", *BUILT_IN, *PATTERNS, *SIMPLE, *DIGITAL, *ABLATIONS}
    if not re.fullmatch(r"[A-Za-z][\w-]{0,39}", name, re.ASCII) or name in taken:
        raise InputError(f"a model's name is letters, digits, - and _, and is not one of psilink's own: not {name!r}")
    if (folder / MANIFEST_FILE).exists() and Bundle.open(folder).name != name:
        raise InputError(f"{folder} holds another model: choose another folder, or remove it")
    encoder, decoder = (copy.deepcopy(each).cpu().float().eval() for each in (encoder, decoder))
    phases_rad = torch.tensor(
        np.random.default_rng(0).uniform(0, 2 * np.pi, (CHECKED_MAPS, *shape)), dtype=torch.float32
    )
    with torch.no_grad():
        symbols = encoder(phases_rad)
        if symbols.ndim != 2 or not 1 <= symbols.shape[1] <= MAX_RATE * surface.elements:
            raise InputError(
                f"an encoder gives symbols [N, k], with k at most {MAX_RATE} an element, not {list(symbols.shape)}"
            )
        received, reliability = Link(seed=0)(symbols)
        if (made := tuple(decoder(received, reliability).shape[1:])) not in (surface.shape, (2, *surface.shape)):
            raise InputError(f"a decoder gives [N, H, W] or [N, 2, H, W] for maps of {shape}, not [N, *{made}]")
    sending = [{"phases_rad": each[None]} for each in phases_rad]
    receiving = [{"received": x[None], "reliability": y[None]} for x, y in zip(received, reliability, strict=True)]
    files = {
        ENCODER_FILE: safetensors.torch.save({key: x.clone().contiguous() for key, x in encoder.state_dict().items()}),
        ENCODER_GRAPH: _exported("encoder", Graph(_Sender(encoder), ["symbols"], (), example_inputs=sending)),
        DECODER_GRAPH: _exported("decoder", Graph(_Receiver(decoder), ["phasors"], (), example_inputs=receiving)),
    }
    scope, decoders = Scope(surface.shape, symbols=symbols.shape[1]), [DecoderFile(DECODER_GRAPH)]
    facts = {"config": {"name": name}, "command": "psilink.export", "training": {}}
    return Bundle.write(folder, files, codec=ExportedCodec.name, scope=scope, decoders=decoders, **facts).folder


def _exported(what: str, graph: Graph) -> bytes:
    try:
        content = to_onnx(graph, graph.example_inputs[0])
        check_on_inputs(graph, content)
    except Exception as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(
            f"the {what} does not export to ONNX, which needs real numbers and no branch on data: {cause}"
        ) from error
    return content
