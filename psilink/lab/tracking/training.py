"""Training the track codec, in rounds: send generated routes with the model as it is, then learn from them.

The tracker's noise network learns by backpropagation through the Kalman filter, over short runs of maps. The encoder
learns by regression on what each choice delivered. The last rounds train the encoder alone, on the finished tracker.
"""

import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from irs_decoder.runtime import Runtime
from psi_codecs.model import Recipe
from psi_codecs.track.codec import TrackCodec
from psi_codecs.track.model import TrackModel
from psi_codecs.track.tracker import Tracker
from psilink.lab.checkpoint import restore_checkpoint, save_checkpoint
from psilink.lab.export import write_bundle
from psilink.lab.tracking.episodes import Episode, Example, Segment
from shared.randomness import Purpose, rng_for

RECIPE = Recipe(steps=900, batch=40, learning_rate=8e-3)  # of the tracker
TRACKER_ROUNDS, ENCODER_ROUNDS = 3, 2
EPISODES_A_STEP = 0.13  # in each round
ENCODER_STEPS_A_STEP, ENCODER_BATCH = 3, 512
FORECAST_WEIGHTS = 8.0, 4.0, 2.0
PROMPT_NOISE = 0.2
FAILED_GAIN = 0.35  # below it, the confidence should be low
CONFIDENCE_WEIGHT = 0.2


class TrackTrainer:
    """As `psilink.lab.training.Trainer`. A stopped run goes on from the end of its last whole round."""

    def __init__(self, model: TrackModel, recipe: Recipe, seed: int, checkpoint: Path) -> None:
        self.model, self.recipe, self._seed, self._checkpoint = model, recipe, seed, checkpoint
        self._optimiser = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), weight_decay=0, fused=True)
        self._run = {"codec": model.codec.name, "maps": "generated routes", "seed": seed, **recipe._asdict()}
        self._identity = self._run | model.config.model_dump(mode="json")
        self._round, self.seconds = 0, 0.0
        if checkpoint.exists():
            self._round, self.seconds = restore_checkpoint(checkpoint, model, self._optimiser, self._identity)
        self.validation: dict[str, float] = {}

    @property
    def step(self) -> int:
        return self.recipe.steps * self._round // (TRACKER_ROUNDS + ENCODER_ROUNDS)

    def steps(self) -> Iterator[int]:
        """Train, yielding now and then."""
        examples: list[Example] = []
        while self._round < TRACKER_ROUNDS + ENCODER_ROUNDS:
            start, rng = time.perf_counter(), rng_for(Purpose.TRAINING, self._seed, self._round)
            episodes = []
            for episode in self._episodes(rng):
                episodes.append(episode)
                yield self.step
            self.validation = {
                "symbols": float(np.mean([each for episode in episodes for each in episode.symbols])),
                "loss_over_target": float(np.mean([each for episode in episodes for each in episode.losses])),
            }
            fresh = [each for episode in episodes for each in episode.examples]
            examples = examples + fresh if self._round >= TRACKER_ROUNDS else fresh
            self._fit_encoder(examples, rng)
            if self._round < TRACKER_ROUNDS:
                yield from self._fit_tracker([each for episode in episodes for each in episode.segments], rng)
            self._round, self.seconds = self._round + 1, self.seconds + time.perf_counter() - start
            save_checkpoint(self._checkpoint, self.model, self._optimiser, self._identity, self._round, self.seconds)
        yield self.step

    def save(self) -> None:
        """Each round has saved itself."""

    def record(self) -> dict[str, Any]:
        parameters = sum(parameter.numel() for parameter in self.model.parameters())
        return self._run | {"parameters": parameters, "seconds": round(self.seconds), "validation": self.validation}

    def _episodes(self, rng: np.random.Generator) -> Iterator[Episode]:
        count = math.ceil(EPISODES_A_STEP * self.recipe.steps * (1 if self._round < TRACKER_ROUNDS else 2))
        with tempfile.TemporaryDirectory() as folder:
            codec = TrackCodec(write_bundle(self.model, Path(folder), "", {}), Runtime())
            codec.encoder.is_learned = self._round > 0  # at first it knows nothing
            for _ in range(count):
                yield Episode(codec, rng).run()

    def _descend(self, loss: Tensor, part: nn.Module, learning_rate: float) -> None:
        self._optimiser.param_groups[0]["lr"] = learning_rate
        self._optimiser.zero_grad()
        loss.backward()
        if nn.utils.clip_grad_norm_(part.parameters(), 0.3).isfinite():
            self._optimiser.step()

    def _fit_encoder(self, examples: Sequence[Example], rng: np.random.Generator) -> None:
        situations, prompts, choices, outcomes = (
            torch.tensor(np.array(x, np.float32)) for x in zip(*examples, strict=True)
        )
        encoder, steps = self.model.encoder, ENCODER_STEPS_A_STEP * self.recipe.steps
        for step in range(steps):
            rows = torch.from_numpy(rng.integers(len(examples), size=ENCODER_BATCH))
            # A prompt is the same all through an episode. Noise keeps the encoder from knowing the episode by it.
            noise = PROMPT_NOISE * torch.from_numpy(rng.standard_normal((ENCODER_BATCH, prompts.shape[1]), np.float32))
            logits = encoder(situations[rows], encoder.film(prompts[rows] + noise))
            chosen = logits[torch.arange(ENCODER_BATCH), :, choices[rows].long()]
            error = functional.binary_cross_entropy_with_logits(chosen, outcomes[rows], torch.tensor(FORECAST_WEIGHTS))
            self._descend(error, encoder, 0.002 * (1 + math.cos(math.pi * step / steps)))

    def _fit_tracker(self, segments: Sequence[Segment], rng: np.random.Generator) -> Iterator[int]:
        """A batch holds segments with as many tokens, and fewer of them where those are many."""
        by_tokens = defaultdict(list)
        for segment in segments:
            longest = max(frame["sample_terms"].shape[1] for frame in segment.frames[1:] or segment.frames)
            by_tokens[len(segment.first["mean"]), longest > 12].append(segment)
        groups, steps = list(by_tokens.values()), math.ceil(self.recipe.steps / TRACKER_ROUNDS)
        shares = np.array(
            [sum(len(segment.frames) for segment in group) / len(group[0].first["mean"]) for group in groups]
        )
        for step in range(steps):
            group = groups[rng.choice(len(groups), p=shares / shares.sum())]
            size = max(round(self.recipe.batch * min(7 / len(group[0].first["mean"]), 1) ** 2), 1)
            batch = [group[index] for index in rng.permutation(len(group))[:size]]
            done = (self._round + step / steps) / TRACKER_ROUNDS
            learning_rate = self.recipe.learning_rate * min(0.05 + 30 * done, 1) * (1 + math.cos(math.pi * done)) / 2
            self._descend(_replayed_loss(self.model.tracker, batch), self.model.tracker, learning_rate)
            yield self.step


