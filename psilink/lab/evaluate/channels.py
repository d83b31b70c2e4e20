"""The data link that the surface serves: equation 1 of the prompt paper, y = sqrt(P) (Hr Phi G + Hd) s + u."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shared.arrays import Complexes, Floats, States
from shared.errors import InputError
from shared.maps.batching import batches
from shared.maps.scenarios import HALF_WAVELENGTH, gaussian, rician_gains, steering
from shared.surface import Surface

PATHS = np.ones(3)
BS_HOP_K_DB, USER_HOP_K_DB = (10.0, 10.0), (0.0, 10.0)
DIRECT_SHARE = 0.1  # the direct path's amplitude, beside that of a fully coherent surface
OPTIMISER_PASSES = 20


@dataclass(frozen=True, repr=False)
class Channels:
    """For N maps, K single-antenna users, A base-station antennas and F subcarriers. `of` or `of_hops` makes them."""

    cascaded: Complexes  # [N, K, A, F, H, W]: by way of each element, were it to reflect with a coefficient of 1
    direct: Complexes  # [N, K, A, F]

    @classmethod
    def of(cls, cascaded: ArrayLike, direct: ArrayLike | None = None) -> "Channels":
        """`cascaded` is [N, H, W], [N, K, H, W], [N, K, A, H, W] or [N, K, A, F, H, W]; `direct` has no H, W."""
        paths = _complex(cascaded, "the cascaded channels", range(3, 7))
        if not all(batch.reshape(len(batch), -1).any(axis=1).all() for batch in batches(paths)):
            raise InputError("a map's cascaded channels are all zeros")
        plain = np.zeros(paths.shape[:-2], np.complex64) if direct is None else _complex(direct, "direct", range(1, 5))
        if plain.shape != paths.shape[:-2]:
            raise InputError(f"the direct channels must have the shape {paths.shape[:-2]}, not {plain.shape}")
        shape = (*plain.shape, 1, 1, 1)[:4]
        return cls(paths.reshape(*shape, *paths.shape[-2:]), plain.reshape(shape))

    @classmethod
    def of_hops(cls, to_surface: ArrayLike, to_users: ArrayLike, direct: ArrayLike | None = None) -> "Channels":
        """G [N, A, H, W] and Hr [N, K, H, W], both with an axis F before H if they have one. G may have N = 1."""
        first, second = _complex(to_surface, "to_surface", range(4, 6)), _complex(to_users, "to_users", range(4, 6))
        if first.shape[2:] != second.shape[2:] or len(first) not in (1, len(second)):
            raise InputError(
                f"to_surface {first.shape} and to_users {second.shape} may differ only in their second axis"
            )
        return cls.of(second[:, :, None] * first[:, None], direct)

    @classmethod
    def generate(cls, count: int, surface: Surface, antennas: int, users: int, rng: np.random.Generator) -> "Channels":
        """Each hop has a line of sight and three scattered paths. The antennas are a half-wavelength line."""
        gains = rician_gains(count, PATHS, BS_HOP_K_DB, rng)
        departures = np.exp(1j * np.pi * rng.uniform(-1, 1, (*gains.shape, 1)) * np.arange(antennas))
        to_surface = departures.mT @ steering(gains, surface, HALF_WAVELENGTH, rng)
        user_gains = rician_gains(count * users, PATHS, USER_HOP_K_DB, rng)
        to_users = steering(user_gains, surface, HALF_WAVELENGTH, rng).sum(axis=1)
        direct = DIRECT_SHARE * surface.elements * gaussian(rng, count, users, antennas)
        first, second = (x.reshape(count, -1, *surface.shape).astype(np.complex64) for x in (to_surface, to_users))
        return cls.of_hops(first, second, direct)

    def __len__(self) -> int:
        return len(self.cascaded)

    def __getitem__(self, maps: slice) -> "Channels":
        return Channels(self.cascaded[maps], self.direct[maps])

    def __repr__(self) -> str:
        return "Channels({} maps, {} users, {} antennas, {} subcarriers, {}x{})".format(*self.cascaded.shape)

    def effective(self, reflections: Complexes) -> Complexes:
        """The elements' reflection coefficients [N, H, W] -> Hr Phi G + Hd [N, K, A, F], in double precision."""
        paths = self.cascaded.reshape(len(self), -1, reflections[0].size)
        reflected: Complexes = paths @ reflections.reshape(len(self), -1, 1).astype(complex)
        return reflected.reshape(self.direct.shape) + self.direct

    def best_phases_rad(self) -> Floats:
        """Ideal phases [N, H, W] at a local maximum of the sum over the users of their channel's norm."""
        paths = self.cascaded.reshape(len(self), -1, self.cascaded[0, 0, 0, 0].size).astype(complex)
        # With no direct path to start from, the element that is heard best gives the first directions.
        loudest = np.take_along_axis(paths, np.abs(paths).sum(axis=1).argmax(axis=1)[:, None, None], axis=2)
        has_direct = self.direct.any(axis=(1, 2, 3), keepdims=True)
        effective = np.where(has_direct, self.direct, loudest.reshape(self.direct.shape) if paths.shape[1] > 1 else 1)
        for _ in range(OPTIMISER_PASSES):
            norms = np.sqrt(np.square(np.abs(effective)).sum(axis=(2, 3), keepdims=True))
            directions = (effective / np.where(norms > 0, norms, 1)).conj().reshape(len(self), 1, -1)
            phases_rad: Floats = -np.angle(directions @ paths).reshape(len(self), *self.cascaded.shape[-2:])
            effective = self.effective(np.exp(1j * phases_rad))
        return phases_rad

    def best_maps(self, surface: Surface) -> States:
        return surface.nearest_states(self.best_phases_rad())


def user_powers(effective: Complexes) -> Floats:
    """[..., K, A, F] -> [..., K]: what each user would receive if it were served alone, for P = 1."""
    powers: Floats = np.square(np.abs(effective)).sum(axis=-2).mean(axis=-1)
    return powers


def user_rates(effective: Complexes, snr: float) -> Floats:
    """[..., K, A, F] -> [..., K] in bit/s/Hz, as a mean over the subcarriers, for P / noise = `snr`.

    All users are served at once, with equal shares of the power, by regularised zero-forcing. Each hears the others'
    streams as noise.
    """
    channel = np.sqrt(snr) * np.moveaxis(effective, -1, -3)
    users = channel.shape[-2]
    precoders = np.linalg.solve(channel @ channel.conj().mT + users * np.eye(users), channel).conj().mT
    norms = np.linalg.norm(precoders, axis=-2, keepdims=True)
    heard = np.square(np.abs(channel @ (precoders / np.where(norms > 0, norms, 1)))) / users  # [user, stream]
    own = heard.diagonal(axis1=-2, axis2=-1)
    rates: Floats = np.log2(1 + own / (1 + heard.sum(axis=-1) - own)).mean(axis=-2)
    return rates


def _complex(values: ArrayLike, name: str, axes: range) -> Complexes:
    array = np.asarray(values)
    if array.dtype.kind != "c" or array.ndim not in axes or not array.size:
        raise InputError(f"{name} must be complex, with {axes[0]} to {axes[-1]} axes, not {array.dtype} {array.shape}")
    if not all(np.isfinite(batch).all() for batch in batches(array)):
        raise InputError(f"{name} hold a value that is NaN or infinite")
    return array
