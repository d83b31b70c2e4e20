"""The beam codec's encoder: a prompt-conditioned ViT chooses how many beams the link can carry.

Each token is one more beam, with the fit that it completes. The ViT forecasts the gain that would
arrive if the map were sent as that fit. The best forecast is the one sent, and rate control reads
the same forecasts at every length.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.base import ForecastingBatch
from psi_codecs.beam.candidates import CANDIDATES, CURVED_BEAMS, FEATURES, Candidates
from psi_codecs.beam.config import BeamConfig
from psi_codecs.beam.sampling import MAX_SAMPLES
from psi_codecs.layers import GatedFilm, SoftPrompt, rate_mask, vit
from psi_codecs.model import Encoder
from shared.arrays import Floats, Integers, States
from shared.link.channel import Fading, Receiver
from shared.link.frames import StreamSettings

PROMPT_SIZE = 14
PROMPT_WIDTH = 64
NOISELESS_SNR_DB = 40.0  # more changes nothing
# The best of many forecasts errs on the hopeful side, and more so on 1 or 2 bits. Its loss in dB is
# raised by this much, with which rate control meets its target on generated maps.
CAUTION, CAUTION_WITH_FEW_STATES = 1.064, 1.136


class BeamEncoder(Encoder):
    def __init__(self, config: BeamConfig) -> None:
        super().__init__()
        self.config, width = config, config.encoder_width
        # Convolutions of kernel 1 along the tokens: a wider one would look ahead.
        self.embeddings = nn.ModuleList([nn.Linear(FEATURES, width), nn.Linear(width, width)])
        self.film = GatedFilm(PROMPT_SIZE, PROMPT_WIDTH, [width, width])
        self.position = nn.Parameter(0.3 * torch.randn(CANDIDATES, width))
        self.soft = SoftPrompt(PROMPT_SIZE, PROMPT_WIDTH, 1, width)
        self.vit = vit(width, config.encoder_depth, heads=2, expansion=2)
        self.head = nn.Linear(width, 1)

    def forward(self, features: Tensor, prompts: Tensor) -> Tensor:
        """Candidates [n, T, FEATURES] and prompts [n, F] -> the logit [n, T] of the gain's share that arrives.

        Attention is causal, so a forecast does not depend on how many more beams were fitted.
        """
        first, second = ((scale[:, None], shift[:, None]) for scale, shift in self.film(prompts))
        hidden = functional.gelu(
            self.embeddings[0](features) * first[0] + first[1] + self.position[: features.shape[1]]
        )
        tokens = self.soft(self.embeddings[1](hidden) * second[0] + second[1], prompts)
        causal = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1], tokens.device)
        logits: Tensor = 2 * self.head(self.vit(tokens, causal, is_causal=True)[:, self.soft.tokens :])
        return logits[..., 0]

    def describe(self, prompts: Sequence[StreamSettings]) -> Tensor:
        """[len(prompts), PROMPT_SIZE]: the link and the length, with the surface's size and depth."""
        surface = prompts[0].surface
        of_surface = [
            math.log2(surface.elements) / 3 - 3,
            min(math.log2(min(surface.shape)), 3) / 1.5 - 1,
            surface.bits == 1,
            surface.bits == 2,
            4 * 0.5 ** max(surface.bits - 1, 2),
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

    def read(self, states: States, settings: StreamSettings) -> "BeamBatch":
        return BeamBatch(self, Candidates(states, settings.surface), settings)


class BeamBatch(ForecastingBatch):
    def __init__(self, encoder: BeamEncoder, candidates: Candidates, settings: StreamSettings) -> None:
        self.candidates, self._encoder, self._settings = candidates, encoder, settings
        self._best: dict[int, Integers] = {}  # by length: each map's best candidate, or -1 if not yet known

    def expected_gains(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        forecasts = self.forecasts(indices, lengths)
        for length, best in zip(lengths, forecasts.argmax(axis=2).T, strict=True):
            self._best.setdefault(length, np.full(len(self.candidates.gains), -1))[indices] = best
        caution = CAUTION if self.candidates.surface.bits > 2 else CAUTION_WITH_FEW_STATES
        gains: Floats = forecasts.max(axis=2) ** caution
        return gains

    def gain_limits(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        limits: Floats = self._clean_gains(indices, lengths).max(axis=2)
        return limits

    def latents(self, indices: Integers, symbols: int) -> Floats:
        if symbols not in self._best or (self._best[symbols][indices] < 0).any():
            self.expected_gains(indices, [symbols])
        return self.latents_of(indices, self._best[symbols][indices], symbols)

    def latents_of(self, indices: Integers, chosen: Integers, symbols: int) -> Floats:
        """The symbols [n, k] of one candidate [n] of each map [n]."""
        emphasis = self._encoder.config.tier_at(symbols).emphasis
        latent = torch.from_numpy(self.candidates.symbols(indices, chosen, symbols, emphasis))
        return rate_mask(latent, torch.full((len(indices),), symbols)).numpy()

    def prepare(self, indices: Integers, symbols: int) -> int:
        """Fit the candidates that a frame of this length could carry. Returns how many there may be."""
        tier = self._encoder.config.tier_at(symbols)
        self.candidates.extend(indices, tier.beams, tier.finds_curvature)
        return CURVED_BEAMS + tier.beams

    @torch.inference_mode()
    def forecasts(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """The expected gain [n, R, T] of each candidate of maps [n] at R lengths; 0 where it cannot go."""
        encoder, candidates = self._encoder, self.candidates
        clean = self._clean_gains(indices, lengths)
        tokens = int(np.flatnonzero(clean.any(axis=(0, 1)))[-1]) + 1
        features = candidates.features[indices, None, :tokens].repeat(len(lengths), axis=1)
        # A short frame's forecast must not depend on whether a longer one has had the curved ones fitted.
        features[:, [not encoder.config.tier_at(length).finds_curvature for length in lengths], :CURVED_BEAMS] = 0
        prompts = encoder.describe([self._settings.at(length) for length in lengths])
        logits = encoder(torch.from_numpy(features).flatten(0, 1), prompts.repeat(len(indices), 1))
        shares = logits.sigmoid().numpy().reshape(len(indices), len(lengths), tokens)
        forecasts: Floats = clean[..., :tokens] * shares
        return forecasts

    def _clean_gains(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """As `forecasts`, for every candidate, on a perfect link."""
        self.prepare(indices, max(lengths))
        return np.where([self._encoder.usable(length) for length in lengths], self.candidates.gains[indices, None], 0)
