"""How the codecs use the CPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits


def use_threads(count: int = 1) -> None:
    """The encoders' arrays are small: more threads than one mostly spin, and slow down an IRS on the same machine."""
    torch.set_num_threads(count)
    threadpool_limits(count)
    os.environ["OPENBLAS_NUM_THREADS"] = str(count)  # for the copy that the compiled kernels load later


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Tiny gradients otherwise slow a CPU down severalfold."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
