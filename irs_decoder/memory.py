"""This process's resident memory: measuring it, and giving it back."""

import ctypes
import mmap
import os
import platform
import re
import resource
import sys
from functools import cache
from pathlib import Path

LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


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
