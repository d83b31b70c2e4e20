"""The prompt paper's codec: a prompt-conditioned ViT encoder, a prefix mask and a DWCG decoder.

One model fits one surface shape. Equation numbers are the paper's.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.base import Draft, Encoder, Graph, LearnedCodec, ModelRequest, Outcome, Recipe, torch_draw
from psi_codecs.layers import DwcgBlock, GatedFilm, SoftPrompt, prefix_mask, rate_mask, vit
from shared.arrays import Floats, Integers, States
from shared.choices import Size
from shared.errors import InputError
from shared.frame import Header
from shared.link import Channel, Link
from shared.prompt import Prompt, PromptSet
from shared.rate import alpha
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
    dwcg: int
    dwcg_depth: int


def widths_for(size: Size, surface: Surface) -> Widths:
    """`paper` has Table I's parameter counts on a 4x4 surface. `compact` trains on a CPU."""
    if size == Size.PAPER:
        return Widths(
            conv=72, vit=384, vit_depth=6, vit_heads=6, vit_expansion=4,
            film=320, soft=128, soft_tokens=4, dwcg=256, dwcg_depth=3,
        )  # fmt: skip
    small = surface.elements <= TOKENS
    return Widths(
        conv=16, vit=32 if small else 64, vit_depth=2, vit_heads=2, vit_expansion=2,
        film=32, soft=32, soft_tokens=2, dwcg=16 if small else 64, dwcg_depth=1 if small else 3,
    )  # fmt: skip


class PromptConfig(BaseModel, frozen=True):
    surface: Surface
    widths: Widths
    objective: Objective  # nmse: raw phases in and out, as in the paper; gain: cosines and sines
    prompts: PromptSet = PromptSet()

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
        self.film = GatedFilm(PROMPT_SIZE, widths.film, [widths.conv, widths.vit])
        self.position = nn.Parameter(0.02 * torch.randn(1, tokens, widths.vit))
        self.soft = SoftPrompt(PROMPT_SIZE, widths.soft, widths.soft_tokens, widths.vit)
        self.vit = vit(widths.vit, widths.vit_depth, widths.vit_heads, widths.vit_expansion)
        self.head = nn.Linear(widths.vit, math.ceil(config.surface.elements / tokens))

    def forward(self, phases_rad: Tensor, prompts: Sequence[Prompt]) -> Tensor:
        """Phases [N, H, W] and N prompts -> masked latents [N, D], where D = M."""
        side = phases_rad.new_tensor([self._describe(prompt) for prompt in prompts])
        first, second = ((a[..., None, None], b[..., None, None]) for a, b in self.film(side))
        hidden = functional.gelu(self.convs[0](self._planes(phases_rad)) * first[0] + first[1])
        hidden = self.convs[1](hidden) * second[0] + second[1]
        tokens = self.vit(self.soft(hidden.flatten(2).mT + self.position, side))
        # The tokens take turns along the latent, so that any prefix hears from all of the surface.
        latent = self.head(tokens[:, self.soft.tokens :]).mT.flatten(1)[:, : self.config.surface.elements]
        symbols = torch.tensor([prompt.symbols for prompt in prompts], device=latent.device)
        return rate_mask(latent, symbols)

    def draft(self, states: States, surface: Surface, link: Link, objective: str) -> Draft:
        return _PromptDraft(self, torch.from_numpy(surface.phases_rad(states)).to(self.position), link)

    def _describe(self, prompt: Prompt) -> list[float]:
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


@dataclass
class _PromptDraft(Draft):
    encoder: PromptEncoder
    phases_rad: Tensor
    link: Link

    @torch.inference_mode()
    def latents(self, maps: Integers, symbols: int) -> Floats:
        latent: Tensor = self.encoder(self.phases_rad[maps], [Prompt(self.link, symbols)] * len(maps))
        return latent[:, :symbols].float().numpy()


