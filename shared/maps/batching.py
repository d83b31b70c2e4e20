"""Stacks of maps of any length, in bounded memory: a long one lives in a file, and is walked in batches."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from shared.errors import InputError

BATCH_MAPS, BATCH_ELEMENTS = 256, 65_536  # a quarter of what a request may hold, so that progress shows
RESIDENT_BYTES = 8 << 20

Value = TypeVar("Value", bound=np.generic)


def batch_size(elements: int) -> int:
    """How many maps of so many elements are worked on together."""
    return max(min(BATCH_MAPS, BATCH_ELEMENTS // elements), 1)


def batch_counts(count: int, size: int) -> Iterator[int]:
    """`count`, in parts of `size` and a last one."""
    return (min(size, count - start) for start in range(0, count, size))


def batches(stack: NDArray[Value]) -> Iterator[NDArray[Value]]:
    """A stack [N, ...] in batches [n, ...]."""
    size = batch_size(max(stack[:1].size, 1))
    return (stack[start : start + size] for start in range(0, len(stack), size))


def join(parts: Iterable[NDArray[Value]]) -> NDArray[Value]:
    """One or more batches [n, ...] of one type as a stack [N, ...]. A long one is mapped from a temporary file."""
    rest = iter(parts)
    first, second = next(rest), next(rest, None)
    if second is None:
        return np.array(first, order="C")
    with tempfile.SpooledTemporaryFile(RESIDENT_BYTES) as file:
        for part in itertools.chain([first, second], rest):
            try:
                file.write(part.tobytes())
                file.flush()
            except OSError as error:
                where = f"{tempfile.gettempdir()}, where long stacks of maps are kept (TMPDIR names another)"
                raise InputError(f"cannot write to {where}: {error.strerror}") from None
        is_long = file.tell() > RESIDENT_BYTES
        file.seek(0)
        flat = np.memmap(file, first.dtype, "r+") if is_long else np.frombuffer(bytearray(file.read()), first.dtype)
    return np.asarray(flat).reshape(-1, *first.shape[1:])
