"""The schemes with no code at all."""

import math

import numpy as np

from psi_codecs.base import ArrayCodec, TrySetting
from shared.arrays import Floats, States
from shared.link.frames import StreamSettings
from shared.link.receiver import combine_repeats


class Constant(ArrayCodec):
    """Sends nothing, and sets every element to the middle state."""

    label = "constant guess"

    def encode(self, states: States, settings: StreamSettings) -> Floats:
        return np.zeros((len(states), settings.symbols))

    def decode(self, received: Floats, reliability: Floats, settings: StreamSettings) -> States:
        return np.full((len(received), *settings.surface.shape), settings.surface.levels // 2, np.uint8)


class Analog(ArrayCodec):
    """As many elements as fit, each as its phase on one symbol or as its phasor on two; then repeats."""

    label = "uncoded analog"

    def tune(self, states: States, settings: StreamSettings, try_setting: TrySetting) -> str:
        return max(("phases", "phasors"), key=lambda setting: try_setting(setting, 200))

    def encode(self, states: States, settings: StreamSettings) -> Floats:
        phases_rad = settings.surface.phases_rad(states.reshape(len(states), -1))
        if settings.setting == "phasors":
            symbols = (math.sqrt(2) * np.exp(1j * (phases_rad + math.pi / 4))).view(float)
        else:
            mean_rad, spread_rad = _uniform_moments(settings)
            symbols = (phases_rad - mean_rad) / spread_rad
        frame = symbols[:, np.arange(settings.symbols) % symbols.shape[1]]
        result: Floats = frame / math.sqrt(max(np.mean(frame**2), 1))  # maps need not be uniform
        return result

    def decode(self, received: Floats, reliability: Floats, settings: StreamSettings) -> States:
        surface = settings.surface
        period = surface.elements * (2 if settings.setting == "phasors" else 1)
        means = np.array([combine_repeats(*frame, period)[0] for frame in zip(received, reliability, strict=True)])
        if settings.setting == "phasors":
            phases_rad = np.angle(means.view(np.complex64)) - math.pi / 4
        else:
            mean_rad, spread_rad = _uniform_moments(settings)
            phases_rad = np.clip(mean_rad + spread_rad * means, 0, 2 * mean_rad)
        return surface.nearest_states(phases_rad).reshape(-1, *surface.shape)


def _uniform_moments(settings: StreamSettings) -> tuple[float, float]:
    phases_rad = settings.surface.phases_rad(np.arange(settings.surface.levels))
    return float(phases_rad.mean()), float(phases_rad.std())
