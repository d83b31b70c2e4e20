"""The prompt paper's Algorithm 2, for any learned codec: Adam with cosine annealing."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from psi_codecs.model import LearnedModel, Recipe
from psilink.lab.checkpoint import restore_checkpoint, save_checkpoint
from psilink.lab.sources import MapSource
from shared.errors import InputError
from shared.randomness import Purpose, rng_for

WARM_UP_SHARE = 0.03
VALIDATIONS = 20
CALIBRATION_SHARE = 0.08  # batches for each step


def usable_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use device {name!r}: {str(error).splitlines()[0]}") from None


class Trainer:
    """Each step's maps and draws depend on (seed, step) alone, so a resumed run ends as an unbroken one."""

    def __init__(
        self, model: LearnedModel, source: MapSource, recipe: Recipe, seed: int, checkpoint: Path | None = None
    ) -> None:
        self.model, self.recipe = model, recipe
        self._source, self._seed, self._checkpoint = source, seed, checkpoint
        groups = defaultdict(list)
        for name, parameter in model.named_parameters():
            groups[model.learning_rate_scale(name)].append(parameter)
        self._optimiser = torch.optim.AdamW(
            [{"params": parameters, "scale": scale} for scale, parameters in groups.items()],
            betas=(0.9, 0.98),
            fused=True,
        )
        self._run = {"codec": model.codec.name, "maps": source.label, "seed": seed, **recipe._asdict()}
        self._identity = self._run | model.config.model_dump(mode="json")
        self.step, self.seconds = 0, 0.0
        if checkpoint and checkpoint.exists():
            self.step, self.seconds = restore_checkpoint(checkpoint, model, self._optimiser, self._identity)
        self.validation = self.validate() if checkpoint else {}

    def steps(self) -> Iterator[int]:
        """Train, yielding after each step. With a checkpoint, it is validated and saved as it goes."""
        while self.step < self.recipe.steps:
            start = time.perf_counter()
            self._take_step()
            self.step += 1
            self.seconds += time.perf_counter() - start
            due = (self.recipe.steps - self.step) % max(self.recipe.steps // VALIDATIONS, 50) == 0
            if due and self._checkpoint:
                self.validation = self.validate()
                self.save()
            yield self.step

    def calibrate(self) -> None:
        """After the last step, on fresh maps."""
        rng = rng_for(Purpose.TRAINING, self._seed, self.recipe.steps)
        count = math.ceil(CALIBRATION_SHARE * self.recipe.steps)
        self.model.eval().calibrate((self._source.batch(self.recipe.batch, rng) for _ in range(count)), rng)

    def save(self) -> None:
        assert self._checkpoint
        save_checkpoint(self._checkpoint, self.model, self._optimiser, self._identity, self.step, self.seconds)

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Mean scores on held-out maps, over the same random links each time."""
        rng = rng_for(Purpose.VALIDATION, self._seed)
        self.model.eval()
        batches = self._source.validation(self.recipe.batch, rng)
        scores = [self.model.training_step(states, surface, rng).scores for states, surface in batches]
        self.model.train()
        return {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}

    def record(self) -> dict[str, Any]:
        """What a manifest says of this run."""
        parameters = sum(parameter.numel() for parameter in self.model.parameters())
        return self._run | {"parameters": parameters, "seconds": round(self.seconds), "validation": self.validation}

    def _take_step(self) -> None:
        done = self.step / self.recipe.steps
        schedule = min(0.01 + done / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * done)) / 2
        for group in self._optimiser.param_groups:
            group["lr"] = self.recipe.learning_rate * group["scale"] * schedule
        rng = rng_for(Purpose.TRAINING, self._seed, self.step)
        loss = self.model.training_step(*self._source.batch(self.recipe.batch, rng), rng).loss
        self._optimiser.zero_grad()
        loss.backward()
        if not torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0).isfinite():
            raise InputError(f"training diverged at step {self.step}: try a lower --learning-rate")
        self._optimiser.step()
