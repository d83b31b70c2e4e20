"""Bits over the link, with Sionna's 5G codes and Gray QAM."""

import io
import math
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
import torch
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder
from sionna.phy.fec.polar import Polar5GDecoder, Polar5GEncoder
from sionna.phy.mapping import Demapper, Mapper
from torch import Tensor
from torch.nn import functional

from psi_codecs.scatter import scattered_order
from shared.arrays import Floats, States
from shared.link.channel import LinkModel, random_draw

DEPTHS = (1, 2, 3, 4, 5)  # bits on each real symbol: QPSK to 1024-QAM
MIN_BLOCK_BITS = 12
# The basis sequences of the (32, K) Reed-Muller code for short blocks: 3GPP TS 38.212, table 5.3.3.3-1, by column.
SHORT_CODE_BASIS = (
    0xFFFFFFFF, 0xCC95A5D2, 0x5A7089BE, 0x39CC64B6, 0x07C3E38E, 0x003FF07E,
    0x2671B8CE, 0x0DAF22D6, 0x371843BE, 0x62ED85B2, 0xFFFF0F42,
)  # fmt: skip
MAX_SHORT_BITS, SHORT_CODED_BITS = len(SHORT_CODE_BASIS), 32
MAX_LDPC_BLOCK_BITS = 3800
MAX_POLAR_CODED_BITS = 512  # past this, LDPC does as well and decodes sooner
EXHAUSTIVE_BITS = 16  # up to here, every codeword is tried
LIST_SIZE, LDPC_ITERATIONS = 8, 25

Transform = Callable[[Tensor], Tensor]


@cache
def _constellation(depth: int) -> tuple[Mapper, Demapper]:
    """A square Gray QAM is one Gray PAM on each of I and Q, which also suits an odd symbol count."""
    return Mapper("pam", depth), Demapper("app", "pam", depth)


def _modulate(bits: Tensor, depth: int) -> Floats:
    symbols: Floats = _constellation(depth)[0](bits).real.numpy()
    return symbols


def _log_odds(received: Floats, reliability: Floats, depth: int) -> Tensor:
    """Both [N, k] -> log(p1 / p0) of each bit [N, k * depth]."""
    trust = torch.from_numpy(reliability).clamp(1e-6, 1 - 1e-6)
    unbiased = (torch.from_numpy(received) / trust).to(torch.complex64)
    odds: Tensor = _constellation(depth)[1](unbiased, 2 * (1 - trust) / trust)  # Sionna's noise is per I/Q sample
    return odds


@cache
def information_bits(link: LinkModel, depth: int) -> float:
    """What one real symbol can carry to a decoder that takes its bits one at a time."""
    rng = np.random.default_rng(0)
    bits, draw = (torch.from_numpy(rng.integers(2, size=(500, 8 * depth))).float(), random_draw([link] * 500, 8, rng))
    odds = _log_odds(draw.receive(_modulate(bits, depth)), draw.reliability, depth)
    return depth * (1 - functional.binary_cross_entropy_with_logits(odds, bits).item() / math.log(2))


@lru_cache(maxsize=8)
def _code(kind: str, bits: int, coded_bits: int) -> tuple[Transform, Transform]:
    """An encoder and a decoder of blocks. After a failure the decoder gives its best guess."""
    if kind == "uncoded":
        return (lambda block: block), (lambda odds: (odds > 0).float())
    if kind == "short":
        basis = torch.tensor(SHORT_CODE_BASIS[:bits])[:, None] >> SHORT_CODED_BITS - 1 - torch.arange(coded_bits) & 1
        return _with_exhaustive_decoder(lambda block: block @ basis.float() % 2, bits)
    if kind == "polar":
        with redirect_stdout(io.StringIO()):  # it prints that 12 to 19 bits get no parity-check bits
            encoder = Polar5GEncoder(bits, coded_bits)
        decoder = Polar5GDecoder(encoder, "SCL", list_size=LIST_SIZE)
    else:
        encoder = LDPC5GEncoder(bits, coded_bits)
        decoder = LDPC5GDecoder(encoder, num_iter=LDPC_ITERATIONS)
    return (encoder, decoder) if bits > EXHAUSTIVE_BITS else _with_exhaustive_decoder(encoder, bits)


def _with_exhaustive_decoder(encoder: Transform, bits: int) -> tuple[Transform, Transform]:
    blocks = (torch.arange(1 << bits)[:, None] >> torch.arange(bits) & 1).float()
    codewords = blocks @ encoder(torch.eye(bits)) % 2
    return encoder, lambda odds: blocks[torch.cat([(part @ codewords.T).argmax(1) for part in odds.split(64)])]


@dataclass(frozen=True)
class Modem:
    """Carries `bits` bits in `symbols` symbols. Room that the code cannot use is filled with repeats."""

    code: str  # short, polar, ldpc or uncoded
    depth: int
    bits: int
    symbols: int

    def __str__(self) -> str:
        return f"{self.code}, {'QPSK' if self.depth == 1 else f'{4**self.depth}-QAM'}"

    @cached_property
    def _block(self) -> tuple[int, int, int]:
        """The number of blocks, and each one's bits before and after coding."""
        if self.code == "uncoded":
            return 1, self.bits, self.bits
        if self.code == "short":
            return 1, self.bits, min(self.symbols * self.depth, SHORT_CODED_BITS)
        count = math.ceil(self.bits / MAX_LDPC_BLOCK_BITS)
        bits, room = max(math.ceil(self.bits / count), MIN_BLOCK_BITS), self.symbols * self.depth // count
        return count, bits, min(room, MAX_POLAR_CODED_BITS if self.code == "polar" else 5 * bits - 1)

    @property
    def is_possible(self) -> bool:
        count, bits, coded_bits = self._block
        if self.code == "polar":
            check_bits = 6 if bits < 20 else 11
            return (
                count == 1
                and bits + check_bits < coded_bits
                and self.symbols * self.depth <= max(MAX_POLAR_CODED_BITS, 8 * bits)
            )
        return bits <= 0.92 * coded_bits if self.code == "ldpc" else bits <= self.symbols * self.depth

    @cached_property
    def _places(self) -> Tensor:
        """The coded bit [k * depth] that each place in the frame carries, interleaved."""
        count, _, coded_bits = self._block
        return torch.from_numpy(scattered_order(self.symbols * self.depth) % (count * coded_bits))

    def _scrambling(self, frames: int) -> Tensor:
        """Makes all points of the constellation equally likely, whatever the maps."""
        return torch.from_numpy(np.random.default_rng(0).integers(2, size=(frames, len(self._places)))).float()

    def transmit(self, payload: States) -> Floats:
        """Bits [N, bits] -> symbols [N, k]."""
        count, bits, coded_bits = self._block
        blocks = functional.pad(torch.from_numpy(payload).float(), (0, count * bits - self.bits)).reshape(-1, bits)
        coded = _code(self.code, bits, coded_bits)[0](blocks).reshape(len(payload), -1)
        return _modulate((coded[:, self._places] + self._scrambling(len(payload))) % 2, self.depth)

    def receive(self, received: Floats, reliability: Floats) -> States:
        """Both [N, k] -> bits [N, bits]."""
        (count, bits, coded_bits), frames = self._block, len(received)
        odds = _log_odds(received, reliability, self.depth) * (1 - 2 * self._scrambling(frames))
        combined = torch.zeros(frames, count * coded_bits).index_add(1, self._places, odds)
        decoded = _code(self.code, bits, coded_bits)[1](combined.reshape(-1, coded_bits))
        return decoded.reshape(frames, -1)[:, : self.bits].numpy().astype(np.uint8)
