"""The one interface of a codec, for both nodes and the lab. Nothing here imports torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from shared.arrays import Floats, Integers, States
from shared.link.frames import Answer, Frame, StreamSettings
from shared.link.rate import MAX_RATE
from shared.surface import Surface

NO_MAP = -1.0  # the confidence of a frame that cannot be decoded without one that is missing. It is always declined

# (a setting, a number of frames) -> their mean gain on the believed link
TrySetting = Callable[[Any, int], float]


class EncodedBatch(ABC):
    """N maps that an encoder has read, ready to be sent at any length."""

    own_lengths: Integers | None = None  # [N], from a codec that sets each map's length by itself

    @abstractmethod
    def latents(self, indices: Integers, symbols: int) -> Floats:
        """The symbols to send for the maps with these indices [n] -> [n, k], of mean square 1."""

    def expected_gains(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """A forecast of the mean gain of maps [n] at R lengths -> [n, R]. With 1, rate control finds it by decoding."""
        return np.ones((len(indices), len(lengths)))

    def gain_limits(self, indices: Integers, lengths: Sequence[int]) -> Floats:
        """Bounds [n, R] that the gains cannot pass, and that cost less to work out."""
        return np.ones((len(indices), len(lengths)))


class EncoderSession(ABC):
    """What the base station keeps of a codec for one surface, from map to map."""

    @abstractmethod
    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        """Read the next maps [N, H, W]. The length in `settings` is the shortest that they may get."""

    def hear(self, answer: Answer) -> None:  # noqa: B027 (most codecs remember nothing)
        """Learn as much of what became of a frame as the feedback tells. With `none`, it is never called."""


class Decoded(NamedTuple):
    states: States  # [H, W]
    confidence: float = 1.0  # the probability that it was decoded rightly
    state: Any = None  # what the decoder is given with the next frame, if the surface takes this one


class Codec(EncoderSession):
    """A codec that remembers nothing is its own encoder session."""

    name: str  # what users ask for. Several models may share one
    label: str = ""  # tells it from the others of its name
    id: str = ""  # codecs with equal ids decode alike
    is_own = False  # it is the user's own class, and no bundle
    usual_surface = Surface(16, 16, 4)
    auto_objectives: ClassVar[frozenset[str]] = frozenset()  # `auto` may choose it for these
    is_rare: ClassVar[bool] = False  # few maps suit it, so `auto` pays more to name it and no more for the others
    digital: ClassVar[bool] = False  # its symbols are bits, for a reliable link
    keeps_state: ClassVar[bool] = False  # then it reads one map at a time, at a set length
    tracks: ClassVar[bool] = False  # it goes on between the full frames of other codecs, and carries no map alone

    @abstractmethod
    def decode_frame(self, frame: Frame, state: Any = None) -> Decoded:
        """`state` is None at the start of a stream. It must not be changed in place."""

    def encoder_session(self) -> EncoderSession:
        return self

    def lengths(self, surface: Surface) -> Sequence[int]:
        """The symbol counts that it can send, ascending: none, on a surface that it does not fit."""
        return range(1, MAX_RATE * surface.elements + 1)

    def frame_mib(self, settings: StreamSettings) -> float:
        """The most memory that decoding one frame takes."""
        return min(settings.surface.elements / 300, 19)

    def prepare(self, settings: StreamSettings, longest: int) -> None:
        """Do the slow work that decoding will need, for lengths from that of `settings` to `longest`."""

    def warm_up(self, surface: Surface | None = None) -> None:
        """Prepare for every length, on `surface` or else on a usual one."""
        if lengths := self.lengths(surface := surface or self.usual_surface):
            self.prepare(StreamSettings(surface, lengths[0]), lengths[-1])

    def tune(self, states: States, settings: StreamSettings, try_setting: TrySetting) -> Any:
        """In the lab: the best `settings.setting` for maps like `states`."""
        return None

    def encode(self, states: States, settings: StreamSettings) -> Floats:
        """Maps [N, H, W] -> real symbols [N, k], of mean square at most 1. Each map starts a stream."""
        return self.encoder_session().read(states, settings).latents(np.arange(len(states)), settings.symbols)

    def decode(self, received: Floats, reliability: Floats, settings: StreamSettings) -> States:
        """What the receiver hands over, both [N, k] -> states [N, H, W]."""
        frames = (Frame(self.id, settings, *each) for each in zip(received, reliability, strict=True))
        return np.stack([self.decode_frame(frame).states for frame in frames])


class ArrayCodec(Codec):
    """A codec that is just `encode` and `decode`."""

    @abstractmethod
    def encode(self, states: States, settings: StreamSettings) -> Floats: ...

    @abstractmethod
    def decode(self, received: Floats, reliability: Floats, settings: StreamSettings) -> States: ...

    def read(self, states: States, settings: StreamSettings) -> EncodedBatch:
        return EncodedOnDemand(self.encode, states, settings)

    def decode_frame(self, frame: Frame, state: Any = None) -> Decoded:
        return Decoded(self.decode(frame.received[None], frame.reliability[None], frame.settings)[0])


@dataclass
class EncodedOnDemand(EncodedBatch):
    """For an encoder that has nothing to work out before it knows the length."""

    encode: Callable[[States, StreamSettings], Floats]
    states: States
    settings: StreamSettings

    def latents(self, indices: Integers, symbols: int) -> Floats:
        return self.encode(self.states[indices], self.settings.at(symbols))
