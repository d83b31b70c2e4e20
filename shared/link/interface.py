"""The link, as the base station uses it: frames go in, and their answers come out in the same order."""

from abc import ABC, abstractmethod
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


class Link(ABC):
    @property
    @abstractmethod
    def window(self) -> int:
        """How many frames may be in flight at present."""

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
    """The way from a simulated link's receiver to an IRS: a gRPC connection, or a call in this process."""

    round_trip_s: float  # less the IRS's own time

    def put(self, frame: Frame, follows: bool) -> None:
        """With `follows`, the IRS skips the frame unless it applied the one that was put before."""

    def get(self) -> Answer:
        """The answer to the oldest frame that has had none."""
