"""A user's class with `encode` and `decode`, as a codec."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from psi_codecs.base import ArrayCodec, Codec
from shared.arrays import Floats, States
from shared.errors import InputError
from shared.link.frames import StreamSettings
from shared.surface import Surface


class OwnCodec(ArrayCodec):
    """Checks all that the user's methods return."""

    def __init__(self, inner: Any, name: str) -> None:
        if not (hasattr(inner, "encode") and hasattr(inner, "decode")):
            raise InputError(f"{name} needs the methods encode and decode")
        self._inner, self.name = inner, name

    def lengths(self, surface: Surface) -> Sequence[int]:
        usual = super().lengths(surface)
        if not hasattr(self._inner, "lengths"):
            return usual
        own = self._inner.lengths(surface)
        if isinstance(own, range) and own.step == 1:
            return range(max(own.start, usual[0]), min(own.stop, usual[-1] + 1))
        return sorted({int(each) for each in own if each in usual})

    def encode(self, states: States, settings: StreamSettings) -> Floats:
        sent, expected = np.asarray(self._inner.encode(states.copy(), settings)), (len(states), settings.symbols)
        if sent.shape != expected or sent.dtype.kind not in "fiu":
            raise InputError(f"{self.name} must send real symbols {expected}, but sent {sent.dtype} {sent.shape}")
        if not np.isfinite(sent).all():
            raise InputError(f"{self.name} sent a symbol that is NaN or infinite")
        return sent.astype(np.float32)

    def decode(self, received: Floats, reliability: Floats, settings: StreamSettings) -> States:
        applied = np.asarray(self._inner.decode(received.copy(), reliability.copy(), settings))
        try:
            if applied.shape != (expected := (len(received), *settings.surface.shape)):
                raise InputError(f"their shape is {applied.shape}, not {expected}")
            return settings.surface.checked_states(applied)
        except InputError as error:
            raise InputError(f"{self.name} decoded bad states: {error}") from None


def as_codec(instance: Any, name: str) -> Codec:
    codec = instance if isinstance(instance, Codec) else OwnCodec(instance, name)
    codec.name, codec.label, codec.is_own = name, codec.label or name, True
    return codec
