"""The attention modules that the GAPSCN paper compares, in one dimension. All map [N, C, L] to itself."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

TILE = 8


def _squeeze_and_excite(channels: int) -> nn.Sequential:
    hidden = max(channels // 4, 1)
    return nn.Sequential(nn.Conv1d(channels, hidden, 1), nn.ReLU(), nn.Conv1d(hidden, channels, 1))


class _PooledGate(nn.Module):
    """A gate along the last axis, from the mean and the maximum across the other."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv1d(2, 1, 7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        gate: Tensor = self.conv(torch.stack([x.mean(dim=1), x.amax(dim=1)], dim=1))
        return x * gate.sigmoid()


class GlobalAttention(nn.Module):
    """Gates along space, along channels and on both jointly, with no pooling, summed."""

    def __init__(self, channels: int, length: int, joint: bool = True) -> None:
        super().__init__()
        self.spatial, self.channel = nn.Conv1d(channels, channels, 1), nn.Linear(length, length)
        # A 1 x 1 2-D convolution of one plane is one weight and one bias.
        self.joint = nn.Parameter(torch.tensor([1.0, 0.0])) if joint else None

    def forward(self, x: Tensor) -> Tensor:
        gates: Tensor = self.spatial(x).sigmoid() + self.channel(x).sigmoid()
        if self.joint is not None:
            gates = gates + (self.joint[0] * x + self.joint[1]).sigmoid()
        return x * gates


class SqueezeExcite(nn.Module):
    """SE, or with `tiled` TSE, which pools over tiles and not over the whole length."""

    def __init__(self, channels: int, length: int, tiled: bool = False) -> None:
        super().__init__()
        self.excite, self.tile = _squeeze_and_excite(channels), min(TILE, length) if tiled else length

    def forward(self, x: Tensor) -> Tensor:
        gates: Tensor = self.excite(functional.avg_pool1d(x, self.tile, ceil_mode=True)).sigmoid()
        return x * gates.repeat_interleave(self.tile, dim=2)[..., : x.shape[2]]


class Cbam(nn.Module):
    """Channel attention, then spatial attention."""

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        self.excite, self.spatial = _squeeze_and_excite(channels), _PooledGate()

    def forward(self, x: Tensor) -> Tensor:
        pooled = self.excite(torch.stack([x.mean(dim=2), x.amax(dim=2)], dim=2))
        gated: Tensor = self.spatial(x * pooled.sum(dim=2, keepdim=True).sigmoid())
        return gated


class Triplet(nn.Module):
    """Triplet attention. One-dimensional data has two axes to rotate, so there are two branches."""

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        self.spatial, self.channel = _PooledGate(), _PooledGate()

    def forward(self, x: Tensor) -> Tensor:
        mean: Tensor = (self.spatial(x) + self.channel(x.mT).mT) / 2
        return mean


ATTENTIONS: dict[str, Callable[[int, int], nn.Module]] = {
    "global": GlobalAttention,
    "no-global-branch": lambda channels, length: GlobalAttention(channels, length, joint=False),
    "se": SqueezeExcite,
    "tse": lambda channels, length: SqueezeExcite(channels, length, tiled=True),
    "cbam": Cbam,
    "triplet": Triplet,
}
