"""The result of sending maps."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shared import nulls, scores
from shared.arrays import Complexes, Flags, Floats, Integers, Requested, States
from shared.errors import InputError
from shared.link.outcomes import NotApplied, Outcome
from shared.maps.batching import batches, join
from shared.surface import Surface

MAX_REQUEST_MAPS = 1024
MAX_REQUEST_ELEMENTS = 262_144
PACKET_CODEC = "packet"  # on the digital channel, where a symbol is a bit


@dataclass
class StageTimes:
    """Seconds spent on all the maps of a delivery."""

    encode_s: float = 0.0
    link_s: float = 0.0
    transport_s: float = 0.0
    decode_s: float = 0.0
    total_s: float = 0.0

    def add(self, stage: str, seconds: float) -> None:
        setattr(self, stage, getattr(self, stage) + seconds)

    @contextmanager
    def measuring(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.add(stage, time.perf_counter() - start)


class Batch(NamedTuple):
    """Maps that follow one another, and what goes with each."""

    requested: Requested  # [N, H, W]
    first_index: int
    protected: Complexes | None = None  # [N, V, H, W], normalised


class Receipt(NamedTuple):
    """What one map cost, and how it went."""

    codec: str
    symbols: int
    frames: int
    target_missed: bool
    late_frames: int
    outcome: str = Outcome.APPLIED  # or unsure or dropped: the surface then kept the map that it had


class Write(NamedTuple):
    """One frame, as the IRS answered it."""

    map_index: int
    attempt: int  # from 1
    time_s: float  # since 1970, on the IRS's clock, once the surface had it
    outcome: str
    symbols: int
    states: States | None  # [H, W]: what the surface then held, unless the frame failed

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"states": None if self.states is None else self.states.tolist()}


@dataclass(frozen=True, repr=False)
class Delivery:
    """The maps that the surface took."""

    surface: Surface
    requested: Requested  # [N, H, W]
    states: States  # [N, H, W]: what the surface took
    receipts: Sequence[Receipt]  # one for each map
    times: StageTimes
    # Why the map after these was not applied. The maps after that one were not sent.
    failure: NotApplied | None = None
    common_phase: str = scores.CommonPhase.COUNTS  # as the maps are scored
    writes: Sequence[Write] = ()  # with `record_writes`
    protected: Complexes | None = None  # [N, V, H, W], normalised

    def __repr__(self) -> str:
        scored = f", {self.symbols.mean():.1f} symbols, {self.gain_loss_db:.2f} dB gain loss" if self.receipts else ""
        return f"Delivery({len(self.states)} maps, {self.surface}{scored})"

    @classmethod
    def of_parts(
        cls,
        surface: Surface,
        requested: Requested,
        parts: Iterable["Delivery"],
        common_phase: str,
        protected: Complexes | None = None,
    ) -> "Delivery":
        """The whole of `requested` [N, H, W], from its batches' deliveries. None of them is kept."""
        receipts, distinct, times = list[Receipt](), dict[Receipt, Receipt](), StageTimes()
        writes = list[Write]()

        def take(part: Delivery) -> States:
            receipts.extend(distinct.setdefault(each, each) for each in part.receipts)
            writes.extend(part.writes)
            for stage, seconds in vars(part.times).items():
                times.add(stage, seconds)
            return part.states

        return cls(surface, requested, join(map(take, parts)), receipts, times, None, common_phase, writes, protected)

    @cached_property
    def gains(self) -> Floats:
        """[N]: each map's power gain relative to the requested map."""
        return np.concatenate([scores.gains(*pair, self.surface, self.common_phase) for pair in self._pairs()])

    @cached_property
    def error_ratios(self) -> Floats:
        """[N]: each map's squared error over its energy; NaN for an all-zero map."""
        return np.concatenate([scores.error_ratios(self.surface.states_of(x), y) for x, y in self._pairs()])

    @property
    def gain_loss_db(self) -> float:
        return scores.gain_loss_db(self.gains)

    @property
    def nmse_db(self) -> float | None:
        return scores.nmse_db(self.error_ratios)

    @property
    def leak_db(self) -> float | None:
        """Into the protected channels, if there are any."""
        if self.protected is None:
            return None
        return scores.decibels(nulls.leaks(self.states, self.protected, self.surface).mean())

    @property
    def error_sidelobes_db(self) -> float:
        """No null is kept below this level, except by chance."""
        levels = [nulls.error_sidelobes(self.surface.states_of(x), y, self.surface) for x, y in self._pairs()]
        return scores.decibels(np.concatenate(levels).mean())

    @property
    def symbols(self) -> Integers:
        """[N]: all the symbols that each map cost."""
        return np.array([receipt.symbols for receipt in self.receipts])

    @property
    def target_missed(self) -> Flags:
        """[N]: the maps for which the loss target could not be met."""
        return np.array([receipt.target_missed for receipt in self.receipts])

    def summary(self) -> dict[str, Any]:
        """What `--json` prints. docs/command-line.md describes each field."""
        outcomes = Counter(receipt.outcome for receipt in self.receipts)
        return {
            "version": 1,
            "maps": len(self.states),
            "shape": list(self.surface.shape),
            "bits": self.surface.bits,
            **({"board": self.surface.board.id} if self.surface.board else {}),
            "codecs": dict(Counter(receipt.codec for receipt in self.receipts)),
            "symbols": float(self.symbols.mean()),
            **({"bytes": float(self.symbols.mean()) / 8} if self.receipts[0].codec == PACKET_CODEC else {}),
            "gain_loss_db": self.gain_loss_db,
            "worst_gain_loss_db": scores.gain_loss_db(self.gains.min(keepdims=True)),
            "nmse_db": self.nmse_db,
            "error_sidelobes_db": self.error_sidelobes_db,
            **({} if self.protected is None else {"leak_db": self.leak_db}),
            "silent_maps": sum(not receipt.symbols for receipt in self.receipts),
            "resent_maps": sum(receipt.frames > 1 for receipt in self.receipts),
            "unsure_maps": outcomes[Outcome.UNSURE],
            "dropped_maps": outcomes[Outcome.DROPPED],
            **({"unconfirmed_maps": outcomes[Outcome.SENT]} if outcomes[Outcome.SENT] else {}),
            "target_missed_maps": int(self.target_missed.sum()),
            "late_frames": sum(receipt.late_frames for receipt in self.receipts),
            "times": asdict(self.times),
        }

    def _pairs(self) -> Iterator[tuple[Requested, States]]:
        return zip(batches(self.requested), batches(self.states), strict=True)


def describe_failure(error: Exception, confirmed: int, maps: int) -> str:
    moved = isinstance(error, NotApplied) and error.surface_moved
    return f"{error} ({confirmed} of {maps} maps confirmed{'; the surface has or may have moved' if moved else ''})"


def check_request_size(maps: int, surface: Surface) -> None:
    if maps > MAX_REQUEST_MAPS or maps * surface.elements > MAX_REQUEST_ELEMENTS:
        raise InputError(
            f"a request holds at most {MAX_REQUEST_MAPS} maps and {MAX_REQUEST_ELEMENTS} elements: split it"
        )
