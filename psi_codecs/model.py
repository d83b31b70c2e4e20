"""A bundled codec's networks in PyTorch: what the trainer and the exporter need of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple

import numpy as np
import safetensors.torch
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from psi_codecs.base import EncodedBatch, EncodedOnDemand
from psi_codecs.bundled import BundledCodec
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.link.channel import Draw, LinkModel, random_draw
from shared.link.frames import StreamSettings
from shared.models.bundle import ENCODER_FILE, Bundle, Scope
from shared.scores import Objective
from shared.surface import Surface


class Size(StrEnum):
    """A network's size: as in its paper, or small enough to train on a CPU in minutes."""

    COMPACT = "compact"
    PAPER = "paper"


class Encoder(nn.Module):
    """The base station's half of a model, and a bundle's safetensors file. It defines `encode` or `read`."""

    def encode(self, states: States, settings: StreamSettings) -> Floats:
        """Maps [N, H, W] -> symbols [N, k]."""
        raise NotImplementedError

    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        return EncodedOnDemand(self.encode, states, settings)


@dataclass(frozen=True)
class Graph:
    """A decoder of single frames, to be exported to ONNX.

    `module.forward` names its arguments after its codec's `frame_inputs` and `tables`. Its first output is
    `phasors` [2, M] (cosines, then sines, at any scale) or `phases_rad` [1, M]. It may add a `confidence` [1, 1].
    A decoder that remembers also takes `state` [1, state_size], which starts as zeros, and returns `next_state`.
    """

    module: nn.Module
    outputs: Sequence[str]
    examples: Sequence[StreamSettings]  # traced on the first, and checked against torch on all
    dynamic_axes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    min_symbols: int = 1  # a frame goes to the graph with the largest minimum that it reaches
    state_size: int = 0
    # In place of `examples`, for a graph that its codec runs with `GraphRuntime.run`: whole sets of its inputs.
    example_inputs: Sequence[Mapping[str, Tensor]] = ()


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

    codec: ClassVar[type[BundledCodec]]
    Config: ClassVar[type[BaseModel]]
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # by name: changes to the config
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
    def load_encoder(cls, bundle: Bundle) -> Encoder:
        weights, claimed = bundle.read(ENCODER_FILE), bundle.manifest.scope
        try:
            model = cls(cls.Config.model_validate(bundle.manifest.config))
            model.encoder.load_state_dict(safetensors.torch.load(weights))
        except Exception:  # a config can be wrong in as many ways as a network can be built
            raise InputError(f"the config in {bundle.folder}'s manifest does not describe its weights") from None
        fits = (getattr(model.scope, name) in (None, getattr(claimed, name)) for name in ("shape", "bits", "symbols"))
        if claimed.max_rate > model.scope.max_rate or not all(fits):
            raise InputError(f"the scope in {bundle.folder}'s manifest is more than its model can carry")
        return model.encoder.eval().requires_grad_(False)

    @classmethod
    def variant(cls, request: ModelRequest) -> Mapping[str, Any]:
        if request.variant is not None and request.variant not in cls.variants:
            known = ", ".join(cls.variants) or "none"
            raise InputError(f"unknown variant {request.variant!r}: those of {cls.codec.name} are {known}")
        return cls.variants.get(request.variant or "", {})

    @property
    def scope(self) -> Scope:
        return Scope()

    def check_exportable(self) -> None:
        """Refuse a variant that is for study only, since no IRS could run it."""

    def files(self) -> dict[str, bytes]:
        """Further files for the bundle, which both nodes read."""
        return {}

    @abstractmethod
    def graphs(self) -> Iterator[Graph]:
        """The decoder, as one graph or as one per range of lengths."""


class SearchedModel(Model):
    """A model whose tables come from a search, which needs no maps."""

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
    """A model that is trained by gradient descent."""

    @classmethod
    @abstractmethod
    def recipe(cls, request: ModelRequest) -> Recipe:
        """How to train it unless the user says otherwise."""

    def learning_rate_scale(self, parameter: str) -> float:
        return 1.0

    @abstractmethod
    def training_step(self, states: States, surface: Surface, rng: np.random.Generator) -> TrainingStep:
        """Send maps [N, H, W] over random links, differentiably."""

    def calibrate(self, batches: Iterable[tuple[States, Surface]], rng: np.random.Generator) -> None:
        """After the last step, fit whatever judges the finished networks."""


class PaperModel(LearnedModel):
    """A paper's network: one surface, trained on `config.prompts`, and scored in the paper's own way."""

    decoder: nn.Module

    @abstractmethod
    def score(self, states: States, prompts: Sequence[StreamSettings], rng: np.random.Generator) -> TrainingStep:
        """Send maps [N, H, W], each with its prompt, differentiably."""

    def training_step(self, states: States, surface: Surface, rng: np.random.Generator) -> TrainingStep:
        return self.score(states, self.config.prompts.sample(len(states), surface, rng), rng)


def torch_draw(
    links: Sequence[LinkModel], symbols: int, rng: np.random.Generator, device: torch.device
) -> Draw[Tensor]:
    return Draw(*(torch.from_numpy(part).to(device) for part in random_draw(links, symbols, rng)))
