"""`evaluate --track`: psilink and its rivals on one route, each with the same link, target, score and feedback.

Each rival is first tuned by coordinate descent, on generated routes for the same surface. It never sees the scored one.
"""

import atexit
import importlib.util
import pkgutil
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from psi_codecs.track.codec import TrackCodec
from psi_codecs.track.encoder import OUTAGE_FACTOR, TrackConfig
from psi_codecs.track.model import TrackModel
from psilink.lab.export import write_bundle
from psilink.simulator import Simulator
from shared import scores
from shared.arrays import Floats, Integers, Requested
from shared.errors import InputError
from shared.maps.routes import Motion, route
from shared.options import SendOptions, new_stream_name
from shared.randomness import Purpose, rng_for
from shared.surface import Surface

if TYPE_CHECKING:
    from psilink.lab.tracking.scheme import RouteScheme, Setting

TRACK, HAND_SET = "track", "track-hand-set"
OWN_SCHEMES = {
    TRACK: "psilink --track",
    "track-no-forecast": "psilink --track, with a formula for the encoder",
    HAND_SET: "psilink --track, with that formula and a filter that is set by hand",
}
RIVALS = {
    "stale-beam": "psilink.lab.tracking.stale:BeamWhenStale",
    "stale-kronecker": "psilink.lab.tracking.stale:KroneckerWhenStale",
    "differential": "psilink.lab.tracking.differential:DifferentialBeamList",
}
TUNING_ROUTES = (
    *[("street", Motion())] * 3,
    ("street", Motion(speed_mps=7)),
    *[("street", Motion(speed_mps=15, carrier_ghz=73, estimation_error_db=-40, phase_jumps=True))] * 2,
    ("scattering", Motion()),
    ("room", Motion(speed_mps=1, carrier_ghz=5.8)),
)
TUNING_MAPS, TUNING_PASSES = 150, 3
MAX_OUTAGE_SHARE = 0.02  # of the maps
WORST_MISS = 1.0  # so that a route which a scheme cannot serve at all decides nothing
MISS_PENALTY = 6.0  # in the logarithm of the symbols, for each target's worth of loss too many


def compare(
    name: str, states: Requested, surface: Surface, options: SendOptions, draws: int = 1, models: Sequence[Path] = ()
) -> dict[str, Any]:
    """One row of results for a scheme on maps [N, H, W], over so many draws of the link."""
    seeds = [((options.seed or 0) + draw) % 2**64 for draw in range(draws)]
    if name in OWN_SCHEMES:
        simulator, label, setting = _simulator(name, tuple(models)), OWN_SCHEMES[name], {}
        tracked = (replace(options, track=True, stream=new_stream_name(), seed=seed) for seed in seeds)
        runs = [(x.symbols, x.gains) for x in (simulator.deliver(states, surface, each) for each in tracked)]
    else:
        setting = dict(tuned_setting(name, surface, replace(options, seed=0)))
        kind = rival(name)
        schemes = (kind(states, surface, replace(options, seed=seed)) for seed in seeds)
        label, runs = kind.label, [x.run(setting, np.random.default_rng(x.options.seed)) for x in schemes]
    symbols, gains = (np.concatenate(each) for each in zip(*runs, strict=True))
    return {
        "series": label,
        **_scored(symbols, gains, options),
        "setting": " ".join(f"{k}={v:g}" for k, v in setting.items()),
    }


@cache
def _simulator(name: str, models: tuple[Path, ...]) -> Simulator:
    if name == HAND_SET:  # as an untrained model is
        folder = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, folder)
        models = (write_bundle(TrackModel(TrackConfig()), Path(folder), "", {}).folder,)
    simulator = Simulator(models)
    for codec in simulator.codecs.by_id.values():
        if isinstance(codec, TrackCodec):
            codec.encoder.is_learned = name == TRACK
    return simulator


def rival(name: str) -> "type[RouteScheme]":
    if name not in RIVALS:
        raise InputError(f"unknown scheme {name!r}: with --track, use {', '.join([*OWN_SCHEMES, *RIVALS])}")
    if importlib.util.find_spec("sionna") is None:
        raise InputError(f"{name} needs Sionna: install psilink with its lab extra")
    kind: type[RouteScheme] = pkgutil.resolve_name(RIVALS[name])
    return kind


@cache
def tuned_setting(name: str, surface: Surface, options: SendOptions) -> "Setting":
    kind = rival(name)
    routes = (
        route(x, TUNING_MAPS, surface, motion, rng_for(Purpose.TUNING, 0, n))
        for n, (x, motion) in enumerate(TUNING_ROUTES)
    )
    schemes = [kind(states, surface, options) for states in routes]

    @cache
    def cost(values: tuple[float, ...]) -> float:
        """Over the routes: the logarithm of the symbols, and a penalty for missing the target."""
        rng, setting = np.random.default_rng(0), dict(zip(kind.choices, values, strict=True))
        rows = [_scored(*scheme.run(setting, rng), options) for scheme in schemes]
        target_db = options.target_loss_db or 0
        misses = [
            max(row["gain_loss_db"] / target_db - 1, 0) + 3 * max(row["outage_share"] - MAX_OUTAGE_SHARE, 0)
            for row in rows
        ]
        return float(np.mean(np.log([row["symbols"] for row in rows]) + MISS_PENALTY * np.minimum(misses, WORST_MISS)))

    best = tuple(values[0] for values in kind.choices.values())
    for _ in range(TUNING_PASSES):
        for place, values in enumerate(kind.choices.values()):
            best = min(((*best[:place], value, *best[place + 1 :]) for value in values), key=cost)
    return dict(zip(kind.choices, best, strict=True))


def _scored(symbols: Integers, gains: Floats, options: SendOptions) -> dict[str, Any]:
    target_db = options.target_loss_db or 0
    loss_db, outage = scores.gain_loss_db(gains), float((gains < 10 ** (-OUTAGE_FACTOR * target_db / 10)).mean())
    return {
        "symbols": round(float(symbols.mean()), 3),
        "gain_loss_db": round(loss_db, 3),
        "outage_share": round(outage, 4),
        "meets_target": loss_db <= target_db and outage <= MAX_OUTAGE_SHARE,
    }
