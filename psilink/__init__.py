"""psilink gets phase maps to a reflecting surface over a narrow, noisy control link.

`Client` talks to running nodes, and `Simulator` does the same work in this process. `compress` and
`decompress` make and read packets for a reliable link. `encode` and `decode` are for a PHY of your own.
`evaluate`, `plot`, `Link` and `export` are the lab.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from psilink.client import Client
    from psilink.digital import compress, decompress
    from psilink.files.boards import read_board
    from psilink.lab.evaluate.channels import Channels
    from psilink.lab.evaluation import Evaluation, evaluate, plot
    from psilink.lab.own_networks import Link, export
    from psilink.radio.decoder import Decoder, decode
    from psilink.radio.encoder import Encoder, encode
    from psilink.sender import Session
    from psilink.simulator import Simulator
    from shared.boards.board import Board
    from shared.delivery import Delivery
    from shared.errors import InputError, NodeError
    from shared.link.outcomes import NotApplied

__all__ = [
    "Board",
    "Channels",
    "Client",
    "Decoder",
    "Delivery",
    "Encoder",
    "Evaluation",
    "InputError",
    "Link",
    "NodeError",
    "NotApplied",
    "Session",
    "Simulator",
    "compress",
    "decode",
    "decompress",
    "encode",
    "evaluate",
    "export",
    "plot",
    "read_board",
]

# Imported on first use, so that the command line starts quickly and an IRS needs no torch.
_MODULES = {
    "Client": "psilink.client",
    "Session": "psilink.sender",
    "Simulator": "psilink.simulator",
    "compress": "psilink.digital",
    "decompress": "psilink.digital",
    "Encoder": "psilink.radio.encoder",
    "encode": "psilink.radio.encoder",
    "Decoder": "psilink.radio.decoder",
    "decode": "psilink.radio.decoder",
    "Channels": "psilink.lab.evaluate.channels",
    **dict.fromkeys(("Evaluation", "evaluate", "plot"), "psilink.lab.evaluation"),
    **dict.fromkeys(("Link", "export"), "psilink.lab.own_networks"),
    "read_board": "psilink.files.boards",
    "Board": "shared.boards.board",
    "Delivery": "shared.delivery",
    "InputError": "shared.errors",
    "NodeError": "shared.errors",
    "NotApplied": "shared.link.outcomes",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'psilink' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
