"""The settings of the GAPSCN family, as a bundle's manifest stores them."""

import math
from typing import Literal

from pydantic import BaseModel

from psi_codecs.prompt_set import PromptSet
from shared.link.channel import Channel
from shared.scores import Objective
from shared.surface import Surface

PAPER_LINK = PromptSet(snr_db=(20.0, 20.0), channels=(Channel.AWGN,))


class BitNetworkConfig(BaseModel, frozen=True):
    surface: Surface
    halvings: Literal[1, 2, 3]  # CR = 1 / 2^halvings, in symbols per bit
    filters: int  # 64 in the paper
    objective: Objective = Objective.GAIN  # only decides how bit probabilities become a state
    prompts: PromptSet = PAPER_LINK
    attention: str = "global"
    gdn: bool = True
    denoiser: Literal["jaamsn", "agsn", "none"] = "jaamsn"

    @property
    def length(self) -> int:
        """The map's bits, padded to whole bytes."""
        return 8 * math.ceil(self.surface.elements * self.surface.bits / 8)

    @property
    def symbols(self) -> int:
        return self.length >> self.halvings
