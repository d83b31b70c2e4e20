"""How maps are to be sent: the same options for the command line, Python and gRPC."""

from dataclasses import dataclass, field

from shared.choices import choose
from shared.errors import InputError
from shared.link import Link
from shared.scores import Objective

AUTO_CODEC = "auto"
DEFAULT_MAX_LOSS_DB = 1.0
MAX_LOSS_LIMIT_DB = 100.0


@dataclass(frozen=True, kw_only=True)
class SendOptions:
    """Give at most one of `rate`, `symbols` and `max_loss_db`; with none, the loss target is 1 dB."""

    codec: str | None = None  # none: the node's own model if one fits, else `auto`
    rate: float | None = None
    symbols: int | None = None
    max_loss_db: float | None = None
    link: Link = field(default_factory=Link)
    objective: str = Objective.GAIN
    seed: int | None = None  # none: fresh fading and noise

    def __post_init__(self) -> None:
        if sum(length is not None for length in (self.rate, self.symbols, self.max_loss_db)) > 1:
            raise InputError("give only one of rate, symbols and max loss")
        if self.symbols is not None and not 1 <= self.symbols < 2**63:
            raise InputError(f"symbols must be from 1 to 8 per element, not {self.symbols}")
        if self.max_loss_db is not None and not 0 < self.max_loss_db <= MAX_LOSS_LIMIT_DB:
            raise InputError(f"max loss must be above 0 and at most {MAX_LOSS_LIMIT_DB:g} dB, not {self.max_loss_db:g}")
        if self.seed is not None and not 0 <= self.seed < 2**64:
            raise InputError(f"seed must be from 0 to 2^64 - 1, not {self.seed}")
        choose(Objective, self.objective)

    @property
    def target_loss_db(self) -> float | None:
        """The gain loss that rate control aims at, or None when the length is set."""
        if self.rate is not None or self.symbols is not None:
            return None
        return DEFAULT_MAX_LOSS_DB if self.max_loss_db is None else self.max_loss_db
