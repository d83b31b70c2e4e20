"""One scheme at one length on one believed link: encode, check, cross the link, decode, score."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from psi_codecs.base import Codec
from psilink.lab.baselines import bound
from psilink.lab.baselines.registry import BOUND, Scheme, make_codecs, series_name
from psilink.lab.evaluate.map_sets import TUNING_MAPS, MapSet
from psilink.lab.evaluate.tally import Score, Tally
from psilink.lab.results import Estimate, Point
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.link.channel import Draw, LinkModel, keyed_draw
from shared.link.frames import StreamSettings
from shared.randomness import Purpose
from shared.scores import CommonPhase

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
    scheme: Scheme
    settings: StreamSettings
    version: str = ""  # of the codec as it was planned, so that a resumed sweep never mixes two

    @property
    def identity(self) -> str:
        shared = {name: value for name, value in vars(self.sweep).items() if name not in ("maps", "models")}
        return repr((self.scheme, self.settings, self.version, self.sweep.maps.identity, shared))

    def __call__(self) -> list[Point]:
        return [point for point, _ in self.run()]

    def run(self, own_scores: Mapping[str, Score] | None = None) -> list[tuple[Point, Tally | None]]:
        """A point for each error in the SNR."""
        believed, maps, surface = self.settings.link, self.sweep.maps, self.settings.surface
        links = [replace(believed, snr_db=believed.snr_db + error) for error in self.sweep.snr_errors_db]
        if self.scheme == BOUND:
            return [(self._point(bound.LABEL, "", link, self._bound(link)), None) for link in links]
        # One instance encodes and another decodes, so nothing can pass between them but the link.
        ends = [make_codecs(self.scheme, self.sweep.models, surface) for _ in range(2)]
        encoder, decoder = (next(x for x in end if self.settings.symbols in x.lengths(surface)) for end in ends)
        of_folds = self._tuned_settings(encoder, decoder)
        at_decoder = copy.deepcopy(of_folds)  # so that the encoder cannot write maps into a setting
        draws = range(1, math.ceil(self.sweep.frames / maps.count) + 1)
        tallies = [Tally(self.settings, self.sweep.data_snr_db, own_scores) for _ in links]
        energy, start = 0.0, 0
        for batch in maps.batches():
            states = surface.carried(batch.requested)
            folds = maps.folds(batch.requested) if len(of_folds) > 1 else np.zeros(len(states), int)
            applied = np.empty((len(links), len(draws), *states.shape), np.uint8)
            for fold in np.unique(folds).tolist():
                rows, settings = np.flatnonzero(folds == fold), of_folds[fold]
                sent = encoder.encode(states[rows], settings).astype(np.float32)
                energy += float(np.square(sent).sum())
                for at, draw in np.ndindex(len(links), len(draws)):
                    # The first draw of each map is the one that `simulate` gives it.
                    keys = [(self.sweep.seed, start + row, draws[draw]) for row in rows.tolist()]
                    applied[at, draw, rows] = _cross(
                        decoder, sent, at_decoder[fold], keyed_draw(links[at], settings.symbols, keys)
                    )
            for tally, each in zip(tallies, applied, strict=True):
                tally.add(batch, list(each))
            start += len(states)
        name, power = series_name(self.scheme, ends[0]), self._checked_power(energy)
        setting = " | ".join(dict.fromkeys("" if each.setting is None else str(each.setting) for each in of_folds))
        return [
            (self._point(name, setting, link, tally.estimates() | {"power": power}), tally)
            for link, tally in zip(links, tallies, strict=True)
        ]

    def _bound(self, link: LinkModel) -> dict[str, Estimate]:
        limits = bound.shannon_bound(self.settings.surface, self.settings.symbols, link)
        return {name: Estimate(value=round(value, 4)) for name, value in limits.items()}

    def _tuned_settings(self, encoder: Codec, decoder: Codec) -> list[StreamSettings]:
        """For each fold of the maps. A setting reaches the decoder, so it is chosen without sight of that fold."""
        if type(encoder).tune is Codec.tune:
            return [self.settings]
        each_fold = map(self.settings.surface.carried, self.sweep.maps.tuning_maps())
        return [replace(self.settings, setting=self._tuned(encoder, decoder, states)) for states in each_fold]

    def _tuned(self, encoder: Codec, decoder: Codec, states: States) -> Any:
        def try_setting(setting: Any, frames: int) -> float:
            settings = replace(self.settings, setting=setting)
            picked = states[np.linspace(0, len(states), frames, endpoint=False, dtype=int)]
            keys = [(self.sweep.seed, index) for index in range(frames)]
            draw = keyed_draw(settings.link, settings.symbols, keys, Purpose.TUNING)
            applied = _cross(decoder, encoder.encode(picked, settings).astype(np.float32), settings, draw)
            return float(settings.gains(picked, applied).mean())

        return encoder.tune(states, self.settings, try_setting)

    def _checked_power(self, energy: float) -> Estimate:
        """A fixed constellation has unit power only on average, so few distinct symbols are given more slack."""
        count, symbols, sample = self.sweep.maps.count, self.settings.symbols, self.sweep.maps.sample(TUNING_MAPS)
        power, distinct = energy / (count * symbols), len(np.unique(sample, axis=0))
        distinct = count if distinct == len(sample) else distinct
        if power > 1 + POWER_SLACK + 4 / math.sqrt(distinct * symbols):
            raise InputError(f"{self.scheme} sent a mean power of {power:.2f} a symbol, and the limit is 1")
        return Estimate(value=round(power, 4))

    def _point(self, series: str, setting: str, link: LinkModel, measured: dict[str, Estimate]) -> Point:
        return Point.on_link(
            link,
            self.sweep.maps.surface,
            series=series,
            maps=self.sweep.maps.name,
            symbols=self.settings.symbols,
            believed_snr_db=self.settings.link.snr_db,
            seed=self.sweep.seed,
            common_phase=CommonPhase.FREE.value if self.settings.common_phase == CommonPhase.FREE else None,
            setting=setting,
            scores=measured,
        )


def _cross(decoder: Codec, sent: Floats, settings: StreamSettings, draw: Draw[Floats]) -> States:
    return decoder.decode(draw.receive(sent), draw.reliability, settings)
