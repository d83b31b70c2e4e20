"""Where training and validation maps come from. The two never share a map."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from shared.arrays import States
from shared.errors import InputError
from shared.maps.batching import batches
from shared.maps.scenarios import generate
from shared.surface import Surface

VALIDATION_BATCHES = 16
VALIDATION_SHARE = 0.1  # of a file's maps

MIXED_SCENARIOS = {
    "twohop": 0.26, "multipath": 0.23, "designed": 0.14, "nearfield": 0.12,
    "rich": 0.08, "multiuser": 0.08, "los": 0.06, "uniform": 0.03,
}  # fmt: skip
MIXED_SPACINGS = (0.125, 0.25, 0.4, 0.5, 0.5, 0.5, 0.5, 0.7, 1.0)
MIXED_BITS = (1, 1, 1, 2, 2, 3, 4, 4, 4, 6, 8)
MIXED_SHAPES = (
    *[(16, 16)] * 6, *[(32, 32)] * 2,
    (1, 4), (2, 2), (2, 3), (1, 16), (4, 4), (3, 7), (6, 6), (8, 8), (8, 12), (10, 10), (12, 12), (1, 64),
    (100, 1), (2, 50), (16, 8), (4, 32), (14, 18), (10, 20), (20, 20), (24, 24), (16, 32), (32, 12),
    (1, 512), (25, 37), (8, 128), (40, 40), (48, 32), (64, 64), (1, 4000), (50, 100), (128, 128),
)  # fmt: skip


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


class MixedSource(MapSource):
    """Every scenario and element spacing, on a surface that changes from batch to batch."""

    label, surface = "mixed", None

    def batch(self, count: int, rng: np.random.Generator) -> tuple[States, Surface]:
        surface = Surface(*MIXED_SHAPES[rng.integers(len(MIXED_SHAPES))], int(rng.choice(MIXED_BITS)))
        # Fewer maps of a large surface, so that every batch takes about as long.
        count = max(round(count * min(500 / surface.elements, 1) ** 0.5), 2)
        shares = rng.multinomial(count, list(MIXED_SCENARIOS.values()))
        parts = [
            generate(scenario, share, surface, rng, rng.choice(MIXED_SPACINGS))
            for scenario, share in zip(MIXED_SCENARIOS, shares, strict=True)
            if share
        ]
        return np.concatenate(parts), surface

    def validation(self, count: int, rng: np.random.Generator) -> Iterator[tuple[States, Surface]]:
        return (self.batch(count, rng) for _ in range(2 * VALIDATION_BATCHES))


class FileSource(MapSource):
    """The user's maps. A tenth of the distinct ones are kept for validation."""

    surface: Surface

    def __init__(self, states: States, surface: Surface) -> None:
        digests = (hashlib.sha256(one.tobytes()).digest()[:16] for batch in batches(states) for one in batch)
        keys, distinct = np.unique(np.fromiter(digests, "S16"), return_index=True)  # so, in a scattered order
        if len(distinct) < 2:
            raise InputError("training needs at least two different maps, since some are kept for validation")
        self.label = f"{len(states)} maps {surface} sha256:{hashlib.sha256(keys.tobytes()).hexdigest()[:16]}"
        self.surface, self._states = surface, states
        self._held_out, self._training = np.split(distinct, [max(int(VALIDATION_SHARE * len(distinct)), 1)])

    def batch(self, count: int, rng: np.random.Generator) -> tuple[States, Surface]:
        return self._states[rng.choice(self._training, count)], self.surface

    def validation(self, count: int, rng: np.random.Generator) -> Iterator[tuple[States, Surface]]:
        return ((self._states[rng.choice(self._held_out, count)], self.surface) for _ in range(VALIDATION_BATCHES))
