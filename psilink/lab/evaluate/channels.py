"""The data link that the surface serves: equation 1 of the prompt paper, y = sqrt(P) (Hr Phi G + Hd) s + u."""

from dataclasses import dataclass

import numpy as np

from shared.arrays import Complexes, Floats, States
from shared.maps.scenarios import HALF_WAVELENGTH, gaussian, rician_gains, steering
from shared.surface import Surface

PATHS = np.ones(3)
BS_HOP_K_DB, USER_HOP_K_DB = (10.0, 10.0), (0.0, 10.0)
DIRECT_SHARE = 0.1  # the direct path's amplitude, beside that of a fully coherent surface
OPTIMISER_PASSES = 20


@dataclass(frozen=True)
class Channels:
    """For N maps, K single-antenna users and Nt base-station antennas."""

    to_surface: Complexes  # G: [N, M, Nt]
    to_users: Complexes  # Hr: [N, K, M]
    direct: Complexes  # Hd: [N, K, Nt]

    @classmethod
    def cascaded(cls, h: Complexes) -> "Channels":
        """One antenna and one user, from each element's cascaded channel [N, H, W]."""
        to_users = h.reshape(len(h), 1, -1).astype(np.complex64)
        return cls(np.ones_like(to_users.mT), to_users, np.zeros((len(h), 1, 1), np.complex64))

    @classmethod
    def generate(cls, count: int, surface: Surface, antennas: int, users: int, rng: np.random.Generator) -> "Channels":
        """Each hop has a line of sight and three scattered paths. The antennas are a half-wavelength line."""
        gains = rician_gains(count, PATHS, BS_HOP_K_DB, rng)
        departures = np.exp(1j * np.pi * rng.uniform(-1, 1, (*gains.shape, 1)) * np.arange(antennas))
        to_surface = steering(gains, surface, HALF_WAVELENGTH, rng).mT @ departures
        user_gains = rician_gains(count * users, PATHS, USER_HOP_K_DB, rng)
        to_users = steering(user_gains, surface, HALF_WAVELENGTH, rng).sum(axis=1)
        direct = DIRECT_SHARE * surface.elements * gaussian(rng, count, users, antennas)
        return cls(to_surface, to_users.reshape(count, users, -1), direct)

    def __getitem__(self, maps: slice) -> "Channels":
        return Channels(self.to_surface[maps], self.to_users[maps], self.direct[maps])

    def effective(self, reflection: Complexes) -> Complexes:
        """The diagonal of Phi [N, M] -> Hr Phi G + Hd [N, K, Nt]."""
        return (self.to_users * reflection[:, None]) @ self.to_surface + self.direct

    def user_powers(self, states: States, surface: Surface) -> Floats:
        """[N, K], for P = 1."""
        reflection = surface.reflections(states).reshape(len(states), -1)
        powers: Floats = (np.abs(self.effective(reflection)) ** 2).sum(axis=2)
        return powers

    def best_maps(self, surface: Surface) -> States:
        """Maps [N, H, W] at a local maximum of the sum over users of their channel's norm."""
        effective = self.direct
        for _ in range(OPTIMISER_PASSES):
            direction = effective / np.linalg.norm(effective, axis=2, keepdims=True)
            slope = (self.to_users * (direction.conj() @ self.to_surface.mT)).sum(axis=1)
            effective = self.effective(np.exp(-1j * np.angle(slope)))
        return surface.nearest_states(-np.angle(slope)).reshape(-1, *surface.shape)
