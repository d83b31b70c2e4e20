"""The IRS's latency and memory budgets, and what it measures against them."""

import ctypes
import math
import platform
import re
import resource
import sys
from dataclasses import dataclass
from pathlib import Path

from shared.errors import InputError

# A graph in ONNX Runtime takes about this many times its file's size while it loads.
LOADING_FACTOR = 3
# The most that frames of a surface take, with their tables and caches, as `psilink bench --soak` measures it.
FRAME_BASE_MIB, FRAME_MIB_PER_ELEMENT = 4.0, 1.25 / 1024


@dataclass(frozen=True)
class Budgets:
    latency_ms: float = 20.0  # from a frame's arrival until it is handed to the surface's driver
    memory_mib: float = 128.0  # the process's peak resident memory

    def __post_init__(self) -> None:
        if not (0 < self.latency_ms < math.inf and 0 < self.memory_mib < math.inf):
            raise InputError("the latency and memory budgets must be positive numbers")

    def check_room(self, what: str, more_mib: float) -> None:
        if (needed_mib := memory_mib() + more_mib) > self.memory_mib:
            raise InputError(
                f"{what} would take the IRS to {needed_mib:.0f} MiB, over its memory budget of {self.memory_mib:g} MiB"
            )

    def max_elements(self) -> int:
        """The largest surface that fits beside what the process holds now."""
        return int((self.memory_mib - memory_mib() - FRAME_BASE_MIB) / FRAME_MIB_PER_ELEMENT)


def _status_mib(field: str) -> float:
    if sys.platform == "linux":  # where getrusage would count the parent's memory at the fork too
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def memory_mib() -> float:
    """This process's resident memory; its peak, where the system tells no more."""
    return _status_mib("VmRSS")


def peak_memory_mib() -> float:
    return _status_mib("VmHWM")


def use_one_heap() -> None:
    """glibc gives each thread a heap that keeps its own peak, and gRPC may serve a stream from any thread."""
    if platform.libc_ver()[0] == "glibc":
        m_arena_max = -8
        ctypes.CDLL(None).mallopt(m_arena_max, 1)
