"""What an engineer would use: a quantiser, then a 5G code and QAM, each at its best for the point."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from psilink.lab.schemes.base import Scheme, Setup, TrySetting
from psilink.lab.schemes.modem import DEPTHS, Modem, information_bits
from psilink.lab.schemes.quantisers import Family, Format
from shared import scores
from shared.arrays import Floats, Integers, States
from shared.beam_list import from_bits, to_bits
from shared.link import Fading
from shared.surface import Surface

TUNING_MAPS = 100
SCREENING_FRAMES, TUNING_FRAMES = 40, 300
FINALISTS = 6
SCREENING_SLACK = 0.85  # a setting with less of the best one's gain is no finalist
OVERLOAD = 1.4  # uncoded bits can be worth sending past capacity, since an error spoils only itself


class Setting(NamedTuple):
    format: Format
    modem: Modem

    def __str__(self) -> str:
        return f"{self.format}; {self.modem}"


class Digital(Scheme):
    def __init__(self, label: str, family: Family) -> None:
        self.label, self._family = label, family
        self._numbers: dict[bytes, dict[Format, Integers]] = {}

    def encode(self, states: States, setup: Setup) -> Floats:
        setting: Setting = setup.setting
        return setting.modem.transmit(to_bits(self._options(states, setup)[setting.format], setting.format.widths))

    def decode(self, received: Floats, reliability: Floats, setup: Setup) -> States:
        setting: Setting = setup.setting
        return setting.format.states(from_bits(setting.modem.receive(received, reliability), setting.format.widths))

    def tune(self, states: States, setup: Setup, try_setting: TrySetting) -> Setting:
        """Screen settings from the finest quantiser down, until none could win on a perfect link."""
        screened: dict[Setting, float] = {}
        for clean_gain, each in reversed(self._worthwhile(states[:TUNING_MAPS], setup)):
            if len(screened) >= FINALISTS and clean_gain < max(screened.values()) - 0.02:
                break
            for modem in _modems(sum(each.widths), setup):
                screened[Setting(each, modem)] = try_setting(Setting(each, modem), SCREENING_FRAMES)
        ranked = sorted(screened, key=screened.__getitem__)[-FINALISTS:]
        finalists = [each for each in ranked if screened[each] >= SCREENING_SLACK * screened[ranked[-1]]]
        return max(finalists, key=lambda setting: try_setting(setting, TUNING_FRAMES))

    def _options(self, states: States, setup: Setup) -> dict[Format, Integers]:
        """Tuning sends the same maps many times, so their fits are kept."""
        key = states.tobytes()
        if key not in self._numbers:
            if len(self._numbers) > 3:
                self._numbers.clear()
            self._numbers[key] = dict(self._family(states, setup.surface, _max_bits(setup)))
        return self._numbers[key]

    def _worthwhile(self, states: States, setup: Setup) -> list[tuple[float, Format]]:
        """The formats that do better than all shorter ones, each with its gain, the shortest first."""
        front: list[tuple[float, Format]] = []
        for each, numbers in sorted(self._options(states, setup).items(), key=lambda item: sum(item[0].widths)):
            if front and sum(each.widths) > _max_bits(setup):
                break
            gain = float(scores.gains(states, each.states(numbers), setup.surface).mean())
            if not front or gain > front[-1][0] + 0.002:
                front.append((gain, each))
        return front

    def lengths(self, surface: Surface, asked: Sequence[int]) -> Sequence[int]:
        """Those that hold the family's shortest format at all."""
        options = self._family(np.zeros((1, *surface.shape), np.uint8), surface, 1)
        shortest = min(sum(each.widths) for each, _ in options)
        return [length for length in asked if length * DEPTHS[-1] >= shortest]


def _max_bits(setup: Setup) -> int:
    capacity = max(information_bits(setup.link, depth) for depth in DEPTHS)
    return max(int(setup.symbols * min(OVERLOAD * capacity, DEPTHS[-1])), 1)


def _modems(bits: int, setup: Setup) -> Iterator[Modem]:
    """The lowest modulation that holds the bits uncoded, and the lowest two with which each code could work."""
    yield Modem("uncoded", math.ceil(bits / setup.symbols), bits, setup.symbols)
    # Under block fading a frame may be luckier than the mean, so capacity rules nothing out.
    needed = 0 if setup.link.fading == Fading.BLOCK else bits / setup.symbols
    for code in ("polar", "ldpc"):
        modems = [Modem(code, depth, bits, setup.symbols) for depth in DEPTHS]
        able = [each for each in modems if each.is_possible and information_bits(setup.link, each.depth) > needed]
        yield from able[:2]
