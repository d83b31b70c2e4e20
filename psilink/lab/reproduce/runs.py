"""One network of one paper: trained with one seed, then scored in that paper's own way."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from psi_codecs.model import ModelRequest, PaperModel, Recipe
from psi_codecs.registry import model_class
from psilink.lab.results import Estimate, Point
from psilink.lab.sources import ScenarioSource
from psilink.lab.training import Trainer
from shared.link.frames import StreamSettings
from shared.maps.scenarios import generate

SCENARIO = "uniform"  # the GAPSCN paper's workload; the prompt paper names none
TEST_SEED = 2**32  # no training run draws from it


@dataclass(frozen=True)
class Run:
    series: str
    codec: str
    request: ModelRequest
    recipe: Recipe
    seed: int
    tests: tuple[StreamSettings, ...]
    test_maps: int
    changes: dict[str, Any] = field(default_factory=dict)  # to the config, beyond the request's variant

    @property
    def identity(self) -> str:
        return repr(self)

    @property
    def paper(self) -> str:
        return "prompt" if self.codec == "prompt" else "gapscn"

    def at_half_budget(self) -> "Run":
        return replace(self, recipe=self.recipe._replace(steps=self.recipe.steps // 2))

    def build(self) -> PaperModel:
        kind = model_class(self.codec)
        torch.manual_seed(self.seed)
        codec = kind(kind.configure(self.request).model_copy(update=self.changes))
        assert isinstance(codec, PaperModel)
        return codec

    def __call__(self) -> list[Point]:
        codec, surface = self.build(), self.request.one_surface(self.codec)
        for _ in Trainer(codec, ScenarioSource(SCENARIO, surface), self.recipe, self.seed).steps():
            pass
        codec.eval()
        states = generate(SCENARIO, self.test_maps, surface, np.random.default_rng(TEST_SEED))
        parameters = sum(parameter.numel() for parameter in codec.parameters())
        points = []
        for prompt in self.tests:
            with torch.no_grad():  # every network meets the same maps and the same draws
                scores = codec.score(states, [prompt] * len(states), np.random.default_rng([TEST_SEED, 1])).scores
            points.append(
                Point.on_link(
                    prompt.link,
                    surface,
                    series=self.series,
                    maps=SCENARIO,
                    symbols=prompt.symbols,
                    believed_snr_db=prompt.link.snr_db,
                    seed=self.seed,
                    setting=f"{parameters} parameters, {self.recipe.steps} steps of {self.recipe.batch} maps",
                    scores={name: Estimate(value=round(value, 4)) for name, value in scores.items()},
                )
            )
        return points
