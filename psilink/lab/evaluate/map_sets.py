"""The maps that a sweep is run on, with their channels where those are known."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from psilink.files.channels import read_channel_arrays
from psilink.lab.evaluate.channels import Channels
from shared.arrays import Complexes, Integers, Requested
from shared.errors import InputError
from shared.maps import scenarios
from shared.maps.batching import batch_counts, batch_size, batches
from shared.nulls import checked_protected
from shared.randomness import Purpose, rng_for
from shared.surface import Surface, are_states

MIMO = "mimo"
BATCHES_DRAWN_AT_ONCE = 4  # a seed's maps depend on this
TUNING_MAPS = 100


class ScoredBatch(NamedTuple):
    """Maps, with the channels that they are scored on."""

    requested: Requested  # [n, H, W]
    channels: Channels | None
    protected: Complexes | None = None  # [n, V, H, W]


class MapSet(ABC):
    """A scheme that tunes itself is never tuned on a map that it is then scored on."""

    surface: Surface
    count: int
    has_states = True  # else ideal phases, for a board

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def identity(self) -> str:
        """Equal for sets of the same maps and channels."""

    @abstractmethod
    def batches(self) -> Iterator[ScoredBatch]: ...

    @abstractmethod
    def tuning_maps(self) -> list[Requested]:
        """For each fold of the set, some maps like its own [n, H, W] that are not among them."""

    def folds(self, requested: Requested) -> Integers:
        """[n]: the fold of each of these maps."""
        return np.zeros(len(requested), int)

    def sample(self, count: int) -> Requested:
        """Up to `count` maps, evenly spread."""
        wanted, start, found = np.linspace(0, self.count - 1, min(count, self.count), dtype=int), 0, []
        for batch in self.batches():
            stop = start + len(batch.requested)
            found.append(batch.requested[wanted[(start <= wanted) & (wanted < stop)] - start])
            start = stop
        return np.concatenate(found)


@dataclass(frozen=True)
class GeneratedMaps(MapSet):
    """Drawn again by each trial, so that they are never all in memory."""

    scenario: str
    count: int
    surface: Surface
    seed: int = 0
    antennas: int = 4
    users: int = 2
    purpose: Purpose = Purpose.EVALUATED_MAPS

    def __post_init__(self) -> None:
        if self.scenario != MIMO:
            scenarios.find_scenario(self.scenario)

    @property
    def name(self) -> str:
        return f"{MIMO}, {self.antennas} antennas, {self.users} users" if self.scenario == MIMO else self.scenario

    @property
    def identity(self) -> str:
        return f"{self!r} {self.surface}"

    def batches(self) -> Iterator[ScoredBatch]:
        rng, is_mimo = rng_for(self.purpose, self.seed), self.scenario == MIMO
        size = batch_size(self.surface.elements * max(is_mimo * self.antennas * self.users // 8, 1))
        for count in batch_counts(self.count, BATCHES_DRAWN_AT_ONCE * size):
            if is_mimo:
                channels = Channels.generate(count, self.surface, self.antennas, self.users, rng)
                states = channels.best_maps(self.surface)
            else:
                h = scenarios.cascaded_channels(self.scenario, count, self.surface, rng)
                states, channels = self.surface.nearest_states(-np.angle(h)), Channels.of(h)
            yield from (ScoredBatch(states[at : at + size], channels[at : at + size]) for at in range(0, count, size))

    def tuning_maps(self) -> list[Requested]:
        return [replace(self, count=TUNING_MAPS, purpose=Purpose.TUNING_MAPS).sample(TUNING_MAPS)]


class StoredMaps(MapSet):
    """The user's maps [N, H, W]. They fall into two folds, and each is scored with what was tuned on the other."""

    def __init__(
        self,
        name: str,
        requested: Requested,
        surface: Surface,
        channels: Channels | None = None,
        protected: Complexes | None = None,
    ) -> None:
        if channels and (len(channels), *channels.cascaded.shape[-2:]) != requested.shape:
            raise InputError(f"the maps have the shape {requested.shape}, which does not fit {channels}")
        self._name, self._requested, self._channels = name, requested, channels
        self._protected = None if protected is None else checked_protected(protected, requested.shape)
        self.surface, self.count, self.has_states = surface, len(requested), are_states(requested)

    @property
    def name(self) -> str:
        return self._name

    @cached_property
    def identity(self) -> str:
        digest = hashlib.sha256()
        for requested, channels, protected in self.batches():
            for array in (requested, protected, *((channels.cascaded, channels.direct) if channels else ())):
                digest.update(b"" if array is None else array.tobytes())
        return f"{self.name} {self.surface} {digest.hexdigest()}"

    def batches(self) -> Iterator[ScoredBatch]:
        size = batch_size(self.surface.elements)
        for at in (slice(start, start + size) for start in range(0, self.count, size)):
            protected = None if self._protected is None else self._protected[at]
            yield ScoredBatch(self._requested[at], self._channels and self._channels[at], protected)

    def folds(self, requested: Requested) -> Integers:
        """Equal maps share a fold."""
        return np.array([int(_digest(each) >= self._middle_digest) for each in requested])

    def tuning_maps(self) -> list[Requested]:
        folds = np.concatenate([self.folds(batch) for batch in batches(self._requested)])
        others = [np.flatnonzero(folds != fold) for fold in (0, 1)]
        if not all(map(len, others)):  # all maps are the same
            stand_ins = GeneratedMaps("designed", TUNING_MAPS, self.surface).tuning_maps()[0]
            return [stand_ins[(stand_ins != self.surface.states_of(self._requested[0])).any(axis=(1, 2))]] * 2
        return [self._requested[x[np.linspace(0, len(x) - 1, min(TUNING_MAPS, len(x)), dtype=int)]] for x in others]

    @cached_property
    def _middle_digest(self) -> bytes:
        digests = sorted({_digest(each) for each in self._requested})
        return digests[len(digests) // 2]


def read_channels(path: Path) -> Channels:
    """The channels of one map may leave out its axis."""
    arrays = read_channel_arrays(path)
    try:
        if "cascaded" not in arrays:
            return Channels.of_hops(**arrays)
        return Channels.of(**{name: x[None] for name, x in arrays.items()} if arrays["cascaded"].ndim == 2 else arrays)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _digest(requested: Requested) -> bytes:
    return hashlib.blake2b(requested.tobytes(), digest_size=8).digest()
