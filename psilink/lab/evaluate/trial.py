"""One scheme at one length on one believed link: encode, check, cross the link, decode, score."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from psi_codecs.base import Codec
from psilink.lab.baselines import bound
from psilink.lab.baselines.registry import BOUND, make_codecs, series_name
from psilink.lab.evaluate.map_sets import MapSet
from psilink.lab.evaluate.tally import Tally
from psilink.lab.results import Estimate, Point
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.link.channel import Draw, LinkModel, keyed_draw
from shared.link.frames import StreamSettings
from shared.randomness import Purpose
from shared.scores import CommonPhase

TUNING_MAPS = 100
POWER_SLACK = 0.03


@dataclass(frozen=True)
class Sweep:
    """What all trials of one `evaluate` share."""

    maps: MapSet
    models: tuple[Path, ...] = ()
    snr_errors_db: tuple[float, ...] = (0.0,)  # the true SNR less the believed one
    frames: int = 1000  # at least; maps are sent several times to reach it
    seed: int = 0
    data_snr_db: float = 20.0  # the users' mean SNR with the requested maps


@dataclass(frozen=True)
class Trial:
    sweep: Sweep
    scheme: str
    settings: StreamSettings
    version: str = ""  # of the models and of the user's code, so that a resumed sweep never mixes two

    @property
    def identity(self) -> str:
        shared = {name: value for name, value in vars(self.sweep).items() if name not in ("maps", "models")}
        return repr((self.scheme, self.settings, self.version, self.sweep.maps.identity, shared))

    def __call__(self) -> list[Point]:
        believed = self.settings.link
        links = [replace(believed, snr_db=believed.snr_db + error) for error in self.sweep.snr_errors_db]
        if self.scheme == BOUND:
            return [self._point(bound.LABEL, "", link, self._bound(link)) for link in links]
        surface = self.settings.surface
        sample = surface.carried(self.sweep.maps.sample(TUNING_MAPS))
        # One instance encodes and another decodes, so nothing can pass between them but the link.
        ends = [make_codecs(self.scheme, self.sweep.models, surface) for _ in range(2)]
        encoder, decoder = (next(x for x in end if self.settings.symbols in x.lengths(surface)) for end in ends)
        settings = replace(self.settings, setting=self._tuned(encoder, decoder, sample))
        draws = range(1, math.ceil(self.sweep.frames / self.sweep.maps.count) + 1)
        tallies = [Tally(settings, self.sweep.data_snr_db) for _ in links]
        energy, start = 0.0, 0
        for batch in self.sweep.maps.batches():
            sent = encoder.encode(surface.carried(batch.requested), settings).astype(np.float32)
            # The first draw of each map is the one that `simulate` gives it.
            keys = [[(self.sweep.seed, start + row, draw) for row in range(len(sent))] for draw in draws]
            for link, tally in zip(links, tallies, strict=True):
                tally.add(batch, [_cross(decoder, sent, settings, keyed_draw(link, settings.symbols, x)) for x in keys])
            energy, start = energy + float(np.square(sent).sum()), start + len(sent)
        power = self._checked_power(energy, sample)
        return [
            self._point(series_name(self.scheme, ends[0]), settings.setting, link, tally.estimates() | {"power": power})
            for link, tally in zip(links, tallies, strict=True)
        ]

    def _bound(self, link: LinkModel) -> dict[str, Estimate]:
        limits = bound.shannon_bound(self.settings.surface, self.settings.symbols, link)
        return {name: Estimate(value=round(value, 4)) for name, value in limits.items()}

    def _tuned(self, encoder: Codec, decoder: Codec, states: States) -> Any:
        """Settings are tried on the sweep's own maps, which favours a tuned baseline, but on other draws."""

        def try_setting(setting: Any, frames: int) -> float:
            settings = replace(self.settings, setting=setting)
            picked = states[np.linspace(0, len(states), frames, endpoint=False, dtype=int)]
            keys = [(self.sweep.seed, index) for index in range(frames)]
            draw = keyed_draw(settings.link, settings.symbols, keys, Purpose.TUNING)
            applied = _cross(decoder, encoder.encode(picked, settings).astype(np.float32), settings, draw)
            return float(settings.gains(picked, applied).mean())

        return encoder.tune(states, self.settings, try_setting)

    def _checked_power(self, energy: float, sample: States) -> Estimate:
        """A fixed constellation has unit power only on average, so few distinct symbols are given more slack."""
        count, symbols = self.sweep.maps.count, self.settings.symbols
        power, distinct = energy / (count * symbols), len(np.unique(sample, axis=0))
        distinct = count if distinct == len(sample) else distinct
        if power > 1 + POWER_SLACK + 4 / math.sqrt(distinct * symbols):
            raise InputError(f"{self.scheme} sent a mean power of {power:.2f} a symbol, and the limit is 1")
        return Estimate(value=round(power, 4))

    def _point(self, series: str, setting: Any, link: LinkModel, measured: dict[str, Estimate]) -> Point:
        return Point.on_link(
            link,
            self.sweep.maps.surface,
            series=series,
            maps=self.sweep.maps.name,
            symbols=self.settings.symbols,
            believed_snr_db=self.settings.link.snr_db,
            seed=self.sweep.seed,
            common_phase=CommonPhase.FREE.value if self.settings.common_phase == CommonPhase.FREE else None,
            setting=str(setting or ""),
            scores=measured,
        )


def _cross(decoder: Codec, sent: Floats, settings: StreamSettings, draw: Draw[Floats]) -> States:
    return decoder.decode(draw.receive(sent), draw.reliability, settings)
