"""The schemes with no code at all."""

import math

import numpy as np

from psilink.lab.schemes.base import Scheme, Setup, TrySetting
from shared.arrays import Floats, States
from shared.link.channel import combine_repeats


class Constant(Scheme):
    """Sends nothing, and sets every element to the middle state."""

    label = "constant guess"

    def encode(self, states: States, setup: Setup) -> Floats:
        return np.zeros((len(states), setup.symbols))

    def decode(self, received: Floats, reliability: Floats, setup: Setup) -> States:
        return np.full((len(received), *setup.surface.shape), setup.surface.levels // 2, np.uint8)


class Analog(Scheme):
    """As many elements as fit, each as its phase on one symbol or as its phasor on two; then repeats."""

    label = "uncoded analog"

    def tune(self, states: States, setup: Setup, try_setting: TrySetting) -> str:
        return max(("phases", "phasors"), key=lambda setting: try_setting(setting, 200))

    def encode(self, states: States, setup: Setup) -> Floats:
        phases_rad = setup.surface.phases_rad(states.reshape(len(states), -1))
        if setup.setting == "phasors":
            symbols = (math.sqrt(2) * np.exp(1j * (phases_rad + math.pi / 4))).view(float)
        else:
            mean_rad, spread_rad = _uniform_moments(setup)
            symbols = (phases_rad - mean_rad) / spread_rad
        frame = symbols[:, np.arange(setup.symbols) % symbols.shape[1]]
        result: Floats = frame / math.sqrt(max(np.mean(frame**2), 1))  # maps need not be uniform
        return result

    def decode(self, received: Floats, reliability: Floats, setup: Setup) -> States:
        surface = setup.surface
        period = surface.elements * (2 if setup.setting == "phasors" else 1)
        means = np.array([combine_repeats(*frame, period)[0] for frame in zip(received, reliability, strict=True)])
        if setup.setting == "phasors":
            phases_rad = np.angle(means.view(np.complex64)) - math.pi / 4
        else:
            mean_rad, spread_rad = _uniform_moments(setup)
            phases_rad = np.clip(mean_rad + spread_rad * means, 0, 2 * mean_rad)
        return surface.nearest_states(phases_rad).reshape(-1, *surface.shape)


def _uniform_moments(setup: Setup) -> tuple[float, float]:
    phases_rad = setup.surface.phases_rad(np.arange(setup.surface.levels))
    return float(phases_rad.mean()), float(phases_rad.std())
