"""Timing calls side by side."""

import itertools
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from shared.arrays import Floats

ROUNDS = 10
WARM_UP_CALLS = 3

Call = Callable[[int], object]  # given the call's number, so that it can vary its input
Times = dict[str, Floats]  # by name: the seconds that each call took, [rounds, calls]


class Latency(NamedTuple):
    p50_us: float
    p99_us: float
    max_us: float
    per_second: float

    @classmethod
    def of(cls, seconds: Floats) -> "Latency":
        p50, p99, worst = 1e6 * np.percentile(seconds, [50, 99, 100])
        return cls(p50, p99, worst, 1 / float(seconds.mean()))


def time_together(
    calls: Mapping[str, Call], count: int, rounds: int = ROUNDS, warm_up_calls: int = WARM_UP_CALLS
) -> Times:
    """Time each call about `count` times. They take turns, so a change in the machine's speed hits all alike."""
    each_round = max(count // rounds, 1)
    seconds = {name: np.empty((rounds, warm_up_calls + each_round)) for name in calls}
    for turn, (name, call) in itertools.product(range(rounds), calls.items()):
        for place in range(warm_up_calls + each_round):
            start = time.perf_counter()
            call(turn * (warm_up_calls + each_round) + place)
            seconds[name][turn, place] = time.perf_counter() - start
    return {name: each[:, warm_up_calls:] for name, each in seconds.items()}
