"""The GAPSCN family as codecs: a map's bits in, one fixed number of symbols, bit probabilities out."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.gapscn import codec as codecs
from psi_codecs.gapscn import networks, rivals
from psi_codecs.gapscn.attention import ATTENTIONS
from psi_codecs.gapscn.config import PAPER_LINK, BitNetworkConfig
from psi_codecs.layers import rate_mask
from psi_codecs.model import Encoder, Graph, ModelRequest, PaperModel, Recipe, Size, TrainingStep, torch_draw
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.link.frames import StreamSettings
from shared.models.bundle import Scope
from shared.scores import Objective, decibels

Network = Callable[[BitNetworkConfig], nn.Module]
HALVINGS = {2: 1, 4: 2, 8: 3}


class BitEncoder(Encoder):
    def __init__(self, config: BitNetworkConfig, network: nn.Module) -> None:
        super().__init__()
        self.config, self.network = config, network

    def bits(self, states: States) -> Tensor:
        """Maps [N, H, W] -> [N, L]: each element's bits, the most significant first."""
        bits = np.unpackbits(states[..., None], axis=-1)[..., -self.config.surface.bits :].reshape(len(states), -1)
        return next(self.parameters()).new_tensor(np.pad(bits, [(0, 0), (0, self.config.length - bits.shape[1])]))

    def forward(self, bits: Tensor) -> Tensor:
        """[N, L] -> [N, k] of mean square 1."""
        latent = self.network(2 * bits[:, None] - 1)[:, 0]
        return rate_mask(latent, torch.full((len(bits),), self.config.symbols, device=bits.device))

    @torch.inference_mode()
    def encode(self, states: States, settings: StreamSettings) -> Floats:
        latent: Tensor = self(self.bits(states))
        return latent.numpy()


class BitDecoder(nn.Module):
    def __init__(self, config: BitNetworkConfig, network: nn.Module) -> None:
        super().__init__()
        self.config, self.network = config, network

    def probabilities(self, received: Tensor) -> Tensor:
        """[N, k] -> each bit's probability of being 1, [N, L]."""
        logits: Tensor = self.network(received[:, None])
        return logits[:, 0].sigmoid()

    def forward(self, received: Tensor) -> Tensor:
        """One frame [k] -> the mean phases [1, M] or mean phasors [2, M], taking the bits as independent."""
        surface = self.config.surface
        ones = self.probabilities(received[None])[0, : surface.elements * surface.bits].reshape(-1, surface.bits).T
        worths_rad = [math.pi / 2**place for place in range(surface.bits)]
        if self.config.objective == Objective.NMSE:
            return torch.tensor([worths_rad]) @ ones
        real, imag = torch.ones_like(ones[0]), torch.zeros_like(ones[0])
        for one, worth_rad in zip(ones, worths_rad, strict=True):
            cos, sin = 1 + one * (math.cos(worth_rad) - 1), one * math.sin(worth_rad)
            real, imag = real * cos - imag * sin, real * sin + imag * cos
        return torch.stack([real, imag])


class BitModel(PaperModel):
    Config = BitNetworkConfig
    halves: ClassVar[tuple[Network, Network]]
    config: BitNetworkConfig
    encoder: BitEncoder
    decoder: BitDecoder

    def __init__(self, config: BitNetworkConfig) -> None:
        super().__init__(config)
        self.encoder = BitEncoder(config, self.halves[0](config))
        self.decoder = BitDecoder(config, self.halves[1](config))

    @classmethod
    def configure(cls, request: ModelRequest) -> BitNetworkConfig:
        if request.bits_per_symbol not in HALVINGS:
            raise InputError("the compression ratio must be 1/2, 1/4 or 1/8")
        return BitNetworkConfig.model_validate(
            {
                "surface": request.one_surface(cls.codec.name),
                "halvings": HALVINGS[request.bits_per_symbol],
                "filters": 64 if request.size == Size.PAPER else 16,
                "objective": request.objective,
                "prompts": replace(PAPER_LINK, **request.prompts),
                **cls.variant(request),
            }
        )

    @classmethod
    def recipe(cls, request: ModelRequest) -> Recipe:
        if request.size == Size.PAPER:
            return Recipe(steps=10_000, batch=128, learning_rate=1e-4)
        return Recipe(steps=3000, batch=32, learning_rate=4e-3)

    @property
    def scope(self) -> Scope:
        surface = self.config.surface
        return Scope(shape=surface.shape, bits=surface.bits, symbols=self.config.symbols)

    def score(self, states: States, prompts: Sequence[StreamSettings], rng: np.random.Generator) -> TrainingStep:
        """The loss is the bits' mean squared error, and NMSE is taken on the bits, as in the paper."""
        bits = self.encoder.bits(states)
        draw = torch_draw([prompt.link for prompt in prompts], self.config.symbols, rng, bits.device)
        ones = self.decoder.probabilities(draw.receive(self.encoder(bits)))
        loss = functional.mse_loss(ones, bits)
        accuracy = ((ones > 0.5) == bits).float().mean().item()
        return TrainingStep(
            loss, {"nmse_db": decibels(loss.item() / max(bits.mean().item(), 1e-9)), "accuracy": accuracy}
        )

    def graphs(self) -> Iterator[Graph]:
        output = "phasors" if self.config.objective == Objective.GAIN else "phases_rad"
        yield Graph(self.decoder, [output], [StreamSettings(self.config.surface, self.config.symbols)])


ENCODER_VARIANTS: dict[str, dict[str, Any]] = {
    **{name: {"attention": name} for name in ATTENTIONS if name != "global"},
    "no-gdn": {"gdn": False},
}


class Gapscn(BitModel):
    codec, variants = codecs.GapscnCodec, ENCODER_VARIANTS
    halves = networks.gapscn_encoder, networks.gapscn_decoder


class SGapscn(BitModel):
    codec, variants = (
        codecs.SGapscnCodec,
        ENCODER_VARIANTS | {"agsn": {"denoiser": "agsn"}, "no-jaamsn": {"denoiser": "none"}},
    )
    halves = networks.gapscn_encoder, networks.s_gapscn_decoder


class Pscdn(BitModel):
    codec, halves = codecs.PscdnCodec, (rivals.pscdn_encoder, rivals.pscdn_decoder)


class AttentionCsiNet(BitModel):
    codec, halves = codecs.AttentionCsiNetCodec, (rivals.csinet_encoder, rivals.csinet_decoder)


class Saldr(BitModel):
    codec, halves = codecs.SaldrCodec, (rivals.saldr_encoder, rivals.saldr_decoder)
