"""The IRS's latency and memory budgets, and what its work is expected to take of them."""

import math
from dataclasses import dataclass

from shared.errors import InputError

SPARE_MIB = 8.0  # beside any estimate: for the servers, and for library code that is paged in


@dataclass(frozen=True)
class Budgets:
    latency_ms: float = 20.0  # from a frame's arrival until it is handed to the surface's driver
    memory_mib: float = 128.0  # the process's peak resident memory

    def __post_init__(self) -> None:
        if not (0 < self.latency_ms < math.inf and 0 < self.memory_mib < math.inf):
            raise InputError("the latency and memory budgets must be positive numbers")


def graph_mib(file_bytes: int) -> float:
    """The most that ONNX Runtime takes to load a graph: for its operators if small, for its weights if large."""
    file_mib = file_bytes / 2**20
    return max(min(24 * file_mib, 6), 4 * file_mib)
