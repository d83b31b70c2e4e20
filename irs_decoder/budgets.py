"""The IRS's budgets."""

from dataclasses import dataclass

from shared.errors import InputError

# The memory budget, unless one is given: for the shipped models up to 64x64, and for anything else.
USUAL_MEMORY_MIB, LARGE_MEMORY_MIB = 128.0, 192.0
USUAL_ELEMENTS = 64 * 64


@dataclass(frozen=True)
class Budgets:
    latency_ms: float = 20.0  # from a frame's arrival until it is handed to the surface's driver
    memory_mib: float | None = None  # the process's peak resident memory
    driver_ms: float = 5000.0  # for one write

    def __post_init__(self) -> None:
        if not all(0 < each < 1e9 for each in vars(self).values() if each is not None):
            raise InputError("the latency, memory and driver budgets must be positive numbers")
