"""The IRS's latency and memory budgets, and what it measures against them."""

import re
import resource
import sys
from dataclasses import dataclass
from pathlib import Path

from shared.errors import InputError


@dataclass(frozen=True)
class Budgets:
    latency_ms: float = 20.0  # for one frame: decoder and surface
    memory_mib: float = 128.0  # the process's peak resident memory

    def __post_init__(self) -> None:
        if not (0 < self.latency_ms < float("inf") and 0 < self.memory_mib < float("inf")):
            raise InputError("the latency and memory budgets must be positive numbers")


def peak_memory_mib() -> float:
    """This process's peak resident memory."""
    if sys.platform == "linux":  # where getrusage would count the parent's memory at the fork too
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
