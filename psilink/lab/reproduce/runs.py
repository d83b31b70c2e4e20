"""One network of one paper: trained with one seed, then scored in that paper's own way."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from psi_codecs.model import ModelRequest, PaperModel, Recipe
from psi_codecs.prompt.model import PromptModel
from psi_codecs.registry import model_class
from psilink.lab.reproduce.uncoded import uncoded_bits, uncoded_phases
from psilink.lab.results import Estimate, Point
from psilink.lab.sources import ScenarioSource
from psilink.lab.training import Trainer
from shared.arrays import States
from shared.link.frames import StreamSettings
from shared.maps.scenarios import generate

SCENARIO = "uniform"  # the GAPSCN paper's workload; the prompt paper names none
TEST_SEED = 2**32  # no training run draws from it
TRAINED_ON = "trained_on_nmse_db"  # after half as many steps again, from half the learning rate, on the full link
FRESH_MAPS = 2**33  # added to the seed for those steps

Score = Callable[[States, Sequence[StreamSettings], np.random.Generator], Mapping[str, float]]


class Curriculum(NamedTuple):
    """Training starts on a link with a share of its fading and noise, which then grows geometrically to all of it.

    On the full link from the start, a network learns to send k of the phases as they are, and stays in that local
    optimum. On a clean link it learns to fold several phases into a symbol, and keeps what still pays in the noise.
    """

    first_share: float = 0.04
    rises_from: float = 0.15  # both as shares of the steps
    full_from: float = 0.55

    def impairment(self, done: float) -> float:
        return float(self.first_share ** np.interp(done, [self.rises_from, self.full_from], [1, 0]))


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
    curriculum: Curriculum | None = None
    checks_convergence: bool = field(default=False, repr=False)  # then it also has the score TRAINED_ON

    @property
    def identity(self) -> str:
        return repr(self) + ", trained on" * self.checks_convergence

    @property
    def paper(self) -> str:
        return "prompt" if self.codec == "prompt" else "gapscn"

    def build(self) -> PaperModel:
        kind = model_class(self.codec)
        torch.manual_seed(self.seed)
        codec = kind(kind.configure(self.request).model_copy(update=self.changes))
        assert isinstance(codec, PaperModel)
        return codec

    def __call__(self) -> list[Point]:
        codec, (steps, batch, learning_rate) = self.build(), self.recipe
        self._train(codec, self.recipe, self.seed, self.curriculum)
        points = self._scored(codec)
        if self.checks_convergence:
            self._train(codec, Recipe(steps // 2, batch, learning_rate / 2), self.seed + FRESH_MAPS, None)
            for point, later in zip(points, self._scored(codec), strict=True):
                point.scores[TRAINED_ON] = later.scores["nmse_db"]
        return points

    def uncoded(self, series: str) -> list[Point]:
        """What sending the maps uncoded scores in this run's tests."""
        boosted = self.changes.get("alpha_raises_power", False)
        score = partial(uncoded_phases, boosted=boosted) if self.paper == "prompt" else uncoded_bits
        return replace(self, series=series)._points(score, "")

    def _train(self, codec: PaperModel, recipe: Recipe, seed: int, curriculum: Curriculum | None) -> None:
        trainer = Trainer(codec.train(), ScenarioSource(SCENARIO, self.request.one_surface(self.codec)), recipe, seed)
        for step in itertools.chain([0], trainer.steps()):
            if curriculum and isinstance(codec, PromptModel):
                codec.impairment = curriculum.impairment(step / recipe.steps)

    @torch.no_grad()
    def _scored(self, codec: PaperModel) -> list[Point]:
        parameters = sum(parameter.numel() for parameter in codec.eval().parameters())
        setting = f"{parameters} parameters, {self.recipe.steps} steps of {self.recipe.batch} maps"
        return self._points(lambda *test: codec.score(*test).scores, setting)

    def _points(self, score: Score, setting: str) -> list[Point]:
        """Every network meets the same maps and the same draws."""
        surface = self.request.one_surface(self.codec)
        states = generate(SCENARIO, self.test_maps, surface, np.random.default_rng(TEST_SEED))
        points = []
        for prompt in self.tests:
            scores = score(states, [prompt] * len(states), np.random.default_rng([TEST_SEED, 1]))
            points.append(
                Point.on_link(
                    prompt.link,
                    surface,
                    series=self.series,
                    maps=SCENARIO,
                    symbols=prompt.symbols,
                    believed_snr_db=prompt.link.snr_db,
                    seed=self.seed,
                    setting=setting,
                    scores={name: Estimate(value=round(value, 4)) for name, value in scores.items()},
                )
            )
        return points
