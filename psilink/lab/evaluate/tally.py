"""A point's scores, gathered batch by batch. Only a few numbers are kept of each frame."""

from collections import defaultdict

import numpy as np

from psilink.lab.evaluate.map_sets import Batch
from psilink.lab.evaluate.statistics import mean_estimate, tail_estimate
from psilink.lab.results import Estimate
from shared import scores
from shared.arrays import Floats, States
from shared.link.frames import StreamSettings

BADLY_GAIN = 10**-0.3


class Tally:
    def __init__(self, settings: StreamSettings, data_snr_db: float) -> None:
        self._settings, self._data_snr_db = settings, data_snr_db
        self._measures: dict[str, list[Floats]] = defaultdict(list)  # each batch's [draws, n, ...]

    def add(self, batch: Batch, applied: list[States]) -> None:
        """`applied` holds what the decoder made of the batch's maps in each draw."""
        (requested, channels), carrier = batch, self._settings.surface
        surface, applied = carrier.board or carrier, [carrier.driven(each) for each in applied]
        states = surface.states_of(requested)
        measures = {
            "gain": [scores.gains(requested, each, surface, self._settings.common_phase) for each in applied],
            "error_ratio": [scores.error_ratios(states, each) for each in applied],
            "wrong_share": [(each != states).mean(axis=(1, 2)) for each in applied],
        }
        if channels:
            measures["requested_power"] = [channels.user_powers(states, surface)]
            measures["power"] = [channels.user_powers(each, surface) for each in applied]
        for name, values in measures.items():
            self._measures[name].append(np.array(values))

    def estimates(self) -> dict[str, Estimate]:
        measures = {name: np.concatenate(parts, axis=1) for name, parts in self._measures.items()}
        gains, ratios = measures["gain"], measures["error_ratio"]
        result = {
            "gain_loss_db": mean_estimate(gains, _loss_db),
            "tail_loss_db": tail_estimate(gains, _loss_db),
            "share_over_3db": mean_estimate((gains < BADLY_GAIN).astype(float)),
            "state_error_rate": mean_estimate(measures["wrong_share"]),
        }
        if (defined := ~np.isnan(ratios[0])).any():
            result["nmse_db"] = mean_estimate(ratios[:, defined], scores.decibels)
        if "power" in measures:
            wanted, got = measures["requested_power"], measures["power"]
            snr = 10 ** (self._data_snr_db / 10) / wanted.mean()
            result["power_loss_db"] = mean_estimate(got.sum(axis=2) / wanted.sum(axis=2), _loss_db)
            result["spectral_efficiency"] = mean_estimate(np.log2(1 + snr * got).mean(axis=2))
            result["requested_spectral_efficiency"] = mean_estimate(np.log2(1 + snr * wanted).mean(axis=2))
        return result


def _loss_db(gain: float) -> float:
    return 0 - scores.decibels(gain)  # and not -0.0
