"""How the beam codec is trained and exported."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from psi_codecs.beam.aperture import aperture_of
from psi_codecs.beam.batch import BeamBatch
from psi_codecs.beam.codec import BeamCodec
from psi_codecs.beam.config import FAILURE_SHARE, BeamConfig
from psi_codecs.beam.decoder import BeamDecoder, Gates, decode_batch
from psi_codecs.beam.encoder import BeamEncoder
from psi_codecs.model import Graph, LearnedModel, ModelRequest, Recipe, Size, TrainingStep
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.link.channel import MIN_SNR_DB, Channel, Fading, LinkModel, Receiver, random_draw
from shared.link.frames import StreamSettings
from shared.link.rate import MAX_RATE
from shared.scores import Objective, decibels
from shared.surface import Surface

LENGTHS_PER_STEP = 3
SCORED_ELEMENTS = 512
NEAR_BEST = 0.97  # the gates learn from the candidates that the encoder might send
USUAL_RISK = 0.1  # the confidence learns from those, and from the safer ones that a loss target calls for
RISK_WEIGHT, CONFIDENCE_WEIGHT = 0.5, 0.3  # in the loss

SEARCH_AXES = {"direct": [0, 1], "crossed": [0, 1], "points": [0]}
DYNAMIC_AXES = {
    "samples_received": [1],
    "samples_reliability": [1],
    "surface_terms": [1],
    "sample_terms": [1],
    "swapped_pairs": [0],
    "beam_columns": [1, 2],
    "curvature_columns": [0, 1],
    **{f"{search}_{name}": axes for search in ("beam", "curvature") for name, axes in SEARCH_AXES.items()},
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
        """Send every candidate. The encoder learns what arrives, the gates to make it more, the confidence to tell."""
        batch = BeamBatch(self.encoder, states, StreamSettings(surface, 1))
        lengths = [_random_length(surface, rng) for _ in range(LENGTHS_PER_STEP)]
        losses, figures = zip(*(self._train_at(k, batch, states, rng) for k in lengths), strict=True)
        gain, error, surprise = np.mean(figures, axis=0).tolist()
        scores = {"gain_loss_db": -decibels(gain), "forecast_error_percent": 100 * error}
        return TrainingStep(torch.stack(losses).mean(), scores | {"confidence_cross_entropy": surprise})

    def _train_at(
        self, symbols: int, batch: BeamBatch, states: States, rng: np.random.Generator
    ) -> tuple[Tensor, list[float]]:
        """The loss; and the chosen candidates' mean gain, their forecasts' mean error and the confidence's loss."""
        surface, tensor = batch.candidates.surface, self.encoder.position.new_tensor
        tokens = batch.prepare(np.arange(len(states)), symbols)
        prompts = [StreamSettings(surface, symbols, _random_link(rng)) for _ in states]
        clean = (batch.candidates.gains * self.encoder.usable(symbols))[:, :tokens]
        logits = self.encoder(tensor(batch.candidates.features[:, :tokens]), self.encoder.describe(prompts))
        share, risk = logits.sigmoid().unbind(dim=2)
        forecast = tensor(clean) * share
        # A long frame has many candidates, each slow to decode: it sends a random share of them.
        best = forecast.numpy(force=True)
        is_best = best == best.max(axis=1, keepdims=True)
        tried = indices, chosen = np.nonzero((clean > 0) & (is_best | (rng.random(clean.shape) < (5 / tokens) ** 2)))
        draw = random_draw([prompts[index].link for index in indices], symbols, rng)
        received = draw.receive(batch.latents_of(indices, chosen, symbols))
        smooth, arrived, confidence = self._decode(received, draw.reliability, states[indices], surface)
        forecast, risk, gain = forecast[tried], risk[tried], arrived.clamp(0, 1).square()
        failed = (gain < FAILURE_SHARE * tensor(clean[tried])).float()
        likely = tensor(best[tried] >= NEAR_BEST * best.max(axis=1)[indices])
        usual = torch.maximum(likely, risk.detach() < USUAL_RISK)
        surprise = functional.binary_cross_entropy(1 - confidence, failed, usual / usual.mean())
        loss = (
            functional.binary_cross_entropy(forecast.clamp(1e-5, 1 - 1e-5), gain)
            - (likely * smooth.clamp(min=0).square()).sum() / likely.sum()
            + RISK_WEIGHT * functional.binary_cross_entropy(risk, failed)
            + CONFIDENCE_WEIGHT * surprise
        )
        sent = is_best[tried]
        return loss, [each.item() for each in (gain[sent].mean(), (forecast - gain)[sent].abs().mean(), surprise)]

    def _decode(self, received: Floats, reliability: Floats, states: States, surface: Surface) -> list[Tensor]:
        """Each frame's mean cosine of error [n], before and after rounding to states, and its confidence [n]."""
        decoder = self.decoders[self.config.tier_index(received.shape[1])]
        assert isinstance(decoder, BeamDecoder)
        scored = aperture_of(surface.shape).scattered(SCORED_ELEMENTS)
        fields, confidence = decode_batch(decoder, received, reliability, surface, scored)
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
        return [smooth.mean(dim=1), (rounded - wanted).cos().mean(dim=1), confidence]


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
