"""The model of the noisy channel: the one behind training, simulation and the nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from shared.arrays import Floats
from shared.choices import choose
from shared.errors import InputError
from shared.link.receiver import mmse_equaliser
from shared.randomness import Purpose, rng_for

MIN_SNR_DB = -20.0
MAX_SNR_DB = 60.0
MAX_RICIAN_K_DB = 60.0

Array = TypeVar("Array", bound=Any)  # a NumPy array or a torch tensor


class Channel(StrEnum):
    AWGN = "awgn"
    RAYLEIGH = "rayleigh"
    RICIAN = "rician"


class Fading(StrEnum):
    FAST = "fast"  # drawn for each I/Q sample
    BLOCK = "block"  # drawn once per frame


class Receiver(StrEnum):
    MMSE = "mmse"  # knows the fading and the noise power
    BLIND = "blind"  # equation 22 of the prompt paper: amplitude fading, no equaliser


@dataclass(frozen=True)
class LinkModel:
    """The link's statistics. SNR is signal power (1) over noise power per real symbol, before fading."""

    snr_db: float = 15.0
    channel: str = Channel.RAYLEIGH
    rician_k_db: float = 6.0
    fading: str = Fading.FAST
    receiver: str = Receiver.MMSE

    def __post_init__(self) -> None:
        if not MIN_SNR_DB <= self.snr_db <= MAX_SNR_DB:
            raise InputError(f"SNR must be from {MIN_SNR_DB:g} to {MAX_SNR_DB:g} dB, not {self.snr_db:g}")
        if not abs(self.rician_k_db) <= MAX_RICIAN_K_DB:
            raise InputError(f"Rician K must be within +-{MAX_RICIAN_K_DB:g} dB, not {self.rician_k_db:g}")
        choose(Channel, self.channel)
        choose(Fading, self.fading)
        choose(Receiver, self.receiver)

    @property
    def noise_power(self) -> float:
        return float(10 ** (-self.snr_db / 10))

    @property
    def los_power_fraction(self) -> float:
        """The share of the channel's power that does not fade."""
        if self.channel == Channel.RICIAN:
            return float(1 / (1 + 10 ** (-self.rician_k_db / 10)))
        return float(self.channel == Channel.AWGN)


@lru_cache(maxsize=64)
def capacity_bits(link: LinkModel) -> float:
    """The ergodic capacity of one real symbol, E log2(1 + |h|^2 / N0) / 2, by the midpoint rule over h."""
    quantiles, los = (np.arange(1024) + 0.5) / 1024, link.los_power_fraction
    scatter = np.sqrt((los - 1) * np.log(quantiles))[:, None] * np.exp(1j * np.pi * (np.arange(16) + 0.5) / 16)
    return float(np.log2(1 + np.abs(los**0.5 + scatter) ** 2 / link.noise_power).mean() / 2)


@lru_cache(maxsize=64)
def mean_reliability(link: LinkModel) -> float:
    return float(random_draw([link], 2, np.random.default_rng(0), 4096).reliability.mean())


class Draw(NamedTuple, Generic[Array]):
    """One outcome of fading and noise for N frames, as the decoder sees it. All are [N, k]."""

    gain: Array
    noise: Array
    reliability: Array

    def receive(self, sent: Array) -> Array:
        """Symbols sent [N, k] -> symbols handed to the decoder [N, k]."""
        received: Array = self.gain * sent + self.noise
        return received

    def eased(self, share: float) -> "Draw[Array]":
        """With only a share of the noise, and of the gain's departure from 1."""
        return Draw(self.gain * share + (1 - share), self.noise * share, self.reliability)


def random_draw(links: Sequence[LinkModel], symbols: int, rng: "np.random.Generator", frames: int = 0) -> Draw[Floats]:
    """A draw with one frame of `symbols` symbols for each of `links`, or with so many `frames` of one link."""
    return _draw(links, rng.standard_normal(_normals_shape(frames or len(links), symbols)), symbols)


def keyed_draw(
    link: LinkModel, symbols: int, keys: Iterable[Sequence[int]], purpose: Purpose = Purpose.CHANNEL
) -> Draw[Floats]:
    """A draw with one frame per key, such as (seed, map index, attempt). Each frame depends on its key alone."""
    shape = _normals_shape(1, symbols)
    return _draw([link], np.concatenate([rng_for(purpose, *key).standard_normal(shape) for key in keys]), symbols)


def _normals_shape(frames: int, symbols: int) -> tuple[int, int, int]:
    """Each I/Q sample takes two normal variates for its fading and two for its noise."""
    return frames, (symbols + 1) // 2, 4


def _draw(links: Sequence[LinkModel], normals: Floats, symbols: int) -> Draw[Floats]:
    noise_power, steady, spread, block, blind = (_one_link if len(links) == 1 else _many_links)(tuple(links))
    scatter = spread * np.where(block, normals[:, :1, :2], normals[..., :2])
    # The noise is circular, so undoing the fading's phase changes nothing: only |h| matters.
    fading = np.hypot(steady + scatter[..., :1], scatter[..., 1:])
    equaliser, reliability = mmse_equaliser(np.where(blind, 1, fading), noise_power)
    equaliser = np.where(blind, 1, equaliser)
    parts = np.empty((3, *normals.shape[:2], 2), np.float32)  # both symbols of an I/Q sample share its fading
    parts[0], parts[1], parts[2] = (
        equaliser * fading,
        equaliser * (np.sqrt(noise_power) * normals[..., 2:]),
        reliability,
    )
    return Draw(*np.ascontiguousarray(parts.reshape(3, len(normals), -1)[..., :symbols]))


def _many_links(links: Sequence[LinkModel]) -> tuple[Floats, ...]:
    """Each [N, 1, 1]: the noise power, the fading's mean, the spread of its parts, and whether block and blind."""
    noise_power, los, block, blind = np.array(
        [(x.noise_power, x.los_power_fraction, x.fading == Fading.BLOCK, x.receiver == Receiver.BLIND) for x in links]
    ).T[..., None, None]
    return noise_power, np.sqrt(los), np.sqrt((1 - los) / 2), block > 0, blind > 0


_one_link = lru_cache(maxsize=16)(_many_links)
