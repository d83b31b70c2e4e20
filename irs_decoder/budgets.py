"""The IRS's latency and memory budgets, and what it measures against them."""

import ctypes
import math
import mmap
import os
import platform
import re
import resource
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from shared.errors import InputError

SPARE_MIB = 5.0  # beside any estimate: for the servers, and for library code that is paged in
LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@dataclass(frozen=True)
class Budgets:
    latency_ms: float = 20.0  # from a frame's arrival until it is handed to the surface's driver
    memory_mib: float = 128.0  # the process's peak resident memory

    def __post_init__(self) -> None:
        if not (0 < self.latency_ms < math.inf and 0 < self.memory_mib < math.inf):
            raise InputError("the latency and memory budgets must be positive numbers")


def network_frame_mib(elements: int) -> float:
    """What one frame takes in a decoder that has no tables to judge by."""
    return min(elements / 300, 19)


def packet_mib(elements: int) -> float:
    return 1 + elements / 4000


def graph_mib(file_bytes: int) -> float:
    """The most that ONNX Runtime takes to load a graph: for its operators if small, for its weights if large."""
    file_mib = file_bytes / 2**20
    return max(min(24 * file_mib, 6), 4 * file_mib)


def memory_mib() -> float:
    """This process's resident memory; its peak, where the system tells no more."""
    if sys.platform != "linux":
        return peak_memory_mib()
    return int(os.pread(_statm(), 64, 0).split()[1]) * resource.getpagesize() / 2**20


@cache
def _statm() -> int:
    return os.open("/proc/self/statm", os.O_RDONLY)


def peak_memory_mib() -> float:
    if sys.platform == "linux":  # where getrusage would count the parent's memory at the fork too
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def return_free_memory() -> None:
    if LIBC:
        LIBC.malloc_trim(0)


def unmap_start_up_code() -> None:
    """Drop the libraries' code from resident memory. Most of it ran only at start-up; the rest is paged in again."""
    if LIBC:
        for start, end in re.findall(
            r"^(\w+)-(\w+) r-xp .* /.*\.so", Path("/proc/self/maps").read_text(), re.MULTILINE
        ):
            first, last = int(start, 16), int(end, 16)
            LIBC.madvise(ctypes.c_void_p(first), ctypes.c_size_t(last - first), mmap.MADV_DONTNEED)


def use_one_heap() -> None:
    """glibc gives each thread a heap that keeps its own peak, and gRPC may serve a stream from any thread."""
    if LIBC:
        m_arena_max = -8
        LIBC.mallopt(m_arena_max, 1)
