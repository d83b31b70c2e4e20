"""Open-loop load: maps leave on a fixed schedule, whether or not the earlier ones have landed."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from psilink.bench.timing import Latency
from psilink.bench.workload import Workload
from psilink.client import Client
from psilink.picture import save_figure
from shared.link.outcomes import NotApplied, Outcome, Overloaded

SENDERS = 32  # more than a surface's queue holds, so that overload shows at the node and not here


class Shot(NamedTuple):
    planned_s: float
    latency_s: float  # from the planned time, so that a stall counts against every map that it holds up
    outcome: str


def run_load(workload: Workload, client: Client, rate_hz: float, count: int) -> list[Shot]:
    start = time.perf_counter()

    def send(number: int) -> Shot:
        outcome: str = Outcome.APPLIED
        try:
            client.deliver(workload.one_map(number), workload.surface, workload.options, number)
        except NotApplied as error:
            outcome = error.outcome
        except Overloaded:
            outcome = "overloaded"
        return Shot(number / rate_hz, time.perf_counter() - start - number / rate_hz, outcome)

    with ThreadPoolExecutor(SENDERS) as senders:
        shots = []
        for number in range(count):
            time.sleep(max(start + number / rate_hz - time.perf_counter(), 0))
            shots.append(senders.submit(send, number))
    return [shot.result() for shot in shots]


def summarise_load(shots: list[Shot], rate_hz: float) -> dict[str, Any]:
    """The percentiles count every map that reached the IRS, the late ones too. One that was refused has no latency."""
    taken_s = np.array([shot.latency_s for shot in shots if shot.outcome in (Outcome.APPLIED, Outcome.LATE)])
    latency = Latency.of(taken_s)._asdict() if taken_s.size else {}
    latency.pop("per_second", None)
    return {"rate_hz": rate_hz, "outcomes": dict(Counter(shot.outcome for shot in shots)), **latency}


def draw_load(shots: list[Shot], rate_hz: float, path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    over_time, tail = figure.subplots(1, 2)
    for outcome in dict.fromkeys(shot.outcome for shot in shots):
        planned_s, latency_s = np.array([shot[:2] for shot in shots if shot.outcome == outcome]).T
        over_time.plot(planned_s, 1e3 * latency_s, ".", markersize=3, label=outcome)
        tail.ecdf(1e3 * latency_s, complementary=True)
    over_time.set(xlabel="planned send time (s)", ylabel="latency (ms)", yscale="log")
    over_time.legend()
    tail.set(xlabel="latency (ms)", ylabel="share of maps that took longer", xscale="log", yscale="log")
    figure.suptitle(f"Open loop at {rate_hz:g} maps a second")
    save_figure(figure, path)
