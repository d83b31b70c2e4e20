"""How the codecs use the CPU."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

# Between them, these import every compiled kernel.
KERNEL_MODULES = "psi_codecs.beam.candidates", "psi_codecs.packets.encoder", "psi_codecs.track.follower"


def load_kernels() -> None:
    """So that no map waits for them. The first time after an install, they take some seconds to compile."""
    for name in KERNEL_MODULES:
        importlib.import_module(name)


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
