"""How the beam codec is trained and exported."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.beam.aperture import aperture_of
from psi_codecs.beam.batch import UNSAFE_DISCOUNT, BeamBatch
from psi_codecs.beam.candidates import usable
from psi_codecs.beam.codec import BeamCodec
from psi_codecs.beam.config import FAILURE_SHARE, BeamConfig
from psi_codecs.beam.decoder import BeamDecoder, Gates, decode_batch
from psi_codecs.beam.encoder import BeamEncoder
from psi_codecs.model import Graph, LearnedModel, ModelRequest, Recipe, Size, TrainingStep
from shared.arrays import Floats, Integers, States
from shared.errors import InputError
from shared.link.channel import MIN_SNR_DB, Channel, Fading, LinkModel, Receiver, random_draw
from shared.link.frames import StreamSettings
from shared.link.rate import MAX_RATE
from shared.scores import Objective, decibels
from shared.surface import Surface

LENGTHS_PER_STEP = 3
SCORED_ELEMENTS = 512
NEAR_BEST = 0.97  # the gates learn from the candidates that the encoder might send
RISK_WEIGHT = 0.5  # in the loss
# For the confidence: lengths and draws for each batch of maps, and the risks that a sender may take.
CALIBRATION_LENGTHS, CALIBRATION_DRAWS, LEAST_RISK, MOST_RISK = 5, 8, 0.005, 0.2
CALIBRATION_EPOCHS, CALIBRATION_BATCH = 30, 1024

SEARCH_AXES = {"direct": [0, 1], "crossed": [0, 1], "points": [0]}
DYNAMIC_AXES = {
    "samples_received": [1],
    "samples_reliability": [1],
    "surface_terms": [1],
    "sample_terms": [1],
    "swapped_pairs": [0],
    "slope_columns": [1, 2],
    "curvature_columns": [0, 1],
    **{f"{search}_{name}": axes for search in ("slope", "curvature") for name, axes in SEARCH_AXES.items()},
}


class BeamModel(LearnedModel):
    codec = BeamCodec
    Config = BeamConfig
    fits_any_surface = True
    config: BeamConfig
    encoder: BeamEncoder

    def __init__(self, config: BeamConfig) -> None:
        super().__init__(config)
        self.encoder = BeamEncoder(config)
        gates = Gates(config.gate_width)
        self.decoders = nn.ModuleList(BeamDecoder(tier, gates, config.confidence_width) for tier in config.tiers)

    @classmethod
    def configure(cls, request: ModelRequest) -> BeamConfig:
        if request.prompts or request.size != Size.COMPACT or request.objective != Objective.GAIN:
            raise InputError("beam has one size, optimises gain, and trains on every link and rate")
        return BeamConfig(forecasts_failure=True, **cls.variant(request))

    @classmethod
    def recipe(cls, request: ModelRequest) -> Recipe:
        return Recipe(steps=14_000, batch=20, learning_rate=4e-3)

    def graphs(self) -> Iterator[Graph]:
        for tier, decoder in zip(self.config.tiers, self.decoders, strict=True):
            symbols = max(tier.min_symbols, 10)
            examples = [
                StreamSettings(Surface(20, 24, 4), symbols + 2),
                StreamSettings(Surface(1, 600, 1), symbols + 1),
            ]
            yield Graph(decoder, ["phasors", "confidence"], examples, DYNAMIC_AXES, tier.min_symbols)

    def training_step(self, states: States, surface: Surface, rng: np.random.Generator) -> TrainingStep:
        """Send every candidate. The encoder learns what arrives, and the gates learn to make it more."""
        batch = BeamBatch(self.encoder, states, StreamSettings(surface, 1))
        lengths = [_random_length(surface, rng) for _ in range(LENGTHS_PER_STEP)]
        losses, figures = zip(*(self._train_at(k, batch, states, rng) for k in lengths), strict=True)
        gain, error = np.mean(figures, axis=0).tolist()
        scores = {"gain_loss_db": -decibels(gain), "forecast_error_percent": 100 * error}
        return TrainingStep(torch.stack(losses).mean(), scores)

    def calibrate(self, batches: Iterable[tuple[States, Surface]], rng: np.random.Generator) -> None:
        """Fit each tier's confidence by logistic regression, on frames such as a loss target leads to."""
        examples: dict[int, list[Tensor]] = defaultdict(list)
        for states, surface in batches:
            batch = BeamBatch(self.encoder, states, StreamSettings(surface, 1))
            for symbols in (_random_length(surface, rng) for _ in range(CALIBRATION_LENGTHS)):
                examples[self.config.tier_index(symbols)].append(self._examples(symbols, batch, states, rng))
        for tier, parts in examples.items():
            decoder, rows = self.decoders[tier], torch.cat(parts)
            assert isinstance(decoder, BeamDecoder)
            steps = CALIBRATION_EPOCHS * len(rows) // CALIBRATION_BATCH
            optimiser = torch.optim.AdamW(decoder.confidence.parameters(), fused=True)
            for step in range(steps):
                optimiser.param_groups[0]["lr"] = 0.005 * (1 + math.cos(math.pi * step / steps))
                sample = rows[rng.integers(len(rows), size=CALIBRATION_BATCH)]
                optimiser.zero_grad()
                functional.binary_cross_entropy_with_logits(decoder.confidence(sample[:, 1:]), sample[:, :1]).backward()
                optimiser.step()

    @torch.no_grad()
    def _examples(self, symbols: int, batch: BeamBatch, states: States, rng: np.random.Generator) -> Tensor:
        """One row for each frame: 1 unless it failed, then its clues."""
        prompts, clean, forecast, risk = self._forecast(symbols, batch, rng)
        limits = np.exp(rng.uniform(math.log(LEAST_RISK), math.log(MOST_RISK), (len(states), 1)))
        chosen = (forecast.numpy(force=True) * np.where(risk.numpy(force=True) > limits, UNSAFE_DISCOUNT, 1)).argmax(1)
        indices = np.arange(len(states)).repeat(CALIBRATION_DRAWS)
        _, gain, clues = self._send(batch, indices, chosen[indices], states, prompts, rng)
        clean_gain = gain.new_tensor(clean[indices, chosen[indices]])
        # A fit that misses its map is never sent under a target, and whether it fails is chance.
        return torch.column_stack([gain >= FAILURE_SHARE * clean_gain, clues])[clean_gain > 0.5]

    def _forecast(
        self, symbols: int, batch: BeamBatch, rng: np.random.Generator
    ) -> tuple[list[StreamSettings], Floats, Tensor, Tensor]:
        """A random prompt for each map; and each candidate's clean gain, forecast gain and risk, all [N, T]."""
        candidates, tensor = batch.candidates, self.encoder.position.new_tensor
        tokens = batch.prepare(np.arange(len(candidates.gains)), symbols)
        prompts = [StreamSettings(candidates.surface, symbols, _random_link(rng)) for _ in candidates.gains]
        clean = (candidates.gains * usable(self.config.tier_at(symbols)))[:, :tokens]
        given = self.encoder.conditioning(self.encoder.describe(prompts))
        logits = self.encoder(tensor(candidates.features[:, :tokens]), given)
        share, risk = logits.sigmoid().unbind(dim=2)
        return prompts, clean, tensor(clean) * share, risk

    def _train_at(
        self, symbols: int, batch: BeamBatch, states: States, rng: np.random.Generator
    ) -> tuple[Tensor, list[float]]:
        """The loss; and the chosen candidates' mean gain, and their forecasts' mean error."""
        prompts, clean, forecast, risk = self._forecast(symbols, batch, rng)
        # A long frame has many candidates, each slow to decode: it sends a random share of them.
        best = forecast.numpy(force=True)
        is_best, share = best == best.max(axis=1, keepdims=True), (5 / clean.shape[1]) ** 2
        tried = indices, chosen = np.nonzero((clean > 0) & (is_best | (rng.random(clean.shape) < share)))
        smooth, gain, _ = self._send(batch, indices, chosen, states, prompts, rng)
        forecast, failed = forecast[tried], (gain < FAILURE_SHARE * gain.new_tensor(clean[tried])).float()
        likely = gain.new_tensor(best[tried] >= NEAR_BEST * best.max(axis=1)[indices])
        loss = (
            functional.binary_cross_entropy(forecast.clamp(1e-5, 1 - 1e-5), gain)
            + RISK_WEIGHT * functional.binary_cross_entropy(risk[tried], failed)
            - (likely * smooth).sum() / likely.sum()
        )
        sent = is_best[tried]
        return loss, [gain[sent].mean().item(), (forecast - gain)[sent].abs().mean().item()]

    def _send(
        self,
        batch: BeamBatch,
        indices: Integers,
        chosen: Integers,
        states: States,
        prompts: list[StreamSettings],
        rng: np.random.Generator,
    ) -> list[Tensor]:
        """One candidate [n] of each map [n] -> its gain [n] before and after rounding to states, and its clues."""
        surface, symbols, states = prompts[0].surface, prompts[0].symbols, states[indices]
        decoder, scored = (
            self.decoders[self.config.tier_index(symbols)],
            aperture_of(surface.shape).scattered(SCORED_ELEMENTS),
        )
        assert isinstance(decoder, BeamDecoder)
        draw = random_draw([prompts[index].link for index in indices], symbols, rng)
        received = draw.receive(batch.latents_of(indices, chosen, symbols))
        fields, clues = decode_batch(decoder, received, draw.reliability, surface, scored)
        real, imag = fields.unbind(dim=1)
        wanted = real.new_tensor(surface.phases_rad(states.reshape(len(states), -1)[:, scored]))
        power = real**2 + imag**2
        mean_power = power.mean(dim=1, keepdim=True) + 1e-6
        if surface.bits == 1:
            smooth = torch.tanh(6 * real * torch.rsqrt(real.square().mean(1, keepdim=True) + 1e-6)) * wanted.cos()
        else:
            smooth = (real * wanted.cos() + imag * wanted.sin()) * torch.rsqrt(power + 1e-3 * mean_power)
        applied = surface.nearest_states(torch.atan2(imag, real).numpy(force=True))
        rounded = real.new_tensor(surface.phases_rad(applied))
        return [*(each.mean(dim=1).clamp(0, 1).square() for each in (smooth, (rounded - wanted).cos())), clues]


def _random_length(surface: Surface, rng: np.random.Generator) -> int:
    low, high = (8, 260) if rng.random() < 0.9 else (1, 4096)
    return min(round(math.exp(rng.uniform(math.log(low), math.log(high)))), MAX_RATE * surface.elements)


def _random_link(rng: np.random.Generator) -> LinkModel:
    """Any link within the limits, and most often a usual one."""
    usual, kind, block, blind = rng.random(4)
    return LinkModel(
        snr_db=rng.uniform(0, 25) if usual < 0.75 else rng.uniform(MIN_SNR_DB, 42),
        channel=Channel.RAYLEIGH if kind < 0.6 else Channel.RICIAN if kind < 0.85 else Channel.AWGN,
        rician_k_db=rng.uniform(-3, 15),
        fading=Fading.BLOCK if block < 0.15 else Fading.FAST,
        receiver=Receiver.BLIND if blind < 0.1 else Receiver.MMSE,
    )
