"""What a file holds, and which of its variables is the maps."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from shared.errors import InputError
from shared.maps.units import Unit
from shared.surface import MAX_BITS, MIN_ELEMENTS

MAX_VALUES = 2**28  # a small compressed file can claim any size


class Stored(NamedTuple):
    """A file's maps, with whatever the file itself says of them."""

    values: NDArray[Any]
    unit: Unit | None = None
    bits: int | None = None
    is_stack: bool = False  # the file says which axis counts the maps, and it is the usual one for its format


class Variable(NamedTuple):
    shape: tuple[int, ...]
    read: Callable[[], Stored]
    is_nested: bool = False  # in a cell, a struct or a list of records

    @property
    def is_vector(self) -> bool:
        return math.prod(self.shape) == max(self.shape)


def pick(variables: Mapping[str, Variable], wanted: str | None) -> Stored:
    """The one variable that can be maps. Scalars, and such pairs as a surface's size, are passed over."""
    arrays = {name: each for name, each in variables.items() if math.prod(each.shape) >= MIN_ELEMENTS}
    if wanted is not None and wanted not in arrays:
        raise InputError(f"it has no array {wanted!r}, only {', '.join(arrays) or 'scalars'}")
    name = wanted or _only_candidate(arrays)
    check_size(name, arrays[name].shape)
    stored = arrays[name].read()
    # `states` beside `bits` is what psilink writes.
    bits = variables.get("bits")
    is_ours = name == "states" and stored.values.dtype.kind in "iu"
    if is_ours and bits and math.prod(bits.shape) == 1 and 1 <= (depth := bits.read().values.item()) <= MAX_BITS:
        return Stored(stored.values, Unit.STATE, int(depth), is_stack=True)
    return stored


def check_size(name: str, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_VALUES:
        raise InputError(f"{name} has the shape {shape}, over the limit of 2^28 values")


def _only_candidate(arrays: Mapping[str, Variable]) -> str:
    """What is nested is taken for settings if a plain matrix stands beside it, and a nested vector if anything does."""
    plain = [name for name, each in arrays.items() if not each.is_nested]
    nested = [name for name, each in arrays.items() if each.is_nested and not each.is_vector]
    has_plain_matrix = any(not arrays[name].is_vector for name in plain)
    names = plain if has_plain_matrix else (plain + nested or list(arrays))
    if len(names) != 1:
        raise InputError(
            f"it holds the arrays {', '.join(names)}: choose with --var" if names else "it holds no array of numbers"
        )
    return names[0]
