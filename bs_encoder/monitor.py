"""What the base station remembers of its deliveries: metrics, logs, and recent history for the live page."""

import threading
import time
from collections import Counter as Tally
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Histogram

from shared.arrays import States
from shared.delivery import Delivery, Receipt, StageTimes
from shared.link.outcomes import Outcome
from shared.scores import decibels
from shared.serving.node import LATENCY_BUCKETS_S, log
from shared.surface import Surface

HISTORY_LENGTH = 300
LOSS_BUCKETS_DB = (0.1, 0.25, 0.5, 1, 2, 3, 6, 10)


class Sample(NamedTuple):
    """One request. All but the worst loss are means over its maps."""

    number: int  # of the surface's requests, from 1
    time_s: float
    gain_loss_db: float
    worst_gain_loss_db: float
    latency_ms: float
    symbols: float


class LastMap(NamedTuple):
    time_s: float
    surface: Surface
    requested: States  # [H, W]
    applied: States  # [H, W]
    receipt: Receipt
    gain_loss_db: float


@dataclass
class Record:
    """Of one surface."""

    outcomes: Tally[str] = field(default_factory=Tally)
    history: deque[Sample] = field(default_factory=lambda: deque(maxlen=HISTORY_LENGTH))
    last: LastMap | None = None


class Monitor:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.records: dict[str, Record] = defaultdict(Record)
        self._lock = threading.Lock()
        self._maps = Counter("psilink_bs_maps", "Maps, by outcome", ["irs", "outcome"], registry=registry)
        self._overloads = Counter(
            "psilink_bs_overloads", "Requests refused for a full queue", ["irs"], registry=registry
        )
        self._symbols = Counter("psilink_bs_symbols", "Symbols of the maps applied", ["irs"], registry=registry)
        self._losses = Histogram(
            "psilink_bs_gain_loss_db", "Each map's gain loss", ["irs"], buckets=LOSS_BUCKETS_DB, registry=registry
        )
        stages = Histogram(
            "psilink_bs_stage_seconds",
            "A request's mean time a map",
            ["stage"],
            buckets=LATENCY_BUCKETS_S,
            registry=registry,
        )
        self._stages = {name: stages.labels(name.removesuffix("_s")) for name in vars(StageTimes())}

    def count_overload(self, name: str) -> None:
        self._overloads.labels(name).inc()

    def record(self, name: str, delivery: Delivery, maps: int) -> None:
        with self._lock:
            self._record(name, delivery, maps)

    def _record(self, name: str, delivery: Delivery, maps: int) -> None:
        record, applied = self.records[name], len(delivery.receipts)
        outcomes: Tally[str] = Tally(receipt.outcome for receipt in delivery.receipts)
        if failure := delivery.failure:
            outcomes[failure.outcome] += 1
            outcomes[Outcome.NOT_SENT] += maps - applied - 1
            if failure.outcome != Outcome.OVERTAKEN:
                log.warning("map not applied", extra={"irs": name, "outcome": failure.outcome, "detail": str(failure)})
        for outcome, count in (+outcomes).items():
            record.outcomes[outcome] += count
            self._maps.labels(name, outcome).inc(count)
        if not applied:
            return
        symbols, losses = int(delivery.symbols.sum()), self._losses.labels(name)
        self._symbols.labels(name).inc(symbols)
        for loss_db in (losses_db := [abs(decibels(gain)) for gain in delivery.gains.tolist()]):
            losses.observe(loss_db)
        for stage, seconds in vars(delivery.times).items():
            self._stages[stage].observe(seconds / applied)
        now_s, number = time.time(), record.history[-1].number + 1 if record.history else 1
        means = 1e3 * delivery.times.total_s / applied, symbols / applied
        record.history.append(Sample(number, now_s, delivery.gain_loss_db, max(losses_db), *means))
        pair = delivery.surface.states_of(delivery.requested[-1]).copy(), delivery.states[-1].copy()
        record.last = LastMap(now_s, delivery.surface, *pair, delivery.receipts[-1], losses_db[-1])
