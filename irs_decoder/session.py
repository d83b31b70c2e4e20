"""What the IRS keeps of its decoders, from frame to frame."""

from typing import Any

from psi_codecs.base import Codec, Decoded
from shared.link.frames import Frame
from shared.surface import Surface


class DecoderSession:
    """One sender's frames for one surface. Another sender, or another shape, starts a new session."""

    def __init__(self, sender: int, surface: Surface) -> None:
        self.sender, self.surface = sender, surface
        self._states: dict[str, Any] = {}  # each decoder's own, by its codec's id

    def decode(self, codec: Codec, frame: Frame) -> Decoded:
        """Changes nothing, so a frame that is not applied leaves no trace."""
        return codec.decode_frame(frame, self._states.get(codec.id))

    def accept(self, codec: Codec, decoded: Decoded) -> None:
        """The surface has taken `decoded`."""
        self._states[codec.id] = decoded.state
