"""The beam codec's encoder: a prompt-conditioned ViT chooses how many beams the link can carry.

Each token is one more beam, with the fit that it completes. The ViT forecasts the gain that would
arrive if the map were sent as that fit, and the risk that the decoder would fail to find it.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.beam.batch import BeamBatch
from psi_codecs.beam.candidates import CANDIDATES
from psi_codecs.beam.config import BeamConfig
from psi_codecs.beam.features import FEATURES
from psi_codecs.beam.sampling import MAX_SAMPLES
from psi_codecs.layers import GatedFilm, SoftPrompt, Vit
from psi_codecs.model import Encoder
from shared.arrays import Floats, States
from shared.link.channel import Fading, Receiver
from shared.link.frames import StreamSettings

PROMPT_SIZE = 14
PROMPT_WIDTH = 64
NOISELESS_SNR_DB = 40.0  # more changes nothing


class Conditioning(NamedTuple):
    """What R prompts make of the network, whatever the map. Each is [R, 1, E] or, with the positions, [R, T, E]."""

    first_scale: Tensor
    first_shift: Tensor
    second_scale: Tensor
    second_shift: Tensor
    soft: Tensor


class BeamEncoder(Encoder):
    def __init__(self, config: BeamConfig) -> None:
        super().__init__()
        self.config, width = config, config.encoder_width
        # Convolutions of kernel 1 along the tokens: a wider one would look ahead.
        self.embeddings = nn.ModuleList([nn.Linear(FEATURES, width), nn.Linear(width, width)])
        self.film = GatedFilm(PROMPT_SIZE, PROMPT_WIDTH, [width, width])
        self.position = nn.Parameter(0.3 * torch.randn(CANDIDATES, width))
        self.soft = SoftPrompt(PROMPT_SIZE, PROMPT_WIDTH, 1, width)
        self.vit = Vit(width, config.encoder_depth, heads=2, expansion=2)
        self.head = nn.Linear(width, 1 + config.forecasts_failure)

    def conditioning(self, prompts: Tensor) -> Conditioning:
        """Of prompts [R, F]."""
        (first_scale, first_shift), (scale, shift) = self.film(prompts)
        first = first_scale[:, None], first_shift[:, None] + self.position
        return Conditioning(*first, scale[:, None], shift[:, None], self.soft.tokens_for(prompts))

    def forward(self, features: Tensor, given: Conditioning) -> Tensor:
        """Candidates [..., R, T, FEATURES] under R prompts -> logits [..., R, T, 2].

        They are those of the gain's share that arrives, and of the risk that the frame fails.
        Attention is causal, so a forecast does not depend on how many more beams were fitted.
        """
        (first, second), tokens = self.embeddings, features.shape[-2]
        hidden = functional.gelu(torch.addcmul(given.first_shift[:, :tokens], first(features), given.first_scale))
        hidden = torch.addcmul(given.second_shift, second(hidden), given.second_scale)
        hidden = torch.cat([given.soft.expand(*features.shape[:-2], 1, -1), hidden], dim=-2)
        logits: Tensor = 2 * self.head(self.vit(hidden.flatten(0, -3), causal=True))
        return logits.view(*hidden.shape[:-1], -1)[..., 1:, :]

    def describe(self, prompts: Sequence[StreamSettings]) -> Tensor:
        """[len(prompts), PROMPT_SIZE]: the link and the length, with the surface's size and depth."""
        shape, bits = prompts[0].surface.grid.shape, prompts[0].surface.depth
        of_surface = [
            math.log2(math.prod(shape)) / 3 - 3,
            min(math.log2(min(shape)), 3) / 1.5 - 1,
            bits == 1,
            bits == 2,
            4 * 0.5 ** max(bits - 1, 2),
        ]
        rows = [[*self._describe_prompt(prompt), *of_surface] for prompt in prompts]
        return self.position.new_tensor(rows)

    def _describe_prompt(self, prompt: StreamSettings) -> list[float]:
        link, symbols = prompt.link, prompt.symbols
        snr_db = min(link.snr_db, NOISELESS_SNR_DB)
        distinct = min(symbols, 2 * MAX_SAMPLES)
        fades = 1 - link.los_power_fraction
        return [
            snr_db / 12 - 1,
            min(snr_db + 10 * math.log10(symbols), 55) / 10 - 3,  # the frame's energy over the noise
            math.log2(distinct) / 1.5 - 3.5,
            min(12 / distinct, 3),
            math.log2(self.config.tier_at(symbols).beams) / 1.5 - 1,
            fades,
            fades * (link.fading == Fading.BLOCK),
            fades * (link.receiver == Receiver.BLIND),
            link.receiver == Receiver.BLIND,
        ]

    @torch.inference_mode()
    def forecast(self, features: Floats, settings: StreamSettings, lengths: tuple[int, ...]) -> Floats:
        """Candidates [n, R, T, FEATURES] at R lengths -> the shares [n, R, T] and any risks, along a last axis."""
        forecasts: Floats = self(torch.from_numpy(features), self._prompted(settings, lengths)).sigmoid().numpy()
        return forecasts

    def _conditioning_at(self, settings: StreamSettings, lengths: tuple[int, ...]) -> Conditioning:
        return self.conditioning(self.describe([settings.at(length) for length in lengths]))

    def _prompted(self, settings: StreamSettings, lengths: tuple[int, ...]) -> Conditioning:
        """Weights without gradients are final, so what a stream's prompts make of them is kept."""
        return (BeamEncoder._conditioning_at if self.position.requires_grad else _kept)(self, settings, lengths)

    def read(self, states: States, settings: StreamSettings) -> BeamBatch:
        return BeamBatch(self, states, settings)


_kept = lru_cache(maxsize=256)(BeamEncoder._conditioning_at)
