"""Scores with 95% confidence intervals, and the symbols that a scheme needs for a target loss."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from psilink.lab.results import Estimate, Point
from shared.arrays import Floats

Z_95 = 1.96
TAIL_SHARE = 0.05


def mean_estimate(values: Floats, transform: Callable[[float], float] = float) -> Estimate:
    """`values` is [draws, N]. A map's draws are not independent samples, so they are averaged first."""
    samples = values.mean(axis=0) if values.shape[1] > 1 else values[:, 0]
    mean = float(samples.mean())
    margin = Z_95 * float(samples.std(ddof=1)) / math.sqrt(len(samples)) if len(samples) > 1 else 0.0
    return _estimate(*(transform(each) for each in (mean, mean - margin, mean + margin)))


def tail_estimate(values: Floats, transform: Callable[[float], float]) -> Estimate:
    """The 5th percentile of `values` [draws, N], with the order statistics' interval for N samples."""
    margin = Z_95 * math.sqrt(TAIL_SHARE * (1 - TAIL_SHARE) / max(values.shape[1], 2))
    shares = np.clip([TAIL_SHARE, TAIL_SHARE - margin, TAIL_SHARE + margin], 0, 1)
    return _estimate(*map(transform, np.quantile(values, shares)))


def _estimate(value: float, *ends: float) -> Estimate:
    return Estimate(value=_rounded(value), low=_rounded(min(ends)), high=_rounded(max(ends)))


def _rounded(value: float) -> float:
    """To four decimals, or to four digits if it is small."""
    return round(value, 4) if abs(value) >= 0.1 else float(f"{value:.4g}")


def symbols_needed(points: Sequence[Point], score: str, target_db: float) -> list[dict[str, Any]]:
    """For each curve, the length at which it first meets the target, or None if it never does.

    If the shortest length that was tried meets it, that is only a bound: `at_most` is true, and `low` is None.
    """
    curves = defaultdict(list)
    fields = {"series", "maps", "snr_db", "believed_snr_db", "channel", "fading"}
    for point in sorted(points, key=lambda each: each.symbols):
        if score in point.scores:
            curves[tuple(point.model_dump(include=fields).items())].append(point)
    rows = []
    for key, curve in curves.items():
        lengths, losses = [point.symbols for point in curve], [point.scores[score] for point in curve]
        ends = {
            "symbols": [each.value for each in losses],
            "low": [each.value if each.low is None else each.low for each in losses],
            "high": [each.value if each.high is None else each.high for each in losses],
        }
        crossings = {name: _crossing(lengths, values, target_db) for name, values in ends.items()}
        crossings["low"] = None if ends["low"][0] <= target_db else crossings["low"]
        bounds = {"at_most": ends["symbols"][0] <= target_db, "longest_tried": lengths[-1]}
        rows.append(dict(key) | {"score": score, "target_db": target_db, **crossings, **bounds})
    return rows


def _crossing(lengths: Sequence[int], losses_db: Sequence[float], target_db: float) -> float | None:
    """Interpolated in log length between the two lengths around the crossing."""
    if losses_db[0] <= target_db:
        return lengths[0]
    for (short, above), (long, below) in itertools.pairwise(zip(lengths, losses_db, strict=True)):
        if below <= target_db:
            return round(float(short * (long / short) ** ((above - target_db) / (above - below))), 1)
    return None
