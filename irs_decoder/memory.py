"""This process's resident memory, library code included."""

import ctypes
import mmap
import platform
import re
import sys
from pathlib import Path

LIBC = ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h
MIB = 2**20
PAGE_COUNTS = Path("/proc/self/statm")


def memory_mib() -> float:
    if sys.platform == "linux":
        return int(PAGE_COUNTS.read_bytes().split()[1]) * mmap.PAGESIZE / MIB
    import psutil

    return float(psutil.Process().memory_info().rss / MIB)


def peak_memory_mib() -> float:
    """psutil knows the peak on Windows alone. On Linux, getrusage would count the parent's memory at the fork."""
    if sys.platform == "linux":
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    if sys.platform == "win32":
        import psutil

        return float(psutil.Process().memory_info().peak_wset / MIB)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MIB  # in bytes, on macOS


def return_free_memory() -> None:
    if LIBC:
        LIBC.malloc_trim(0)


def use_one_heap() -> None:
    """Left alone, glibc gives each thread a heap, and a large array leaves a hole in it that stays resident."""
    if LIBC:
        LIBC.mallopt(M_ARENA_MAX, 1)
    keep_freed_arrays(up_to_mib=0.5)


def keep_freed_arrays(up_to_mib: float) -> None:
    """Their memory is used again. A larger array goes back to the system, and the next one pays for fresh pages."""
    if LIBC:
        LIBC.mallopt(M_MMAP_THRESHOLD, int(up_to_mib * MIB))
        LIBC.mallopt(M_TRIM_THRESHOLD, int(2 * up_to_mib * MIB))
