"""Loading every compiled kernel ahead of the first map. `python -m psi_codecs.kernels` does it after an install."""

import importlib

# Between them, these import all the modules that have kernels.
MODULES = "psi_codecs.beam.candidates", "psi_codecs.packets.encoder", "psi_codecs.track.follower"


def load_kernels() -> None:
    """The first time, they take some seconds to compile."""
    for name in MODULES:
        importlib.import_module(name)


if __name__ == "__main__":
    load_kernels()
