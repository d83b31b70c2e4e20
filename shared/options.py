"""How maps are to be sent. The HTTP body derives from this; the proto and the command line are tested against it."""

import math
import secrets
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from shared.choices import choose
from shared.errors import InputError
from shared.link.channel import LinkModel
from shared.link.feedback import Feedback
from shared.scores import CommonPhase, Objective

AUTO_CODEC = "auto"
DIGITAL_CHANNEL = "digital"
MAX_DROP, MAX_DELAY_MS = 0.9, 1000.0
MAX_LEAD_MAPS = 1000
MAX_DWELL_MS = 3_600_000
DEFAULT_MAX_LOSS_DB = 1.0
MAX_LOSS_LIMIT_DB = 100.0


def _option(default: Any, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True, kw_only=True)
class SendOptions:
    """Give at most one of `rate`, `symbols` and `max_loss_db`; with none, the loss target is 1 dB."""

    codec: str | None = _option(None, "The codec's name. Default: your own model if one fits, else auto.")
    rate: float | None = _option(None, "A set length, in symbols per element.")
    symbols: int | None = _option(None, "A set length, in symbols per map.")
    max_loss_db: float | None = _option(None, "Use the fewest symbols that keep this mean gain loss. Default: 1.")
    max_leak_db: float | None = _option(None, "Also keep the mean leak into the protected channels below this.")
    snr_db: float = _option(LinkModel.snr_db, "The link's SNR per symbol, before fading.")
    channel: str = _option(LinkModel.channel, "awgn, rayleigh or rician; or digital, for packets.")
    rician_k_db: float = _option(LinkModel.rician_k_db, "The Rician channel's K factor.")
    fading: str = _option(LinkModel.fading, "fast (drawn for each I/Q sample) or block (once per frame).")
    receiver: str = _option(LinkModel.receiver, "mmse, or blind for no equaliser.")
    objective: str = _option(Objective.GAIN, "gain or nmse, for a codec that can optimise either.")
    feedback: str = _option(Feedback.STATES, "What the base station may act on: states (the applied map), ack or none.")
    common_phase: str = _option(CommonPhase.COUNTS, "counts, or free if a phase common to all elements is no loss.")
    track: bool = _option(False, "The maps follow one another in time: send only what has changed.")
    stream: str | None = _option(None, "Requests with the same name go on with one track and one clock.")
    seed: int | None = _option(None, "The same seed gives the same fading and noise. Default: fresh ones.")
    lossless: bool = _option(False, "On the digital channel, keep every state exactly.")
    drop: float = _option(0.0, "The share of frames that the link loses.")
    delay_ms: float = _option(0.0, "What the link adds to each frame.")
    period_ms: float | None = _option(None, "The time between maps. Delay and drops then act on a virtual clock.")
    irs: str | None = _option(None, "The surface's name, if the base station has several.")
    live: bool = _option(False, "A newer live map may take this one's place.")
    max_age_ms: float = _option(
        2000.0, "A live map is never applied later than this after it reached the base station."
    )
    dwell_ms: float = _option(0.0, "Each map stays on the surface for at least this long.")
    record_writes: bool = _option(False, "List every write to the surface, with its time and its states.")
    virtual_only: bool = _option(False, "Refuse to move real hardware.")

    def __post_init__(self) -> None:
        if sum(length is not None for length in (self.rate, self.symbols, self.max_loss_db)) > 1:
            raise InputError("give only one of rate, symbols and max loss")
        if self.symbols is not None and not 1 <= self.symbols < 2**63:
            raise InputError(f"symbols must be from 1 to 8 per element, not {self.symbols}")
        if self.max_loss_db is not None and not 0 < self.max_loss_db <= MAX_LOSS_LIMIT_DB:
            raise InputError(f"max loss must be above 0 and at most {MAX_LOSS_LIMIT_DB:g} dB, not {self.max_loss_db:g}")
        if self.max_leak_db is not None:
            if not -MAX_LOSS_LIMIT_DB <= self.max_leak_db < 0:
                raise InputError(f"max leak must be below 0 dB, and at least -100: not {self.max_leak_db:g}")
            if self.target_loss_db is None or self.track or self.digital:
                raise InputError("max leak goes with a loss target: not with a set length, tracking or packets")
        if self.seed is not None and not 0 <= self.seed < 2**64:
            raise InputError(f"seed must be from 0 to 2^64 - 1, not {self.seed}")
        if not (0 <= self.drop <= MAX_DROP and 0 <= self.delay_ms <= MAX_DELAY_MS):
            raise InputError(f"drop must be from 0 to {MAX_DROP:g}, and delay from 0 to {MAX_DELAY_MS:g} ms")
        if not 0 < self.max_age_ms <= 1e9:
            raise InputError(f"the greatest age must be a positive number of ms, not {self.max_age_ms:g}")
        if self.period_ms is not None and not (
            0 < self.period_ms < 1e9 and self.delay_ms <= MAX_LEAD_MAPS * self.period_ms
        ):
            raise InputError(
                f"the period must be a positive number of ms, and the delay at most {MAX_LEAD_MAPS} periods"
            )
        if not 0 <= self.dwell_ms <= MAX_DWELL_MS:
            raise InputError(f"the dwell must be from 0 to {MAX_DWELL_MS} ms, not {self.dwell_ms:g}")
        if self.track and self.objective != Objective.GAIN:
            raise InputError("tracking optimises gain")
        if self.lossless and (self.max_loss_db is not None or not self.digital):
            raise InputError("lossless needs the digital channel, and takes no max loss")
        if self.digital and any(each is not None for each in (self.codec, self.rate, self.symbols)):
            raise InputError("the digital channel takes a max loss or lossless, and no codec, rate or symbols")
        choose(Objective, self.objective)
        choose(Feedback, self.feedback)
        choose(CommonPhase, self.common_phase)
        if self.link != LinkModel() and self.digital:  # the link checks its own fields
            raise InputError("the digital channel has no noise, so it takes no SNR, fading, receiver or K factor")

    @classmethod
    def given(cls, **options: Any) -> "SendOptions":
        """Those of `options` that are None take their defaults."""
        return cls(**{name: value for name, value in options.items() if value is not None})

    @property
    def digital(self) -> bool:
        return self.channel == DIGITAL_CHANNEL

    @property
    def is_stepwise(self) -> bool:
        """Whether each frame is answered before the next leaves, and each map is reported as it lands."""
        return self.dwell_ms > 0 or self.record_writes

    @property
    def lead_maps(self) -> int:
        """On the virtual clock: how many maps' moments pass before a frame arrives."""
        return math.ceil(self.delay_ms / self.period_ms - 1e-9) if self.period_ms else 0

    @property
    def resends(self) -> bool:
        """Whether the base station can hear of a failed frame, and send another, before the next map is due."""
        return self.feedback != Feedback.NONE and not self.lead_maps

    @cached_property
    def link(self) -> LinkModel:
        channel = LinkModel.channel if self.digital else self.channel
        return LinkModel(self.snr_db, channel, self.rician_k_db, self.fading, self.receiver)

    @property
    def target_loss_db(self) -> float | None:
        """The gain loss that rate control aims at, or None when the length is set or nothing may be lost."""
        if self.rate is not None or self.symbols is not None or self.lossless:
            return None
        return DEFAULT_MAX_LOSS_DB if self.max_loss_db is None else self.max_loss_db


def new_stream_name() -> str:
    return secrets.token_hex(8)


OPTION_FIELDS = {each.name: each for each in fields(SendOptions)}
