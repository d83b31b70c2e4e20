"""Where training and validation maps come from. The two never share a map."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from shared.arrays import States
from shared.errors import InputError
from shared.scenarios import generate
from shared.surface import Surface

VALIDATION_BATCHES = 16
VALIDATION_SHARE = 0.1  # of a file's maps


class MapSource(ABC):
    label: str  # equal labels mean equal maps
    surface: Surface | None  # none: it changes from batch to batch

    @abstractmethod
    def batch(self, count: int, rng: np.random.Generator) -> tuple[States, Surface]:
        """Training maps [count, H, W]."""

    def validation(self, count: int, rng: np.random.Generator) -> Iterator[tuple[States, Surface]]:
        return (self.batch(count, rng) for _ in range(VALIDATION_BATCHES))


class ScenarioSource(MapSource):
    """Fresh maps at every step."""

    surface: Surface

    def __init__(self, scenario: str, surface: Surface) -> None:
        self.label, self.surface, self._scenario = f"{scenario} {surface}", surface, scenario

    def batch(self, count: int, rng: np.random.Generator) -> tuple[States, Surface]:
        return generate(self._scenario, count, self.surface, rng), self.surface


class FileSource(MapSource):
    """The user's maps. A tenth of the distinct ones are kept for validation."""

    surface: Surface

    def __init__(self, states: States, surface: Surface) -> None:
        distinct = np.unique(states, axis=0)
        if len(distinct) < 2:
            raise InputError("training needs at least two different maps, since some are kept for validation")
        self.label = f"{len(states)} maps {surface} sha256:{hashlib.sha256(distinct).hexdigest()[:16]}"
        self.surface = surface
        np.random.default_rng(0).shuffle(distinct)
        self._held_out, self._training = np.split(distinct, [max(int(VALIDATION_SHARE * len(distinct)), 1)])

    def batch(self, count: int, rng: np.random.Generator) -> tuple[States, Surface]:
        return rng.choice(self._training, count), self.surface

    def validation(self, count: int, rng: np.random.Generator) -> Iterator[tuple[States, Surface]]:
        return ((rng.choice(self._held_out, count), self.surface) for _ in range(VALIDATION_BATCHES))
