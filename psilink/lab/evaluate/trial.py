"""One scheme at one length on one believed link: encode, check, cross the link, decode, score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from psilink.lab.evaluate.map_sets import MapSet
from psilink.lab.evaluate.statistics import mean_estimate, tail_estimate
from psilink.lab.results import Estimate, Point
from psilink.lab.schemes import bound
from psilink.lab.schemes.base import Scheme, Setup
from psilink.lab.schemes.registry import BOUND, make_scheme
from shared import scores
from shared.arrays import Floats, States
from shared.catalog import Catalog
from shared.delivery import batches
from shared.errors import InputError
from shared.link import Link, keyed_draw

TUNING_MAPS = 100
POWER_SLACK = 0.03
BADLY_GAIN = 10**-0.3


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
        return repr((self.scheme, self.setup, self.version, self.sweep.maps.name, self.sweep.maps.digest, shared))

    def __call__(self) -> list[Point]:
        setup, states = self.setup, self.sweep.maps.states
        links = [replace(setup.link, snr_db=setup.link.snr_db + error) for error in self.sweep.snr_errors_db]
        if self.scheme == BOUND:
            limits = (bound.shannon_bound(setup.surface, setup.symbols, link) for link in links)
            return [
                self._point(
                    bound.LABEL, "", link, {name: Estimate(value=round(value, 4)) for name, value in limit.items()}
                )
                for link, limit in zip(links, limits, strict=True)
            ]
        catalog = Catalog(self.sweep.models)
        encoder, decoder = (make_scheme(self.scheme, catalog, setup.surface) for _ in range(2))
        setup = replace(setup, setting=self._tuned(encoder, decoder))
        draws = math.ceil(self.sweep.frames / len(states))
        applied = np.empty((len(links), draws, *states.shape), np.uint8)
        energy = 0.0
        for at in batches(len(states), setup.surface):
            sent = self._encode(encoder, states[at], setup)
            energy += float(np.square(sent).sum())
            for (row, link), draw in ((each, draw) for each in enumerate(links) for draw in range(draws)):
                # The first draw of each map is the one that `simulate` gives it.
                keys = [(self.sweep.seed, index, 1 + draw) for index in range(at.start, at.stop)]
                applied[row, draw, at] = self._cross(decoder, sent, setup, link, keys)
        power = self._checked_power(energy)
        return [
            self._point(encoder.label or self.scheme, setup.setting, link, self._scores(each) | {"power": power})
            for link, each in zip(links, applied, strict=True)
        ]

    def _tuned(self, encoder: Scheme, decoder: Scheme) -> Any:
        """Settings are tried on the sweep's own maps, which favours a tuned baseline, but on other draws."""
        everything, setup = self.sweep.maps.states, self.setup
        states = everything[np.linspace(0, len(everything) - 1, min(TUNING_MAPS, len(everything)), dtype=int)]

        def try_setting(setting: Any, frames: int) -> float:
            trying, picks = (
                replace(setup, setting=setting),
                np.linspace(0, len(states), frames, endpoint=False, dtype=int),
            )
            keys = [(self.sweep.seed, index, 0, 1) for index in range(frames)]
            applied = self._cross(decoder, self._encode(encoder, states[picks], trying), trying, setup.link, keys)
            return float(scores.gains(states[picks], applied, setup.surface).mean())

        return encoder.tune(states, setup, try_setting)

    def _encode(self, encoder: Scheme, states: States, setup: Setup) -> Floats:
        sent = np.asarray(encoder.encode(states.copy(), setup))
        expected = len(states), setup.symbols
        if sent.shape != expected or sent.dtype.kind not in "fiu":
            raise InputError(f"{self.scheme} must send real symbols {expected}, but sent {sent.dtype} {sent.shape}")
        if not np.isfinite(sent).all():
            raise InputError(f"{self.scheme} sent a symbol that is NaN or infinite")
        return sent.astype(np.float32)

    def _cross(self, decoder: Scheme, sent: Floats, setup: Setup, link: Link, keys: Sequence[Sequence[int]]) -> States:
        draw = keyed_draw(link, setup.symbols, keys)
        applied = np.asarray(decoder.decode(draw.receive(sent), draw.reliability, setup))
        try:
            if applied.shape != (len(sent), *setup.surface.shape):
                raise InputError(f"their shape is {applied.shape}, not {(len(sent), *setup.surface.shape)}")
            return setup.surface.checked_states(applied)
        except InputError as error:
            raise InputError(f"{self.scheme} decoded bad states: {error}") from None

    def _checked_power(self, energy: float) -> Estimate:
        """A fixed constellation has unit power only on average, so few symbols are given more slack."""
        states, symbols = self.sweep.maps.states, self.setup.symbols
        power = energy / (len(states) * symbols)
        distinct = len({each.tobytes() for each in states[:1000]})
        if power > 1 + POWER_SLACK + 4 / math.sqrt(distinct * symbols):
            raise InputError(f"{self.scheme} sent a mean power of {power:.2f} a symbol, and the limit is 1")
        return Estimate(value=round(power, 4))

    def _scores(self, applied: States) -> dict[str, Estimate]:
        """`applied` is [draws, N, H, W]."""
        maps = self.sweep.maps
        gains = np.array([scores.gains(maps.states, each, maps.surface) for each in applied])
        ratios = np.array([scores.error_ratios(maps.states, each) for each in applied])

        def loss_db(gain: float) -> float:
            return 0 - scores.decibels(gain)

        result = {
            "gain_loss_db": mean_estimate(gains, loss_db),
            "tail_loss_db": tail_estimate(gains, loss_db),
            "share_over_3db": mean_estimate((gains < BADLY_GAIN).astype(float)),
            "state_error_rate": mean_estimate((applied != maps.states).mean(axis=(2, 3))),
        }
        if (defined := ~np.isnan(ratios[0])).any():
            result["nmse_db"] = mean_estimate(ratios[:, defined], scores.decibels)
        if maps.channels:
            wanted = maps.channels.user_powers(maps.states, maps.surface)
            got = np.array([maps.channels.user_powers(each, maps.surface) for each in applied])
            snr = 10 ** (self.sweep.data_snr_db / 10) / wanted.mean()
            result["power_loss_db"] = mean_estimate(got.sum(axis=2) / wanted.sum(axis=1), loss_db)
            result["spectral_efficiency"] = mean_estimate(np.log2(1 + snr * got).mean(axis=2))
            result["requested_spectral_efficiency"] = mean_estimate(np.log2(1 + snr * wanted).mean(axis=1)[None])
        return result

    def _point(self, series: str, setting: Any, link: Link, measured: dict[str, Estimate]) -> Point:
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
