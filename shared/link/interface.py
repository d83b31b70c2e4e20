"""The link, as the base station uses it: frames go in, and their answers come out in the same order."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from shared.arrays import Floats
from shared.link.frames import Answer, Frame, StreamSettings


class Transmission(NamedTuple):
    """One attempt at one map."""

    codec_id: str
    settings: StreamSettings
    symbols: Floats  # [k], of mean square 1
    map_index: int
    attempt: int  # from 1
    min_confidence: float = 0.0
    expiry_s: float = math.inf  # on `time.perf_counter`
    step: int = 0  # these two are those of its `Frame`
    kind: int = 0


class Link(ABC):
    @property
    @abstractmethod
    def window(self) -> int:
        """How many frames may be in flight at present."""

    @abstractmethod
    def prepare(self, codec_id: str, settings: StreamSettings, longest: int) -> None:
        """Open a stream of frames with lengths from that of `settings` to `longest`, and wait until the IRS is set."""

    def expect(self, transmissions: Sequence[Transmission]) -> None:  # noqa: B027
        """These will be sent next. A link may do its work on them together."""

    @abstractmethod
    def send(self, transmission: Transmission) -> Frame | None:
        """Start a frame on its way. It is skipped unless those in flight before it are applied.

        A simulated link returns the frame as it will arrive.
        """

    @abstractmethod
    def answer(self) -> Answer:
        """Wait for the answer to the oldest frame in flight."""

    @abstractmethod
    def flush(self) -> list[Answer]:
        """Leave no frame in flight. Returns the answers to those that had reached the IRS."""


class IrsPort(Protocol):
    """The way to an IRS: a gRPC connection or a call in this process, after a simulated link; or a radio."""

    @property
    def round_trip_s(self) -> float:
        """Less the IRS's own time."""

    @property
    def has_room(self) -> bool:
        """False while another sender waits for the frames in flight to be answered."""

    @property
    def is_radio(self) -> bool:
        """Then a real channel follows, and it takes frames as they were sent."""

    def prepare(self, codec_id: str, settings: StreamSettings, longest: int) -> None:
        """As `Link.prepare`."""

    def put(self, frame: Frame, follows: bool, expiry_s: float = math.inf) -> None:
        """With `follows`, the IRS skips the frame unless it applied the one that was put before.

        It is not applied after `expiry_s`, on this process's `time.perf_counter`.
        """

    def get(self) -> Answer:
        """The answer to the oldest frame that has had none."""
