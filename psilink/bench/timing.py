"""Timing calls side by side."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from shared.arrays import Floats

ROUNDS = 10
WARM_UP_CALLS = 3

Call = Callable[[int], object]  # given the call's number, so that it can vary its input


class Latency(NamedTuple):
    p50_us: float
    p99_us: float
    max_us: float
    per_second: float

    @classmethod
    def of(cls, seconds: Floats) -> "Latency":
        p50, p99, worst = 1e6 * np.percentile(seconds, [50, 99, 100])
        return cls(p50, p99, worst, 1 / float(seconds.mean()))


def time_together(calls: Mapping[str, Call], count: int) -> dict[str, Latency]:
    """Time each call about `count` times. They take turns, so a change in the machine's speed hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            for number in range(WARM_UP_CALLS):
                call(number)
            for _ in range(max(count // ROUNDS, 1)):
                start = time.perf_counter()
                call(len(seconds[name]))
                seconds[name].append(time.perf_counter() - start)
    return {name: Latency.of(np.array(each)) for name, each in seconds.items()}
