"""What the IRS keeps of its decoders, from frame to frame."""

from typing import Any

import numpy as np

from psi_codecs.base import NO_MAP, Codec, Decoded
from shared.link.frames import Frame
from shared.surface import Surface


class DecoderSession:
    """One sender's frames for one surface. Another sender, or another shape, starts a new session."""

    def __init__(self, sender: int, surface: Surface) -> None:
        self.sender, self.surface = sender, surface
        self._states: dict[str, Any] = {}  # each decoder's own, by its codec's id
        self.holds_a_tracked_map = False  # else silence has nothing to stand for
        self._tracker: Codec | None = None  # the codec whose track the surface is on

    def decode(self, codec: Codec, frame: Frame) -> Decoded:
        """Changes nothing, so a frame that is not applied leaves no trace."""
        return codec.decode_frame(frame, self._states.get(codec.id))

    def accept(self, codec: Codec, frame: Frame, decoded: Decoded) -> None:
        """The surface has taken `decoded`."""
        if self._tracker:  # which any other frame ends
            del self._states[self._tracker.id]
        self._states[codec.id], self._tracker = decoded.state, codec if codec.tracks else None
        self.holds_a_tracked_map = frame.step > 0

    def coast(self, frame: Frame) -> tuple[Codec, Decoded] | None:
        """For a map of a tracked stream of which nothing arrived: where the track has got to, if there is one."""
        if not (self._tracker and frame.step):
            return None
        nothing = frame.received[:0].astype(np.float32)
        decoded = self.decode(self._tracker, frame._replace(received=nothing, reliability=nothing, kind=0))
        return (self._tracker, decoded) if decoded.confidence != NO_MAP else None
