"""The beam codec's encoder: a prompt-conditioned ViT chooses how many beams the link can carry.

Each token is one more beam, with the fit that it completes. The ViT forecasts the gain that would
arrive if the map were sent as that fit, and the risk that the decoder would fail to find it.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.beam.batch import BeamBatch
from psi_codecs.beam.candidates import CANDIDATES, CURVED_BEAMS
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

    def forward(self, features: Tensor, prompts: Tensor) -> Tensor:
        """Candidates [n, T, FEATURES] and prompts [n, F] -> logits [n, T, 2].

        They are those of the gain's share that arrives, and of the risk that the frame fails.
        Attention is causal, so a forecast does not depend on how many more beams were fitted.
        """
        first, second = ((scale[:, None], shift[:, None]) for scale, shift in self.film(prompts))
        hidden = functional.gelu(
            self.embeddings[0](features) * first[0] + first[1] + self.position[: features.shape[1]]
        )
        tokens = self.soft(self.embeddings[1](hidden) * second[0] + second[1], prompts)
        logits: Tensor = 2 * self.head(self.vit(tokens, causal=True)[:, self.soft.tokens :])
        return logits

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

    def usable(self, symbols: int) -> list[bool]:
        """Which candidates the decoder looks for in a frame of this length."""
        tier = self.config.tier_at(symbols)
        # The curvature is found in place of the second beam.
        curved = [tier.finds_curvature and beams < tier.beams for beams in range(1, CURVED_BEAMS + 1)]
        return curved + [beams <= tier.beams for beams in range(1, CANDIDATES - CURVED_BEAMS + 1)]

    @torch.inference_mode()
    def forecast(self, features: Floats, prompts: Sequence[StreamSettings]) -> Floats:
        """Candidates [n, R, T, FEATURES] and R prompts -> the shares [n, R, T] and any risks, along a last axis."""
        logits = self(torch.from_numpy(features).flatten(0, 1), self.describe(prompts).repeat(len(features), 1))
        forecasts: Floats = logits.sigmoid().numpy().reshape(*features.shape[:3], -1)
        return forecasts

    def read(self, states: States, settings: StreamSettings) -> BeamBatch:
        return BeamBatch(self, states, settings)
