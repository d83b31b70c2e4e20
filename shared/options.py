"""How maps are to be sent: the same options for the command line, Python and gRPC."""

from dataclasses import dataclass, field, fields
from typing import Any

from shared.choices import choose
from shared.errors import InputError
from shared.link.channel import LinkModel
from shared.scores import Objective

AUTO_CODEC = "auto"
DIGITAL_CHANNEL = "digital"
MAX_DROP, MAX_DELAY_MS = 0.9, 1000.0
DEFAULT_MAX_LOSS_DB = 1.0
MAX_LOSS_LIMIT_DB = 100.0


@dataclass(frozen=True, kw_only=True)
class SendOptions:
    """Give at most one of `rate`, `symbols` and `max_loss_db`; with none, the loss target is 1 dB."""

    codec: str | None = None  # none: the node's own model if one fits, else `auto`
    rate: float | None = None
    symbols: int | None = None
    max_loss_db: float | None = None
    link: LinkModel = field(default_factory=LinkModel)
    objective: str = Objective.GAIN
    seed: int | None = None  # none: fresh fading and noise
    digital: bool = False  # packets over a reliable link, in place of a codec over `link`
    lossless: bool = False
    drop: float = 0.0  # the share of frames that the link loses
    delay_ms: float = 0.0  # that the link adds to each frame
    irs: str | None = None  # the surface's name, at a base station that has several
    live: bool = False  # a newer map may take this one's place
    virtual_only: bool = False  # refuse to move real hardware

    def __post_init__(self) -> None:
        if sum(length is not None for length in (self.rate, self.symbols, self.max_loss_db)) > 1:
            raise InputError("give only one of rate, symbols and max loss")
        if self.symbols is not None and not 1 <= self.symbols < 2**63:
            raise InputError(f"symbols must be from 1 to 8 per element, not {self.symbols}")
        if self.max_loss_db is not None and not 0 < self.max_loss_db <= MAX_LOSS_LIMIT_DB:
            raise InputError(f"max loss must be above 0 and at most {MAX_LOSS_LIMIT_DB:g} dB, not {self.max_loss_db:g}")
        if self.seed is not None and not 0 <= self.seed < 2**64:
            raise InputError(f"seed must be from 0 to 2^64 - 1, not {self.seed}")
        if not (0 <= self.drop <= MAX_DROP and 0 <= self.delay_ms <= MAX_DELAY_MS):
            raise InputError(f"drop must be from 0 to {MAX_DROP:g}, and delay from 0 to {MAX_DELAY_MS:g} ms")
        if self.lossless and (self.max_loss_db is not None or not self.digital):
            raise InputError("lossless needs the digital channel, and takes no max loss")
        if self.digital and any(each is not None for each in (self.codec, self.rate, self.symbols)):
            raise InputError("the digital channel takes a max loss or lossless, and no codec, rate or symbols")
        choose(Objective, self.objective)

    @classmethod
    def from_settings(cls, **settings: Any) -> "SendOptions":
        """From the flat settings that users give. Those that are None take their defaults."""
        given = {name: value for name, value in settings.items() if value is not None}
        if digital := given.get("channel") == DIGITAL_CHANNEL:
            del given["channel"]
        link = LinkModel(**{each.name: given.pop(each.name) for each in fields(LinkModel) if each.name in given})
        return cls(link=link, digital=digital, **given)

    def settings(self) -> dict[str, Any]:
        """The inverse of `from_settings`."""
        flat = {name: value for name, value in vars(self).items() if name not in ("link", "digital")} | vars(self.link)
        return flat | {"channel": DIGITAL_CHANNEL} if self.digital else flat

    @property
    def target_loss_db(self) -> float | None:
        """The gain loss that rate control aims at, or None when the length is set or nothing may be lost."""
        if self.rate is not None or self.symbols is not None or self.lossless:
            return None
        return DEFAULT_MAX_LOSS_DB if self.max_loss_db is None else self.max_loss_db
