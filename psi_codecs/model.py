"""What a codec provides to the base station, the trainer and the exporter."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from psi_codecs.prompt_set import Prompt
from shared.arrays import Floats, Integers, States
from shared.choices import Size
from shared.errors import InputError
from shared.link.channel import Draw, LinkModel, random_draw
from shared.link.frames import Header
from shared.models.bundle import Scope
from shared.scores import Objective
from shared.surface import Surface


class EncodedBatch(ABC):
    """N maps that an encoder has read, ready to be sent at any length."""

    @abstractmethod
    def latents(self, indices: Integers, symbols: int) -> Floats:
        """The symbols to send for the maps with these indices [n] -> [n, k], of mean square 1."""


class ForecastingBatch(EncodedBatch):
    """A batch that can tell how it will fare, which rate control otherwise has to simulate."""

    @abstractmethod
    def expected_gains(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """The mean gain, over the link's draws, of maps [n] sent with R symbol counts -> [n, R]."""

    @abstractmethod
    def gain_limits(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """Bounds [n, R] that `expected_gains` cannot pass, and that cost less to work out."""


class Encoder(nn.Module, ABC):
    """The base station's half of a codec. Its weights are a bundle's safetensors file."""

    @abstractmethod
    def read(self, states: States, surface: Surface, link: LinkModel, objective: str) -> EncodedBatch:
        """Read maps [N, H, W] that are to cross `link`."""


@dataclass(frozen=True)
class Graph:
    """A decoder of single frames, to be exported to ONNX.

    `module.forward` names its arguments after entries of `psi_codecs.decoder_inputs`. It returns either
    `phasors` [2, M] (cosines, then sines, at any scale) or `phases_rad` [M].
    """

    module: nn.Module
    output: str
    examples: Sequence[Header]  # traced on the first, and checked against torch on all
    dynamic_axes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    min_symbols: int = 1  # a frame goes to the graph with the largest minimum that it reaches


@dataclass(frozen=True)
class ModelRequest:
    """What the user asks of a new model."""

    surface: Surface | None = None  # none: any surface
    size: Size = Size.COMPACT
    objective: Objective = Objective.GAIN
    prompts: Mapping[str, Any] = field(default_factory=dict)  # changes to the codec's own `PromptSet`
    variant: str | None = None
    bits_per_symbol: int = 8  # for codecs of one fixed length: 1 / CR

    def one_surface(self, codec: str) -> Surface:
        if self.surface is None:
            raise InputError(f"a {codec} model fits one surface: train it on a file, or on one scenario")
        return self.surface


class Model(nn.Module, ABC):
    """An encoder and its decoder. `Model(config)` builds both, untrained."""

    name: ClassVar[str]
    Config: ClassVar[type[BaseModel]]
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # by name: changes to the config
    # `auto` may choose this codec for these objectives. Its batches must then be forecasting ones.
    auto_objectives: ClassVar[frozenset[str]] = frozenset()
    fits_any_surface: ClassVar[bool] = False  # then it is trained on all of them
    encoder: Encoder

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    @classmethod
    @abstractmethod
    def configure(cls, request: ModelRequest) -> BaseModel:
        """The config of a new model."""

    @classmethod
    def variant(cls, request: ModelRequest) -> Mapping[str, Any]:
        if request.variant is not None and request.variant not in cls.variants:
            known = ", ".join(cls.variants) or "none"
            raise InputError(f"unknown variant {request.variant!r}: those of {cls.name} are {known}")
        return cls.variants.get(request.variant or "", {})

    @property
    def scope(self) -> Scope:
        return Scope()

    def check_exportable(self) -> None:
        """Refuse a variant that is for study only, since no IRS could run it."""

    def tables(self) -> dict[str, bytes]:
        """Further files for the bundle, which both nodes read."""
        return {}

    @abstractmethod
    def graphs(self) -> Iterator[Graph]:
        """The decoder, as one graph or as one per range of lengths."""


class SearchedModel(Model):
    """A codec whose tables come from a search, which needs no maps."""

    @abstractmethod
    def search(self) -> Iterator[float]:
        """Fill the tables, yielding the share of the work that is done."""


class TrainingStep(NamedTuple):
    loss: Tensor  # scalar
    scores: Mapping[str, float]


class Recipe(NamedTuple):
    steps: int
    batch: int
    learning_rate: float


class LearnedModel(Model):
    """A codec that is trained by gradient descent."""

    @classmethod
    @abstractmethod
    def recipe(cls, request: ModelRequest) -> Recipe:
        """How to train it unless the user says otherwise."""

    def learning_rate_scale(self, parameter: str) -> float:
        return 1.0

    @abstractmethod
    def training_step(self, states: States, surface: Surface, rng: np.random.Generator) -> TrainingStep:
        """Send maps [N, H, W] over random links, differentiably."""


class PaperModel(LearnedModel):
    """A paper's network: one surface, trained on `config.prompts`, and scored in the paper's own way."""

    decoder: nn.Module

    @abstractmethod
    def score(self, states: States, prompts: Sequence[Prompt], rng: np.random.Generator) -> TrainingStep:
        """Send maps [N, H, W], each with its prompt, differentiably."""

    def training_step(self, states: States, surface: Surface, rng: np.random.Generator) -> TrainingStep:
        return self.score(states, self.config.prompts.sample(len(states), surface, rng), rng)


def torch_draw(
    links: Sequence[LinkModel], symbols: int, rng: np.random.Generator, device: torch.device
) -> Draw[Tensor]:
    return Draw(*(torch.from_numpy(part).to(device) for part in random_draw(links, symbols, rng)))
