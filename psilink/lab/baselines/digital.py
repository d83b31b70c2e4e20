"""What an engineer would use: a quantiser, then a 5G code and QAM, each at its best for the point."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from psi_codecs.base import ArrayCodec, TrySetting
from psi_codecs.packets.bits import from_bits, to_bits
from psilink.lab.baselines.modem import DEPTHS, Modem, information_bits
from psilink.lab.baselines.quantisers import Family, Format, Options, with_free_common_phase
from shared.arrays import Floats, Integers, States
from shared.link.channel import Fading
from shared.link.frames import StreamSettings
from shared.scores import CommonPhase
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


class Digital(ArrayCodec):
    def __init__(self, label: str, family: Family) -> None:
        self.label, self._family = label, family
        # Tuning sends the same maps many times: their numbers, by map and format.
        self._tuning_rows: dict[bytes, int] = {}
        self._tuning_numbers: dict[Format, Integers] = {}

    def encode(self, states: States, settings: StreamSettings) -> Floats:
        setting: Setting = settings.setting
        return setting.modem.transmit(to_bits(self._quantise(states, setting.format, settings), setting.format.widths))

    def decode(self, received: Floats, reliability: Floats, settings: StreamSettings) -> States:
        setting: Setting = settings.setting
        return setting.format.states(from_bits(setting.modem.receive(received, reliability), setting.format.widths))

    def tune(self, states: States, settings: StreamSettings, try_setting: TrySetting) -> Setting:
        """Screen settings from the finest quantiser down, until none could win on a perfect link."""
        self._tuning_rows = {one.tobytes(): row for row, one in enumerate(states)}
        self._tuning_numbers = {each: make() for each, make in self._options(states, settings)}
        clean_gains, screened = self._worthwhile(states, settings), dict[Setting, float]()
        for each, clean_gain in reversed(clean_gains.items()):
            if len(screened) >= FINALISTS and clean_gain < max(screened.values()) - 0.02:
                break
            for modem in _modems(sum(each.widths), settings):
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

    def _options(self, states: States, settings: StreamSettings) -> Options:
        family = with_free_common_phase(self._family) if settings.common_phase == CommonPhase.FREE else self._family
        return family(states, settings.surface, _max_bits(settings))

    def _quantise(self, states: States, form: Format, settings: StreamSettings) -> Integers:
        rows = [self._tuning_rows.get(one.tobytes(), -1) for one in states]
        if -1 not in rows:
            return self._tuning_numbers[form][rows]
        return next(make for each, make in self._options(states, settings) if each == form)()

    def _worthwhile(self, states: States, settings: StreamSettings) -> dict[Format, float]:
        """The formats that do better than all shorter ones, the shortest first, with their gains on a perfect link."""
        front: dict[Format, float] = {}
        for each, numbers in sorted(self._tuning_numbers.items(), key=lambda item: sum(item[0].widths)):
            if front and sum(each.widths) > _max_bits(settings):
                break
            gain = float(settings.gains(states, each.states(numbers)).mean())
            if gain > max(front.values(), default=-1) + 0.002:
                front[each] = gain
        return front

    def lengths(self, surface: Surface) -> Sequence[int]:
        """Those that hold the family's shortest format at all."""
        options = self._family(np.zeros((1, *surface.shape), np.uint8), surface, 1)
        shortest = min(sum(each.widths) for each, _ in options)
        return super().lengths(surface)[math.ceil(shortest / DEPTHS[-1]) - 1 :]


def _max_bits(settings: StreamSettings) -> int:
    capacity = max(information_bits(settings.link, depth) for depth in DEPTHS)
    return max(int(settings.symbols * min(OVERLOAD * capacity, DEPTHS[-1])), 1)


def _modems(bits: int, settings: StreamSettings) -> Iterator[Modem]:
    """The lowest modulation that holds the bits uncoded, and the lowest two with which each code could work."""
    yield Modem("uncoded", math.ceil(bits / settings.symbols), bits, settings.symbols)
    # Under block fading a frame may be luckier than the mean, so capacity rules nothing out.
    needed = 0 if settings.link.fading == Fading.BLOCK else bits / settings.symbols
    for code in ("polar", "ldpc"):
        modems = [Modem(code, depth, bits, settings.symbols) for depth in DEPTHS]
        able = [each for each in modems if each.is_possible and information_bits(settings.link, each.depth) > needed]
        yield from able[:2]