class PromptDecoder(nn.Module):
    """Equation 23: one linear expansion, then DWCG blocks along the tokens. It sees no prompt."""

    def __init__(self, config: PromptConfig) -> None:
        super().__init__()
        self.config, width = config, config.widths.dwcg
        elements, tokens = config.surface.elements, math.prod(config.token_grid)
        self.expand = nn.Linear(elements + (elements + 1) // 2, tokens * width)
        self.blocks = nn.Sequential(*(DwcgBlock(width) for _ in range(config.widths.dwcg_depth)))
        self.head = nn.Linear(width, config.planes * math.prod(config.patch))
        if config.objective == Objective.NMSE:
            nn.init.constant_(self.head.bias, math.pi)
        with torch.no_grad():
            # Start by handing each token the entries that its twin in the encoder wrote. From a
            # random start, training takes several times as long to find any beam.
            entry = torch.arange(elements)
            embedding = 0.15 * torch.randn(math.ceil(elements / tokens), width)
            self.expand.bias.zero_()
            self.expand.weight.mul_(0.1).view(tokens, width, -1)[entry % tokens, :, entry] += embedding[
                entry // tokens
            ]

    def forward(self, padded_received: Tensor, padded_reliability: Tensor) -> Tensor:
        """[N, D] and [N, D / 2] -> [N * planes, M]: phases, or each map's cosines and then sines."""
        config = self.config
        hidden = self.expand(torch.cat([padded_received, padded_reliability], dim=1))
        hidden = hidden.unflatten(1, (-1, config.widths.dwcg)).squeeze(0)  # one frame runs in 2-D
        patches = self.head(self.blocks(hidden))
        tiled = patches.reshape(-1, *config.token_grid, config.planes, *config.patch)
        rows, cols = config.surface.shape
        planes: Tensor = tiled.permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
        return planes[..., :rows, :cols].reshape(-1, rows * cols)


class PromptCodec(LearnedCodec):
    name = "prompt"
    Config = PromptConfig
    max_rate = 1
    config: PromptConfig
    encoder: PromptEncoder

    def __init__(self, config: PromptConfig) -> None:
        super().__init__(config)
        self.encoder = PromptEncoder(config)
        self.decoder = PromptDecoder(config)

    @classmethod
    def configure(cls, request: ModelRequest) -> PromptConfig:
        if request.surface is None:
            raise InputError("a prompt model fits one surface: give a file, or --shape")
        return PromptConfig(
            surface=request.surface,
            widths=widths_for(request.size, request.surface),
            objective=request.objective,
            prompts=request.prompts,
        )

    @classmethod
    def recipe(cls, request: ModelRequest) -> Recipe:
        if request.size == Size.PAPER:
            return Recipe(steps=10_000, batch=128, learning_rate=1e-4)
        return Recipe(steps=4000, batch=64, learning_rate=6e-3)

    def learning_rate_scale(self, parameter: str) -> float:
        return 0.2 if parameter == "decoder.expand.weight" else 1.0

    def rehearse(self, states: States, surface: Surface, rng: np.random.Generator) -> Outcome:
        """Algorithm 2, lines 5 to 11."""
        prompts = self.config.prompts.sample(len(states), surface, rng)
        phases_rad = torch.from_numpy(surface.phases_rad(states)).to(self.encoder.position)
        device, length = phases_rad.device, surface.elements
        draw = torch_draw([prompt.link for prompt in prompts], length, rng, device)
        symbols = torch.tensor([prompt.symbols for prompt in prompts], device=device)
        mask = prefix_mask(symbols, length)
        received = draw.receive(self.encoder(phases_rad, prompts)) * mask
        decoded = self.decoder(alpha(length, symbols[:, None]) * received, (draw.reliability * mask)[:, ::2])
        score = _gain_outcome if self.config.objective == Objective.GAIN else _nmse_outcome
        return score(decoded, phases_rad.flatten(1))

    @property
    def shape(self) -> tuple[int, int]:
        return self.config.surface.shape

    def graphs(self) -> Iterator[Graph]:
        surface = self.config.surface
        yield Graph(
            self.decoder,
            output="phasors" if self.config.objective == Objective.GAIN else "phases_rad",
            examples=[Header("", surface, k, 0.03) for k in (surface.elements // 2, surface.elements)],
        )


def _nmse_outcome(decoded_rad: Tensor, wanted_rad: Tensor) -> Outcome:
    """Equation 24, on phases [N, M]. An all-zero map has no NMSE, and adds nothing."""
    energy = wanted_rad.square().sum(1)
    errors = (decoded_rad - wanted_rad).square().sum(1)
    ratio = (errors[energy > 0] / energy[energy > 0]).sum() / (energy > 0).sum().clamp(min=1)
    return Outcome(ratio, {"nmse_db": decibels(ratio.item())})


def _gain_outcome(decoded: Tensor, wanted_rad: Tensor) -> Outcome:
    """Cosines and sines [2 N, M] against phases [N, M].

    The squared error is least at the phasor's conditional mean, whose angle gives the most gain.
    """
    wanted = torch.stack([wanted_rad.cos(), wanted_rad.sin()], dim=1)
    decoded = decoded.view_as(wanted)
    agreement = (functional.normalize(decoded, dim=1) * wanted).sum(1).mean(1)
    gain = agreement.clamp(min=0).square().mean().item()
    return Outcome(functional.mse_loss(decoded, wanted), {"gain_loss_db": -decibels(gain)})
