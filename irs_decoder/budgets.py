"""The IRS's budgets. Those that are not given grow with the surface."""

from dataclasses import dataclass

from shared.errors import InputError

USUAL_MEMORY_MIB, LARGE_MEMORY_MIB, HUGE_MEMORY_MIB = 128.0, 192.0, 288.0  # your own models get the second at least
USUAL_ELEMENTS, LARGE_ELEMENTS = 64 * 64, 128 * 128  # the most for the first two
USUAL_LATENCY_MS = 20.0  # for up to LARGE_ELEMENTS, and in proportion beyond


@dataclass(frozen=True)
class Budgets:
    latency_ms: float | None = None  # from a frame's arrival until it is handed to the surface's driver
    memory_mib: float | None = None  # the process's peak resident memory
    driver_ms: float = 5000.0  # for one write

    def __post_init__(self) -> None:
        if not all(0 < each < 1e9 for each in vars(self).values() if each is not None):
            raise InputError("the latency, memory and driver budgets must be positive numbers")


def default_latency_ms(elements: int) -> float:
    return USUAL_LATENCY_MS * max(elements / LARGE_ELEMENTS, 1)


def default_memory_mib(elements: int) -> float:
    if elements <= USUAL_ELEMENTS:
        return USUAL_MEMORY_MIB
    return LARGE_MEMORY_MIB if elements <= LARGE_ELEMENTS else HUGE_MEMORY_MIB