def _replayed_loss(tracker: Tracker, batch: Sequence[Segment]) -> Tensor:
    """The mean over the segments' maps."""
    mean, covariance, memory = (_stacked([x.first[name] for x in batch]) for name in ("mean", "covariance", "memory"))
    terms, allowed = _stacked([x.terms for x in batch]), torch.tensor([x.allowed_loss for x in batch])
    is_binary, lengths = torch.tensor([x.is_binary for x in batch]), torch.tensor([len(x.frames) for x in batch])
    step: Callable[..., tuple[Tensor, ...]] = torch.vmap(tracker)
    total = torch.zeros(())
    for index in range(int(lengths.max())):
        frames = [x.frames[min(index, len(x.frames) - 1)] for x in batch]
        flags, *heard = (_stacked([frame[name] for frame in frames]) for name in frames[0])
        if index:
            mean = mean + mean @ tracker.motion.T
        fields, confidence, mean, covariance, memory = step(mean, covariance, memory, flags, *heard, terms)
        wanted = _stacked([x.wanted[min(index, len(x.frames) - 1)] for x in batch])
        gain = _smooth_gain(fields, wanted, is_binary, flags[:, 0, 3])
        has_held = (gain.detach() > FAILED_GAIN).float()
        doubt = functional.binary_cross_entropy(confidence.flatten().nan_to_num(0.5), has_held, reduction="none")
        total = total + ((_soft_loss((1 - gain) / allowed) + CONFIDENCE_WEIGHT * doubt) * (index < lengths)).sum()
    return total / lengths.sum()


def _soft_loss(ratio: Tensor) -> Tensor:
    """Of a loss over the allowed one. It grows as a square root, so that a few lost tracks cannot swamp the rest."""
    return 1.6 * ((1 + ratio).sqrt() - 1)


def _smooth_gain(fields: Tensor, wanted: Tensor, is_binary: Tensor, is_free: Tensor) -> Tensor:
    """Fields and wanted responses, both [n, 2, m] -> gains [n], with no rounding."""
    unit = fields * torch.rsqrt(fields.square().sum(dim=1, keepdim=True) + 2e-3)
    along = (unit * wanted).sum(dim=1).mean(dim=1)
    across = (unit[:, 0] * wanted[:, 1] - unit[:, 1] * wanted[:, 0]).mean(dim=1)
    by_sign = (torch.tanh(6 * fields[:, 0]) * wanted[:, 0]).mean(dim=1)
    along = torch.where(is_binary, by_sign, along)
    return torch.where(is_free > 0, along**2 + across**2, along * along.abs())


def _stacked(arrays: Sequence[Any]) -> Tensor:
    """Arrays [a, b] as one tensor, with the shorter rows padded with zeros."""
    stack = np.zeros((len(arrays), len(arrays[0]), max(each.shape[1] for each in arrays)), np.float32)
    for row, each in zip(stack, arrays, strict=True):
        row[:, : each.shape[1]] = each
    return torch.from_numpy(stack)
