"""The maps that a sweep is run on, with their channels where those are known."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from psilink.lab.evaluate.channels import Channels
from psilink.maps.containers import load_npy
from psilink.maps.files import reading_file
from shared import scenarios
from shared.arrays import States
from shared.errors import InputError
from shared.maps.interpret import Maps
from shared.surface import Surface

MIMO = "mimo"


@dataclass(frozen=True)
class MapSet:
    name: str
    states: States
    surface: Surface
    channels: Channels | None = None

    @cached_property
    def digest(self) -> str:
        arrays = [self.states, *(vars(self.channels).values() if self.channels else ())]
        return hashlib.sha256(b"".join(each.tobytes() for each in arrays)).hexdigest()


def from_scenario(scenario: str, count: int, surface: Surface, seed: int, antennas: int, users: int) -> MapSet:
    rng = np.random.default_rng([seed, 0, 2])  # apart from every draw that training makes
    if scenario == MIMO:
        channels = Channels.generate(count, surface, antennas, users, rng)
        return MapSet(f"{MIMO}, {antennas} antennas, {users} users", channels.best_maps(surface), surface, channels)
    h = scenarios.cascaded_channels(scenario, count, surface, rng)
    return MapSet(scenario, surface.nearest_states(-np.angle(h)), surface, Channels.cascaded(h))


def from_file(path: Path, maps: Maps, channels_path: Path | None) -> MapSet:
    channels = None
    if channels_path:
        with reading_file(channels_path):
            h = load_npy(channels_path)
        if h.dtype.kind != "c" or h.size != maps.states.size or h.shape[-2:] != maps.surface.shape:
            raise InputError(f"{channels_path} must hold complex channels {maps.states.shape}, not {h.dtype} {h.shape}")
        if not (np.isfinite(h).all() and h.reshape(len(maps.states), -1).any(axis=1).all()):
            raise InputError(f"{channels_path} holds a channel that is NaN, infinite or all zeros")
        h = h.reshape(maps.states.shape)
        channels = Channels.cascaded(h / np.abs(h).max())
    return MapSet(path.stem, maps.states, maps.surface, channels)
