"""The maps that a sweep is run on, with their channels where those are known."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from psilink.files.containers import load_npy
from psilink.files.reader import reading_file
from psilink.lab.evaluate.channels import Channels
from shared.arrays import Complexes, Requested
from shared.errors import InputError
from shared.maps import scenarios
from shared.maps.batching import batch_counts, batch_size, batches
from shared.maps.interpret import Maps, Reading
from shared.randomness import Purpose, rng_for
from shared.surface import Surface, are_states

MIMO = "mimo"
BATCHES_DRAWN_AT_ONCE = 4  # a seed's maps depend on this


class Batch(NamedTuple):
    requested: Requested  # [n, H, W]
    channels: Channels | None


class MapSet(ABC):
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
    def batches(self) -> Iterator[Batch]: ...

    def sample(self, count: int) -> Requested:
        """Up to `count` maps, evenly spread."""
        wanted, start, found = np.linspace(0, self.count - 1, min(count, self.count), dtype=int), 0, []
        for states, _ in self.batches():
            found.append(states[wanted[(start <= wanted) & (wanted < start + len(states))] - start])
            start += len(states)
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

    def __post_init__(self) -> None:
        if self.scenario != MIMO:
            scenarios.find_scenario(self.scenario)

    @property
    def name(self) -> str:
        return f"{MIMO}, {self.antennas} antennas, {self.users} users" if self.scenario == MIMO else self.scenario

    @property
    def identity(self) -> str:
        return f"{self!r} {self.surface}"

    def batches(self) -> Iterator[Batch]:
        rng = rng_for(Purpose.EVALUATED_MAPS, self.seed)
        size = batch_size(self.surface.elements)
        for count in batch_counts(self.count, BATCHES_DRAWN_AT_ONCE * size):
            if self.scenario == MIMO:
                channels = Channels.generate(count, self.surface, self.antennas, self.users, rng)
                states = channels.best_maps(self.surface)
            else:
                h = scenarios.cascaded_channels(self.scenario, count, self.surface, rng)
                states, channels = self.surface.nearest_states(-np.angle(h)), Channels.cascaded(h)
            yield from (Batch(states[at : at + size], channels[at : at + size]) for at in range(0, count, size))


class StoredMaps(MapSet):
    """The user's maps [N, H, W], and perhaps each element's cascaded channel [N, H, W]."""

    def __init__(self, name: str, states: Requested, surface: Surface, cascaded: Complexes | None = None) -> None:
        self._name, self._states, self._cascaded = name, states, cascaded
        self._peak = 1 if cascaded is None else max(np.abs(h).max() for h in batches(cascaded))
        self.surface, self.count, self.has_states = surface, len(states), are_states(states)

    @classmethod
    def read(cls, path: Path, maps: Maps, channels_path: Path | None) -> "StoredMaps":
        cascaded = _read_channels(channels_path, maps.requested) if channels_path else None
        return cls(path.stem, maps.requested, maps.surface, cascaded)

    @property
    def name(self) -> str:
        return self._name

    @cached_property
    def identity(self) -> str:
        digest = hashlib.sha256()
        for states, channels in self.batches():
            digest.update(states.tobytes() + (channels.to_users.tobytes() if channels else b""))
        return f"{self.name} {self.surface} {digest.hexdigest()}"

    def batches(self) -> Iterator[Batch]:
        if self._cascaded is None:
            return (Batch(states, None) for states in batches(self._states))
        pairs = zip(batches(self._states), batches(self._cascaded), strict=True)
        return (Batch(states, Channels.cascaded(h / self._peak)) for states, h in pairs)


def _read_channels(path: Path, states: Requested) -> Complexes:
    with reading_file(path):
        h = load_npy(path, Reading()).values
    if h.dtype.kind != "c" or h.size != states.size or h.shape[-2:] != states.shape[1:]:
        raise InputError(f"{path} must hold complex channels {states.shape}, not {h.dtype} {h.shape}")
    h = h.reshape(states.shape)
    if not all(np.isfinite(batch).all() and batch.any(axis=(1, 2)).all() for batch in batches(h)):
        raise InputError(f"{path} holds a channel that is NaN, infinite or all zeros")
    return h
