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
TRAINED_ON = "trained_on_nmse_db"  # after a further round: half the recipe's steps and learning rate, on the full link
FRESH_MAPS = 2**33  # added to the seed for each round
SETTLED_DB = 0.05  # a round that gains less on the validation maps is the last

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
    max_rounds: int = 0  # of further training. With any, it also has the score TRAINED_ON

    @property
    def identity(self) -> str:
        return repr(self)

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
        """The scores before the last round, which only shows what more training would gain."""
        codec, (steps, batch, learning_rate) = self.build(), self.recipe
        for step in itertools.chain([0], self._trainer(codec, self.recipe, self.seed).steps()):
            if self.curriculum and isinstance(codec, PromptModel):
                codec.impairment = self.curriculum.impairment(step / steps)
        points, further = self._scored(codec, steps), Recipe(steps // 2, batch, learning_rate / 2)
        for number in range(1, self.max_rounds + 1):
            gain_db = _validated_gain_db(self._trainer(codec, further, self.seed + number * FRESH_MAPS))
            later = self._scored(codec, steps + number * further.steps)
            if gain_db < SETTLED_DB or number == self.max_rounds:
                for point, trained_on in zip(points, later, strict=True):
                    point.scores[TRAINED_ON] = trained_on.scores["nmse_db"]
                break
            points = later
        return points

    def uncoded(self, series: str) -> list[Point]:
        """What sending the maps uncoded scores in this run's tests."""
        boosted = self.changes.get("alpha_raises_power", False)
        score = partial(uncoded_phases, boosted=boosted) if self.paper == "prompt" else uncoded_bits
        return replace(self, series=series)._points(score, "")

    def _trainer(self, codec: PaperModel, recipe: Recipe, seed: int) -> Trainer:
        return Trainer(codec.train(), ScenarioSource(SCENARIO, self.request.one_surface(self.codec)), recipe, seed)

    @torch.no_grad()
    def _scored(self, codec: PaperModel, steps: int) -> list[Point]:
        parameters = sum(parameter.numel() for parameter in codec.eval().parameters())
        setting = f"{parameters} parameters, {steps} steps of {self.recipe.batch} maps"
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


def _validated_gain_db(trainer: Trainer) -> float:
    """Takes all its steps. Returns how much lower the NMSE on the validation maps has become."""
    before_db = trainer.validate()["nmse_db"]
    for _ in trainer.steps():
        pass
    return before_db - trainer.validate()["nmse_db"]
