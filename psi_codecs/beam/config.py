"""The beam codec's settings, as a bundle's manifest stores them."""

import bisect
from operator import attrgetter
from typing import Self

from pydantic import BaseModel, Field, model_validator

MAX_BEAMS = 16
FAILURE_SHARE = 0.6  # a frame has failed if it delivers less of the gain that its beams would on a perfect link


class Tier(BaseModel, frozen=True):
    """The decoder's effort for frames of `min_symbols` and more. Each tier is one ONNX graph."""

    min_symbols: int
    beams: int = Field(ge=1, le=MAX_BEAMS)
    # One entry for each Gauss-Newton step: one after each new beam, then any further ones. A step's
    # linear solve sums 2^entry terms of a Neumann series.
    doublings: tuple[int, ...]
    series_step: float | None  # none: the largest that is sure to converge, which costs five operators
    model_error: float  # the power of beams not found yet, which limits the trust in any one symbol
    first_error: float = 0.13  # the same, in the search for the first beam
    # Amplitudes are sent to this power. Below 1, weak beams are easier to find.
    emphasis: float = Field(default=1.0, gt=0, le=2)

    @property
    def finds_curvature(self) -> bool:
        """Whether it looks for a near-field curvature, which takes about 24 symbols to find."""
        return self.beams >= 3


class BeamConfig(BaseModel, frozen=True):
    tiers: tuple[Tier, ...] = (
        Tier(min_symbols=1, beams=1, doublings=(4, 4), series_step=None, model_error=0.005, first_error=0.005),
        Tier(min_symbols=15, beams=2, doublings=(3, 5, 5), series_step=None, model_error=0.06),
        Tier(min_symbols=24, beams=3, doublings=(3, 4, 4, 4), series_step=0.55, model_error=0.065),
        Tier(min_symbols=36, beams=4, doublings=(2, 3, 3, 4), series_step=0.6, model_error=0.075, emphasis=0.85),
        Tier(min_symbols=60, beams=6, doublings=(4,) * 7, series_step=None, model_error=0.065, emphasis=0.8),
        Tier(min_symbols=88, beams=11, doublings=(5,) * 12, series_step=None, model_error=0.02, emphasis=0.8),
        Tier(min_symbols=150, beams=16, doublings=(5,) * 18, series_step=None, model_error=0.02, emphasis=0.75),
    )
    encoder_width: int = 32
    encoder_depth: int = 2
    gate_width: int = 16
    confidence_width: int = 48
    forecasts_failure: bool = False  # the encoder of a bundle from release 0.1.0 does not

    @model_validator(mode="after")
    def _has_a_tier_for_every_length(self) -> Self:
        firsts = [tier.min_symbols for tier in self.tiers]
        if firsts[:1] != [1] or firsts != sorted(set(firsts)):
            raise ValueError("the tiers' min_symbols must rise from 1")
        return self

    def tier_index(self, symbols: int) -> int:
        return bisect.bisect_right(self.tiers, symbols, key=attrgetter("min_symbols")) - 1

    def tier_at(self, symbols: int) -> Tier:
        return self.tiers[self.tier_index(symbols)]
