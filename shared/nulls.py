"""Nulls: how much a surface leaks towards those whom it should spare. docs/definitions.md defines the scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shared.arrays import Complexes, Floats, States
from shared.errors import InputError
from shared.maps.batching import batches
from shared.surface import Surface

MAX_PROTECTED_VALUES = 2**17  # for one map, so that they fit a request
OWN_LEAK_MARGIN = 1.5  # a map that is itself near the limit, or over it, may leak so many times as much


class LeakLimit(NamedTuple):
    """What one map may leak."""

    protected: Complexes  # [V, H, W]
    carrier: Surface
    asked: float
    own: float = 0.0  # the requested map's leak

    @classmethod
    def of(cls, states: States, protected: Complexes, carrier: Surface, max_leak_db: float) -> "LeakLimit":
        limit = cls(protected, carrier, 10 ** (max_leak_db / 10))
        return limit._replace(own=float(limit.leaks(states[None])[0]))

    def leaks(self, states: States) -> Floats:
        """Maps [n, H, W] on the carrier -> [n]: what the real surface would leak."""
        return leaks(self.carrier.driven(states), self.protected[None], self.carrier.board or self.carrier)

    def excess(self, leak: float) -> float:
        """The leak that was added to the map's own, over what may be added."""
        return max(leak - self.own, 0) / (max(self.asked, OWN_LEAK_MARGIN * self.own) - self.own)


def checked_protected(channels: ArrayLike, maps_shape: tuple[int, ...]) -> Complexes:
    """Cascaded channels [V, H, W] for all maps [N, H, W], or [N, V, H, W] for each -> normalised [N, V, H, W]."""
    array, (count, rows, cols) = np.asarray(channels), maps_shape
    each_map = array[(None,) * max(4 - array.ndim, 0)]
    fits = each_map.ndim == 4 and each_map.shape[2:] == (rows, cols) and len(each_map) in (1, count) and array.size
    if array.dtype.kind != "c" or not fits:
        raise InputError(
            f"protected channels must be complex, [V, {rows}, {cols}] or [{count}, V, {rows}, {cols}], "
            f"not {array.dtype} {list(array.shape)}"
        )
    if each_map[0].size > MAX_PROTECTED_VALUES:
        raise InputError(f"a map's protected channels hold at most {MAX_PROTECTED_VALUES} values")
    if not all(np.isfinite(batch).all() and batch.any(axis=(2, 3)).all() for batch in batches(each_map)):
        raise InputError("a protected channel is NaN, infinite or all zeros")
    return np.broadcast_to(normalised(each_map), (count, *each_map.shape[1:]))


def normalised(protected: Complexes) -> Complexes:
    """[..., H, W] in single precision, scaled so that each channel's magnitudes sum to 1."""
    scaled: Complexes = protected / np.abs(protected).sum(axis=(-2, -1), keepdims=True)
    return scaled.astype(np.complex64)


def leaks(states: States, protected: Complexes, surface: Surface) -> Floats:
    """Maps [N, H, W] and their normalised channels [N, V, H, W] -> [N]: the mean of |sum g a|^2 / (sum |g|)^2."""
    sums = np.einsum("...vhw,...hw->...v", protected, surface.reflections(states))
    mean: Floats = np.square(np.abs(sums)).mean(axis=1)
    return mean


def error_sidelobes(requested: States, applied: States, surface: Surface) -> Floats:
    """[N, H, W] twice -> [N]: the level of what the applied map adds to the beam, as a mean over directions."""
    wanted, made = (surface.reflections(each).reshape(len(each), -1) for each in (requested, applied))
    along = np.square(np.abs(np.vecdot(wanted, made))) / np.maximum(np.vecdot(wanted, wanted).real, 1e-12)
    levels: Floats = np.maximum(np.vecdot(made, made).real - along, 0) / surface.elements**2
    return levels
