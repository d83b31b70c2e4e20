"""What crosses the link: a stream's settings, its frames, and the IRS's answers."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from shared.arrays import Floats, States, Symbols
from shared.choices import choose
from shared.errors import InputError
from shared.link.channel import LinkModel
from shared.link.feedback import Feedback
from shared.scores import CommonPhase, Objective, decibels, gains
from shared.surface import Surface

MAX_AMPLITUDE = 1e4


@dataclass(frozen=True)
class StreamSettings:
    """What a codec is told beside the maps. It says nothing of any one map.

    The link and the length are the papers' prompt, s = {SNR, channel type, rate}.
    """

    surface: Surface  # for a board, its carrier
    symbols: int
    link: LinkModel = field(default_factory=LinkModel)  # as the sender believes it to be
    objective: str = Objective.GAIN
    max_loss_db: float | None = None  # none: the length is set, or nothing may be lost
    feedback: str = Feedback.STATES
    setting: Any = None  # in the lab: what a baseline's `tune` chose
    common_phase: str = CommonPhase.COUNTS

    def gains(self, requested: States, applied: States) -> Floats:
        """As the stream is scored: [N, H, W] twice -> [N]."""
        return gains(requested, applied, self.surface, self.common_phase)

    def loss_db(self, requested: States, applied: States) -> float:
        """Of one map [H, W]."""
        return abs(decibels(self.gains(requested[None], applied[None]).item()))

    def at(self, symbols: int) -> "StreamSettings":
        """The same at another length. It is written out since `dataclasses.replace` takes four times as long."""
        rest = self.link, self.objective, self.max_loss_db, self.feedback, self.setting, self.common_phase
        return StreamSettings(self.surface, symbols, *rest)

    def for_irs(self) -> "StreamSettings":
        """An IRS is not told the prompt. Of the link, it gets the SNR that the sender laid the frames out for."""
        told = self.symbols, self.link.snr_db, self.objective, self.common_phase
        return irs_settings(self.surface, *told)


@lru_cache(maxsize=256)
def irs_settings(surface: Surface, symbols: int, snr_db: float, objective: str, common_phase: str) -> StreamSettings:
    return StreamSettings(
        surface,
        symbols,
        LinkModel(snr_db),
        choose(Objective, objective),
        common_phase=choose(CommonPhase, common_phase),
    )


class Frame(NamedTuple):
    """Everything about one map that reaches the IRS."""

    codec_id: str
    settings: StreamSettings
    received: Symbols  # [k]: what left the link's receiver
    reliability: Floats  # [k] float32, in [0, 1]
    min_confidence: float = 0.0  # below it, the frame is declined as unsure
    feedback: str = Feedback.STATES  # with `none`, later frames do not wait for this one to be sent again
    lost: bool = False  # nothing arrived: the testbed only asks what the surface holds, to score the map
    step: int = 0  # in a tracked stream, the map's number, from 1. There, a frame of no symbols is silence
    kind: int = 0  # what the codec's header says beside the length. The sender has paid for it as a choice
    map_index: int = 0  # a radio's header has its last bits


def check_symbols(received: Symbols, reliability: Floats) -> None:
    if not np.abs(received).max(initial=0) < MAX_AMPLITUDE:
        raise InputError("a symbol is NaN, infinite or absurdly large")
    if not (reliability.min(initial=0) >= 0 and reliability.max(initial=0) <= 1):
        raise InputError("reliabilities must be from 0 to 1")


class Answer(NamedTuple):
    """What became of a frame."""

    outcome: str
    detail: str = ""
    states: States | None = None  # [H, W]: what the surface holds, unless the frame was refused or late
    decode_s: float = 0.0
    copies: int = 1  # that the link carried, of which all but the last were lost
    in_doubt: bool = False  # it was not confirmed, but may have been applied
    time_s: float = 0.0  # since 1970, on the IRS's clock, once the surface had it
    confidence: float = 1.0  # the decoder's. It stays at the IRS

    def heard_with(self, feedback: str) -> "Answer | None":
        """As much as the base station may act on."""
        if feedback == Feedback.NONE:
            return None
        return self if feedback == Feedback.STATES else Answer(self.outcome)
