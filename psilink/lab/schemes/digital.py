"""What an engineer would use: a quantiser, then a 5G code and QAM, each at its best for the point."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from psi_codecs.packets.beam_list import from_bits, to_bits
from psilink.lab.schemes.base import Scheme, Setup, TrySetting
from psilink.lab.schemes.modem import DEPTHS, Modem, information_bits
from psilink.lab.schemes.quantisers import Family, Format
from shared import scores
from shared.arrays import Floats, Integers, States
from shared.link.channel import Fading
from shared.surface import Surface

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
        # Tuning sends the same maps many times: their numbers, by map and format.
        self._tuning_rows: dict[bytes, int] = {}
        self._tuning_numbers: dict[Format, Integers] = {}

    def encode(self, states: States, setup: Setup) -> Floats:
        setting: Setting = setup.setting
        return setting.modem.transmit(to_bits(self._quantise(states, setting.format, setup), setting.format.widths))

    def decode(self, received: Floats, reliability: Floats, setup: Setup) -> States:
        setting: Setting = setup.setting
        return setting.format.states(from_bits(setting.modem.receive(received, reliability), setting.format.widths))

    def tune(self, states: States, setup: Setup, try_setting: TrySetting) -> Setting:
        """Screen settings from the finest quantiser down, until none could win on a perfect link."""
        self._tuning_rows = {one.tobytes(): row for row, one in enumerate(states)}
        self._tuning_numbers = {each: make() for each, make in self._family(states, setup.surface, _max_bits(setup))}
        clean_gains, screened = self._worthwhile(states, setup), dict[Setting, float]()
        for each, clean_gain in reversed(clean_gains.items()):
            if len(screened) >= FINALISTS and clean_gain < max(screened.values()) - 0.02:
                break
            for modem in _modems(sum(each.widths), setup):
                screened[Setting(each, modem)] = try_setting(Setting(each, modem), SCREENING_FRAMES)
        ranked = sorted(screened, key=screened.__getitem__)[-FINALISTS:]
        finalists = [each for each in ranked if screened[each] >= SCREENING_SLACK * screened[ranked[-1]]]
        if len(finalists) == 1:
            return finalists[0]
        final: dict[Setting, float] = {}
        for setting in reversed(finalists):
            if clean_gains[setting.format] >= max(final.values(), default=0):
                final[setting] = try_setting(setting, TUNING_FRAMES)
        return max(reversed(final), key=final.__getitem__)

    def _quantise(self, states: States, form: Format, setup: Setup) -> Integers:
        rows = [self._tuning_rows.get(one.tobytes(), -1) for one in states]
        if -1 not in rows:
            return self._tuning_numbers[form][rows]
        return next(make for each, make in self._family(states, setup.surface, _max_bits(setup)) if each == form)()

    def _worthwhile(self, states: States, setup: Setup) -> dict[Format, float]:
        """The formats that do better than all shorter ones, the shortest first, with their gains on a perfect link."""
        front: dict[Format, float] = {}
        for each, numbers in sorted(self._tuning_numbers.items(), key=lambda item: sum(item[0].widths)):
            if front and sum(each.widths) > _max_bits(setup):
                break
            gain = float(scores.gains(states, each.states(numbers), setup.surface).mean())
            if gain > max(front.values(), default=-1) + 0.002:
                front[each] = gain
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
