"""The result of sending maps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shared import scores
from shared.arrays import Flags, Floats, Integers, States
from shared.errors import InputError
from shared.outcomes import NotApplied
from shared.surface import Surface

# A request may hold this much. `batches` stays well below it, so that progress shows.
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


class Receipt(NamedTuple):
    """What one map cost, and how it went."""

    codec: str
    symbols: int
    frames: int
    target_missed: bool
    late_frames: int


@dataclass(frozen=True)
class Delivery:
    """The maps that the surface took."""

    surface: Surface
    requested: States  # [N, H, W]
    states: States  # [N, H, W]: what the surface took
    receipts: Sequence[Receipt]  # one for each map
    times: StageTimes
    # Why the map after these was not applied. The maps after that one were not sent.
    failure: NotApplied | None = None

    @classmethod
    def join(cls, parts: Sequence["Delivery"]) -> "Delivery":
        return cls(
            parts[0].surface,
            np.concatenate([part.requested for part in parts]),
            np.concatenate([part.states for part in parts]),
            [receipt for part in parts for receipt in part.receipts],
            StageTimes(*map(sum, zip(*(astuple(part.times) for part in parts), strict=True))),
            parts[-1].failure,
        )

    @cached_property
    def gains(self) -> Floats:
        """[N]: each map's power gain relative to the requested map."""
        return np.concatenate(
            [scores.gains(self.requested[at], self.states[at], self.surface) for at in self._batches()]
        )

    @cached_property
    def error_ratios(self) -> Floats:
        """[N]: each map's squared error over its energy; NaN for an all-zero map."""
        return np.concatenate([scores.error_ratios(self.requested[at], self.states[at]) for at in self._batches()])

    @property
    def gain_loss_db(self) -> float:
        return scores.gain_loss_db(self.gains)

    @property
    def nmse_db(self) -> float | None:
        return scores.nmse_db(self.error_ratios)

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
        return {
            "version": 1,
            "maps": len(self.states),
            "shape": list(self.surface.shape),
            "bits": self.surface.bits,
            "codecs": dict(Counter(receipt.codec for receipt in self.receipts)),
            "symbols": float(self.symbols.mean()),
            **({"bytes": float(self.symbols.mean()) / 8} if self.receipts[0].codec == PACKET_CODEC else {}),
            "gain_loss_db": self.gain_loss_db,
            "worst_gain_loss_db": scores.gain_loss_db(self.gains.min(keepdims=True)),
            "nmse_db": self.nmse_db,
            "resent_maps": sum(receipt.frames > 1 for receipt in self.receipts),
            "target_missed_maps": int(self.target_missed.sum()),
            "late_frames": sum(receipt.late_frames for receipt in self.receipts),
            "times": asdict(self.times),
        }

    def _batches(self) -> Iterator[slice]:
        return batches(len(self.states), self.surface)


def check_request_size(maps: int, surface: Surface) -> None:
    if maps > MAX_REQUEST_MAPS or maps * surface.elements > MAX_REQUEST_ELEMENTS:
        raise InputError(
            f"a request holds at most {MAX_REQUEST_MAPS} maps and {MAX_REQUEST_ELEMENTS} elements: split it"
        )


def batches(count: int, surface: Surface) -> Iterator[slice]:
    """`count` maps, in runs that take bounded memory and fit a request."""
    size = min(MAX_REQUEST_MAPS, MAX_REQUEST_ELEMENTS // surface.elements) // 4
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
