"""The links and lengths that a paper's network is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shared.errors import InputError
from shared.link.channel import Channel, Fading, LinkModel, Receiver
from shared.link.frames import StreamSettings
from shared.link.rate import symbols_at_rate
from shared.surface import Surface

SHORT_RATES = 0.035, 0.055


@dataclass(frozen=True)
class PromptSet:
    """The prompts that a model is trained on."""

    snr_db: tuple[float, float] = (0.0, 30.0)
    channels: tuple[str, ...] = tuple(Channel)
    rates: tuple[float, ...] = ()  # none: every length, the short ones more often
    fading: str = Fading.FAST
    receiver: str = Receiver.MMSE
    short_share: float = 0.0  # with no `rates`, this share of the lengths is drawn from SHORT_RATES

    def __post_init__(self) -> None:
        if self.snr_db[0] > self.snr_db[1]:
            raise InputError("an SNR range is given from low to high")
        for snr_db in self.snr_db:
            for channel in self.channels:
                LinkModel(snr_db, channel, fading=self.fading, receiver=self.receiver)

    def sample(self, count: int, surface: Surface, rng: np.random.Generator) -> Sequence[StreamSettings]:
        """Line 5 of the prompt paper's Algorithm 2."""
        if self.rates:
            symbols = rng.choice([symbols_at_rate(rate, surface) for rate in self.rates], count)
        else:
            symbols = 1 + (surface.elements * rng.random(count) ** 2).astype(int)
            if self.short_share:
                short = 1 + (surface.elements * rng.uniform(*SHORT_RATES, count)).astype(int)
                symbols = np.where(rng.random(count) < self.short_share, short, symbols)
        snrs_db = rng.uniform(*self.snr_db, count).tolist()
        channels = rng.choice(self.channels, count).tolist()
        return [
            StreamSettings(surface, length, LinkModel(snr_db, channel, fading=self.fading, receiver=self.receiver))
            for snr_db, channel, length in zip(snrs_db, channels, symbols.tolist(), strict=True)
        ]
