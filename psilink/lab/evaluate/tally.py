"""A point's scores, gathered batch by batch. A frame's states are kept only if they are wanted."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from psilink.lab.evaluate.channels import user_powers, user_rates
from psilink.lab.evaluate.map_sets import ScoredBatch
from psilink.lab.evaluate.statistics import mean_estimate, tail_estimate
from psilink.lab.results import REQUESTED, Estimate
from shared import nulls, scores
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.link.frames import StreamSettings

BADLY_GAIN = 10**-0.3

Score = Callable[[States, States], Any]  # the requested and the applied states [N, H, W] -> [N], or one number


class Tally:
    def __init__(self, settings: StreamSettings, data_snr_db: float, own_scores: Mapping[str, Score] | None) -> None:
        """With `own_scores`, even none, all states are kept."""
        self._settings, self._data_snr_db, self._own_scores = settings, data_snr_db, own_scores
        self._measures: dict[str, list[NDArray[Any]]] = defaultdict(list)  # each batch's [draws, n, ...]

    def add(self, batch: ScoredBatch, applied: list[States]) -> None:
        """`applied` holds what the decoder made of the batch's maps in each draw."""
        (requested, channels, protected), carrier = batch, self._settings.surface
        surface, applied = carrier.board or carrier, [carrier.driven(each) for each in applied]
        states = surface.states_of(requested)
        measures: dict[str, list[NDArray[Any]]] = {
            "gain": [scores.gains(requested, each, surface, self._settings.common_phase) for each in applied],
            "error_ratio": [scores.error_ratios(states, each) for each in applied],
            "wrong_share": [(each != states).mean(axis=(1, 2)) for each in applied],
            "sidelobes": [nulls.error_sidelobes(states, each, surface) for each in applied],
        }
        # These three have the requested maps as their first draw.
        if channels:
            measures["channel"] = [channels.effective(surface.reflections(each)) for each in (states, *applied)]
        if protected is not None:
            measures["leak"] = [nulls.leaks(each, protected, surface) for each in (states, *applied)]
        if self._own_scores is not None:
            measures["states"] = [states, *applied]
        for name, values in measures.items():
            self._measures[name].append(np.array(values))

    def first_states(self) -> States:
        """[N, H, W], of each map's first draw."""
        return np.concatenate([each[1] for each in self._measures["states"]])

    def estimates(self) -> dict[str, Estimate]:
        measures = {name: np.concatenate(parts, axis=1) for name, parts in self._measures.items()}
        gains, ratios = measures["gain"], measures["error_ratio"]
        result = {
            "gain_loss_db": mean_estimate(gains, _loss_db),
            "tail_loss_db": tail_estimate(gains, _loss_db),
            "share_over_3db": mean_estimate((gains < BADLY_GAIN).astype(float), _share),
            "state_error_rate": mean_estimate(measures["wrong_share"], _share),
            "error_sidelobes_db": mean_estimate(measures["sidelobes"], scores.decibels),
        }
        if (defined := ~np.isnan(ratios[0])).any():
            result["nmse_db"] = mean_estimate(ratios[:, defined], scores.decibels)
        if "channel" in measures:
            powers = user_powers(measures["channel"])
            snr, totals = 10 ** (self._data_snr_db / 10) / powers[0].mean(), powers.sum(axis=2)
            result["power_loss_db"] = mean_estimate(totals[1:] / totals[0], _loss_db)
            result |= _with_requested("spectral_efficiency", user_rates(measures["channel"], snr).mean(axis=2))
        if "leak" in measures:
            result |= _with_requested("leak_db", measures["leak"], scores.decibels)
        for name, score in (self._own_scores or {}).items():
            result |= _with_requested(
                name, np.array([_checked(name, score, measures["states"][0], x) for x in measures["states"]])
            )
        return result


def _with_requested(name: str, values: Floats, transform: Callable[[float], float] = float) -> dict[str, Estimate]:
    return {name: mean_estimate(values[1:], transform), REQUESTED + name: mean_estimate(values[:1], transform)}


def _checked(name: str, score: Score, requested: States, applied: States) -> Floats:
    values = np.atleast_1d(score(requested.copy(), applied.copy()))
    if values.shape not in ((1,), (len(applied),)) or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise InputError(f"{name} must give a finite real number for each of {len(applied)} maps, or one for all")
    return values.astype(float)


def _loss_db(gain: float) -> float:
    return 0 - scores.decibels(gain)  # and not -0.0


def _share(value: float) -> float:
    return min(max(value, 0), 1)
