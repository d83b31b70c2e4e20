"""The prompt paper's codec: a prompt-conditioned ViT encoder, a prefix mask and a DWCG decoder.

One model fits one surface shape. Equation numbers are the paper's.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.layers import ConvBlock, DwcgBlock, GatedFilm, SoftPrompt, Vit, prefix_mask, rate_mask
from psi_codecs.model import (
    Encoder,
    Graph,
    ModelRequest,
    PaperModel,
    Recipe,
    Size,
    TrainingStep,
    torch_draw,
)
from psi_codecs.prompt.codec import PromptCodec
from psi_codecs.prompt_set import PromptSet
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.link.channel import Channel, Receiver
from shared.link.frames import StreamSettings
from shared.link.rate import alpha
from shared.models.bundle import Scope
from shared.scores import Objective, decibels
from shared.surface import Surface

PROMPT_SIZE = 3 + len(Channel)
TOKENS = 16
UNIFORM_PHASE_SPREAD_RAD = math.pi / math.sqrt(3)


class Widths(BaseModel, frozen=True):
    conv: int
    vit: int
    vit_depth: int
    vit_heads: int
    vit_expansion: int
    film: int
    soft: int
    soft_tokens: int
    summary: int = 0  # the latent's first entries speak for the whole map, and the rest for one token each
    dwcg: int
    dwcg_depth: int


def widths_for(size: Size, surface: Surface, objective: Objective) -> Widths:
    """`paper` has Table I's parameter counts on a 4x4 surface. `compact` trains on a CPU."""
    if size == Size.PAPER:
        return Widths(
            conv=72, vit=384, vit_depth=6, vit_heads=6, vit_expansion=4,
            film=320, soft=128, soft_tokens=4, dwcg=256, dwcg_depth=3,
        )  # fmt: skip
    small = surface.elements <= TOKENS
    return Widths(
        conv=16, vit=32 if small else 64, vit_depth=2 if small else 3, vit_heads=2, vit_expansion=2,
        summary=0 if small or objective == Objective.NMSE else min(surface.elements // TOKENS, 16),
        film=32, soft=32, soft_tokens=2, dwcg=32 if small else 64, dwcg_depth=1 if small else 3,
    )  # fmt: skip


class PromptConfig(BaseModel, frozen=True):
    surface: Surface
    widths: Widths
    objective: Objective  # nmse: raw phases in and out, as in the paper; gain: cosines and sines
    prompts: PromptSet = PromptSet()
    reads_reliability: bool = True  # behind the blind receiver, a reliability would tell the decoder the SNR
    sorted_entries: int = 0  # so many of the latent's first entries pass through a learned square matrix
    # The paper's ablations.
    film: bool = True
    soft: bool = True
    prompted_decoder: bool = False
    decoder: Literal["dwcg", "attention", "conv", "gated"] = "dwcg"
    alpha_raises_power: bool = False  # the other reading of equation 21: D / k per symbol, not 1

    @property
    def planes(self) -> int:
        return 2 if self.objective == Objective.GAIN else 1

    @property
    def patch(self) -> tuple[int, int]:
        """The rows and columns of elements in each of about `TOKENS` tokens."""
        rows, cols = self.surface.shape
        down = min(rows, max(round(math.sqrt(TOKENS * rows / cols)), 1), TOKENS)
        return math.ceil(rows / down), math.ceil(cols / min(cols, TOKENS // down))

    @property
    def token_grid(self) -> tuple[int, int]:
        rows, cols = self.surface.shape
        return math.ceil(rows / self.patch[0]), math.ceil(cols / self.patch[1])


class PromptEncoder(Encoder):
    """Algorithm 1, lines 3 to 8."""

    def __init__(self, config: PromptConfig) -> None:
        super().__init__()
        self.config, widths = config, config.widths
        tokens, (down, across) = math.prod(config.token_grid), config.patch
        self.convs = nn.ModuleList(
            [
                nn.Conv2d(config.planes, widths.conv, 3, padding=1),
                nn.Conv2d(widths.conv, widths.vit, (down + 2, across + 2), config.patch, padding=1),
            ]
        )
        self.film = GatedFilm(PROMPT_SIZE, widths.film, [widths.conv, widths.vit]) if config.film else None
        self.position = nn.Parameter(0.02 * torch.randn(1, tokens, widths.vit))
        self.soft = SoftPrompt(PROMPT_SIZE, widths.soft, widths.soft_tokens, widths.vit) if config.soft else None
        self.vit = Vit(widths.vit, widths.vit_depth, widths.vit_heads, widths.vit_expansion)
        self.head = nn.Linear(widths.vit, math.ceil((config.surface.elements - widths.summary) / tokens))
        self.summary = nn.Linear(widths.vit, widths.summary) if widths.summary else None
        self.mix = nn.Parameter(torch.eye(config.sorted_entries)) if config.sorted_entries else None

    def forward(self, phases_rad: Tensor, prompts: Sequence[StreamSettings]) -> Tensor:
        """Phases [N, H, W] and N prompts -> masked latents [N, D], where D = M."""
        side, hidden = self.describe(prompts), self._planes(phases_rad)
        modulations = self.film(side) if self.film else ()
        for index, conv in enumerate(self.convs):
            hidden = conv(functional.gelu(hidden) if index else hidden)
            if modulations:
                scale, shift = modulations[index]
                hidden = hidden * scale[..., None, None] + shift[..., None, None]
        data = hidden.flatten(2).mT + self.position
        tokens = self.vit(self.soft(data, side) if self.soft else data)[:, -data.shape[1] :]
        # The tokens take turns along the latent, so that any prefix hears from all of the surface.
        latent = self.head(tokens).mT.flatten(1)
        if self.summary:
            latent = torch.cat([self.summary(tokens.mean(dim=1)), latent], dim=1)
        latent = latent[:, : self.config.surface.elements]
        if self.mix is not None:
            latent = torch.cat([latent[:, : len(self.mix)] @ self.mix, latent[:, len(self.mix) :]], dim=1)
        symbols = torch.tensor([prompt.symbols for prompt in prompts], device=latent.device)
        return rate_mask(latent, symbols)

    @torch.inference_mode()
    def encode(self, states: States, settings: StreamSettings) -> Floats:
        phases_rad = torch.from_numpy(settings.surface.phases_rad(states)).to(self.position)
        latent: Tensor = self(phases_rad, [settings] * len(states))
        return latent[:, : settings.symbols].float().numpy()

    def describe(self, prompts: Sequence[StreamSettings]) -> Tensor:
        """[N, PROMPT_SIZE]"""
        return self.position.new_tensor([self._describe(prompt) for prompt in prompts])

    def _describe(self, prompt: StreamSettings) -> list[float]:
        """s = [SNR, r, channel]. An SNR beyond the trained range is read as the nearest end of it."""
        low_db, high_db = self.config.prompts.snr_db
        snr_db = min(max(prompt.link.snr_db, low_db), high_db)
        rate = prompt.symbols / self.config.surface.elements
        kind = [float(prompt.link.channel == channel) for channel in Channel]
        return [snr_db / 10 - 1.5, 2 * rate - 1, 1 + math.log(rate) / 2, *kind]

    def _planes(self, phases_rad: Tensor) -> Tensor:
        """[N, H, W] -> the first convolution's input [N, planes, H', W'], in whole patches."""
        if self.config.objective == Objective.GAIN:
            planes = torch.stack([phases_rad.cos(), phases_rad.sin()], dim=1)
        else:
            planes = (phases_rad[:, None] - math.pi) / UNIFORM_PHASE_SPREAD_RAD
        (rows, cols), (down, across) = self.config.surface.shape, self.config.patch
        return functional.pad(planes, (0, -cols % across, 0, -rows % down))


class PromptDecoder(nn.Module):
    """Equation 23: one linear expansion, then DWCG blocks along the tokens. It sees no prompt."""

    def __init__(self, config: PromptConfig) -> None:
        super().__init__()
        self.config, widths = config, config.widths
        width = widths.vit if config.decoder == "attention" else widths.dwcg
        elements, tokens = config.surface.elements, math.prod(config.token_grid)
        self.expand = nn.Linear(elements + config.reads_reliability * ((elements + 1) // 2), tokens * width)
        self.blocks: nn.Module
        if config.decoder == "attention":
            self.blocks = Vit(width, widths.vit_depth, widths.vit_heads, widths.vit_expansion)
        else:
            self.blocks = nn.Sequential(
                *(
                    DwcgBlock(width) if config.decoder == "dwcg" else ConvBlock(width, config.decoder == "gated")
                    for _ in range(widths.dwcg_depth)
                )
            )
        self.film = GatedFilm(PROMPT_SIZE, widths.film, [width]) if config.prompted_decoder else None
        self.head = nn.Linear(width, config.planes * math.prod(config.patch))
        if config.objective == Objective.NMSE:
            nn.init.constant_(self.head.bias, math.pi)
        with torch.no_grad():
            # Start by handing each token the entries that its twin in the encoder wrote. From a
            # random start, training takes several times as long to find any beam.
            summary = config.widths.summary
            entry = torch.arange(elements - summary)
            self.expand.bias.zero_()
            weight = self.expand.weight.mul_(0.1).view(tokens, width, -1)
            weight[..., :summary] += 0.15 * torch.randn(width, summary)
            weight[entry % tokens, :, summary + entry] += 0.15 * torch.randn(elements, width)[entry // tokens]

    def forward(self, padded_received: Tensor, padded_reliability: Tensor) -> Tensor:
        """[N, D] and [N, D / 2] -> [N * planes, M]: phases, or each map's cosines and then sines."""
        return self.decode(padded_received, padded_reliability, None)

    def decode(self, padded_received: Tensor, padded_reliability: Tensor, side: Tensor | None) -> Tensor:
        """As `forward`. Only the ablation with a prompted decoder reads `side` [N, PROMPT_SIZE]."""
        config = self.config
        heard = torch.cat([padded_received, padded_reliability], dim=1) if config.reads_reliability else padded_received
        hidden = self.expand(heard)
        hidden = hidden.unflatten(1, (math.prod(config.token_grid), -1))
        if self.film:
            ((scale, shift),) = self.film(side)
            hidden = hidden * scale[:, None] + shift[:, None]
        hidden = hidden.squeeze(0)  # one frame runs in 2-D, with fewer operators
        patches = self.head(self.blocks(hidden))
        tiled = patches.reshape(-1, *config.token_grid, config.planes, *config.patch)
        rows, cols = config.surface.shape
        planes: Tensor = tiled.permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
        return planes[..., :rows, :cols].reshape(-1, rows * cols)


class PromptModel(PaperModel):
    codec = PromptCodec
    Config = PromptConfig
    variants: ClassVar[dict[str, dict[str, Any]]] = {
        "no-prompt": {"film": False, "soft": False},
        "soft-only": {"film": False},
        "prompted-decoder": {"prompted_decoder": True},
        **{f"{kind}-decoder": {"decoder": kind} for kind in ("attention", "conv", "gated")},
    }
    config: PromptConfig
    encoder: PromptEncoder
    decoder: PromptDecoder
    impairment = 1.0  # the share of the fading and noise that `score` lets through; less in a curriculum

    def __init__(self, config: PromptConfig) -> None:
        super().__init__(config)
        self.encoder = PromptEncoder(config)
        self.decoder = PromptDecoder(config)

    @classmethod
    def configure(cls, request: ModelRequest) -> PromptConfig:
        surface = request.one_surface(cls.codec.name)
        if max(request.prompts.get("rates", [1])) > 1:
            raise InputError("the prompt codec's rates stop at 1")
        return PromptConfig(
            surface=surface,
            widths=widths_for(request.size, surface, request.objective),
            objective=request.objective,
            prompts=PromptSet(**request.prompts),
            reads_reliability=request.prompts.get("receiver") != Receiver.BLIND,
            **cls.variant(request),
        )

    @classmethod
    def recipe(cls, request: ModelRequest) -> Recipe:
        if request.size == Size.PAPER:
            return Recipe(steps=10_000, batch=128, learning_rate=1e-4)
        return Recipe(steps=4000, batch=64, learning_rate=6e-3)

    def learning_rate_scale(self, parameter: str) -> float:
        return 0.2 if parameter == "decoder.expand.weight" else 1.0

    def score(self, states: States, prompts: Sequence[StreamSettings], rng: np.random.Generator) -> TrainingStep:
        """Algorithm 2, lines 6 to 11."""
        surface = self.config.surface
        phases_rad = torch.from_numpy(surface.phases_rad(states)).to(self.encoder.position)
        device, length = phases_rad.device, surface.elements
        draw = torch_draw([prompt.link for prompt in prompts], length, rng, device).eased(self.impairment)
        symbols = torch.tensor([prompt.symbols for prompt in prompts], device=device)
        mask = prefix_mask(symbols, length)
        latent, scale = self.encoder(phases_rad, prompts), alpha(length, symbols[:, None])
        received = draw.receive(scale * latent) if self.config.alpha_raises_power else scale * draw.receive(latent)
        side = self.encoder.describe(prompts) if self.config.prompted_decoder else None
        decoded = self.decoder.decode(received * mask, (draw.reliability * mask)[:, ::2], side)
        score = _score_gain if self.config.objective == Objective.GAIN else _score_nmse
        return score(decoded, phases_rad.flatten(1))

    @property
    def scope(self) -> Scope:
        return Scope(shape=self.config.surface.shape, max_rate=1)

    def check_exportable(self) -> None:
        if self.config.prompted_decoder:
            raise InputError("an IRS is never sent the prompt, so only `psilink reproduce` trains this variant")

    def graphs(self) -> Iterator[Graph]:
        surface = self.config.surface
        yield Graph(
            self.decoder,
            outputs=["phasors" if self.config.objective == Objective.GAIN else "phases_rad"],
            examples=[StreamSettings(surface, k) for k in (surface.elements // 2, surface.elements)],
        )


def _score_nmse(decoded_rad: Tensor, wanted_rad: Tensor) -> TrainingStep:
    """Equation 24, on phases [N, M]. An all-zero map has no NMSE, and adds nothing."""
    energy = wanted_rad.square().sum(1)
    errors = (decoded_rad - wanted_rad).square().sum(1)
    ratio = (errors[energy > 0] / energy[energy > 0]).sum() / (energy > 0).sum().clamp(min=1)
    return TrainingStep(ratio, {"nmse_db": decibels(ratio.item())})


def _score_gain(decoded: Tensor, wanted_rad: Tensor) -> TrainingStep:
    """Cosines and sines [2 N, M] against phases [N, M].

    The squared error is least at the phasor's conditional mean, whose angle gives the most gain.
    """
    wanted = torch.stack([wanted_rad.cos(), wanted_rad.sin()], dim=1)
    decoded = decoded.view_as(wanted)
    agreement = (functional.normalize(decoded, dim=1) * wanted).sum(1).mean(1)
    gain = agreement.clamp(min=0).square().mean().item()
    return TrainingStep(functional.mse_loss(decoded, wanted), {"gain_loss_db": -decibels(gain)})
