"""One scheme at one length on one believed link: encode, check, cross the link, decode, score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from psilink.lab.evaluate.map_sets import MapSet
from psilink.lab.evaluate.tally import Tally
from psilink.lab.results import Estimate, Point
from psilink.lab.schemes import bound
from psilink.lab.schemes.base import Scheme, Setup
from psilink.lab.schemes.registry import BOUND, make_scheme
from shared import scores
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.link.channel import LinkModel, keyed_draw
from shared.models.catalog import Catalog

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
    setup: Setup
    version: str = ""  # of the models and of the user's code, so that a resumed sweep never mixes two

    @property
    def identity(self) -> str:
        shared = {name: value for name, value in vars(self.sweep).items() if name not in ("maps", "models")}
        return repr((self.scheme, self.setup, self.version, self.sweep.maps.identity, shared))

    def __call__(self) -> list[Point]:
        believed = self.setup.link
        links = [replace(believed, snr_db=believed.snr_db + error) for error in self.sweep.snr_errors_db]
        if self.scheme == BOUND:
            return [self._point(bound.LABEL, "", link, self._bound(link)) for link in links]
        catalog, sample = Catalog(self.sweep.models), self.sweep.maps.sample(TUNING_MAPS)
        encoder, decoder = (make_scheme(self.scheme, catalog, self.setup.surface) for _ in range(2))
        setup = replace(self.setup, setting=self._tuned(encoder, decoder, sample))
        draws = range(1, math.ceil(self.sweep.frames / self.sweep.maps.count) + 1)
        tallies = [Tally(setup.surface, self.sweep.data_snr_db) for _ in links]
        energy, start = 0.0, 0
        for batch in self.sweep.maps.batches():
            sent = self._encode(encoder, batch.states, setup)
            # The first draw of each map is the one that `simulate` gives it.
            keys = [[(self.sweep.seed, start + row, draw) for row in range(len(sent))] for draw in draws]
            for link, tally in zip(links, tallies, strict=True):
                tally.add(batch, [self._cross(decoder, sent, setup, link, each) for each in keys])
            energy, start = energy + float(np.square(sent).sum()), start + len(sent)
        power = self._checked_power(energy, sample)
        return [
            self._point(encoder.label or self.scheme, setup.setting, link, tally.estimates() | {"power": power})
            for link, tally in zip(links, tallies, strict=True)
        ]

    def _bound(self, link: LinkModel) -> dict[str, Estimate]:
        limits = bound.shannon_bound(self.setup.surface, self.setup.symbols, link)
        return {name: Estimate(value=round(value, 4)) for name, value in limits.items()}

    def _tuned(self, encoder: Scheme, decoder: Scheme, states: States) -> Any:
        """Settings are tried on the sweep's own maps, which favours a tuned baseline, but on other draws."""

        def try_setting(setting: Any, frames: int) -> float:
            setup = replace(self.setup, setting=setting)
            picked = states[np.linspace(0, len(states), frames, endpoint=False, dtype=int)]
            keys = [(self.sweep.seed, index, 0, 1) for index in range(frames)]
            applied = self._cross(decoder, self._encode(encoder, picked, setup), setup, setup.link, keys)
            return float(scores.gains(picked, applied, setup.surface).mean())

        return encoder.tune(states, self.setup, try_setting)

    def _encode(self, encoder: Scheme, states: States, setup: Setup) -> Floats:
        sent = np.asarray(encoder.encode(states.copy(), setup))
        expected = len(states), setup.symbols
        if sent.shape != expected or sent.dtype.kind not in "fiu":
            raise InputError(f"{self.scheme} must send real symbols {expected}, but sent {sent.dtype} {sent.shape}")
        if not np.isfinite(sent).all():
            raise InputError(f"{self.scheme} sent a symbol that is NaN or infinite")
        return sent.astype(np.float32)

    def _cross(
        self, decoder: Scheme, sent: Floats, setup: Setup, link: LinkModel, keys: Sequence[Sequence[int]]
    ) -> States:
        draw = keyed_draw(link, setup.symbols, keys)
        applied = np.asarray(decoder.decode(draw.receive(sent), draw.reliability, setup))
        try:
            if applied.shape != (len(sent), *setup.surface.shape):
                raise InputError(f"their shape is {applied.shape}, not {(len(sent), *setup.surface.shape)}")
            return setup.surface.checked_states(applied)
        except InputError as error:
            raise InputError(f"{self.scheme} decoded bad states: {error}") from None

    def _checked_power(self, energy: float, sample: States) -> Estimate:
        """A fixed constellation has unit power only on average, so few distinct symbols are given more slack."""
        count, symbols = self.sweep.maps.count, self.setup.symbols
        power, distinct = energy / (count * symbols), len(np.unique(sample, axis=0))
        distinct = count if distinct == len(sample) else distinct
        if power > 1 + POWER_SLACK + 4 / math.sqrt(distinct * symbols):
            raise InputError(f"{self.scheme} sent a mean power of {power:.2f} a symbol, and the limit is 1")
        return Estimate(value=round(power, 4))

    def _point(self, series: str, setting: Any, link: LinkModel, measured: dict[str, Estimate]) -> Point:
        return Point.on_link(
            link,
            self.setup.surface,
            series=series,
            maps=self.sweep.maps.name,
            symbols=self.setup.symbols,
            believed_snr_db=self.setup.link.snr_db,
            seed=self.sweep.seed,
            setting=str(setting or ""),
            scores=measured,
        )
