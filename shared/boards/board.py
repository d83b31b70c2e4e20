"""A real surface: its measured states, its dead elements and offsets, its wiring and its gaps."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.arrays import Complexes, Flags, Floats, Integers, Requested, States
from shared.boards.description import POSITION_KEYS, Control, standard_form
from shared.errors import InputError
from shared.surface import Surface, are_states

TIE_BREAK_RAD = 1e-6  # a phase that lies halfway between two states goes to the later one, on any CPU


@dataclass(frozen=True)
class Board(Surface):
    """`bits` is what its states need, and `levels` is how many there are. Make one with `of` or `from_json`."""

    text: str = field(repr=False)  # its description in standard form, as JSON

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> "Board":
        """From the keys of a board file, with each table as rows of numbers."""
        form = standard_form(keys)
        rows, cols = form["shape"]
        return cls(rows, cols, (len(form["phases_deg"]) - 1).bit_length(), json.dumps(form, separators=(",", ":")))

    @staticmethod
    @lru_cache(maxsize=4)
    def from_json(text: str) -> "Board":
        try:
            keys = json.loads(text)
        except (ValueError, RecursionError):
            keys = None
        if not isinstance(keys, dict):
            raise InputError("a board is one JSON object, with the keys of a board file")
        return Board.of(keys)

    def __str__(self) -> str:
        return f"{self.rows}x{self.cols} board {self.id} with {self.levels} states"

    @cached_property
    def id(self) -> str:
        return f"{zlib.crc32(self.text.encode()):08x}"

    @cached_property
    def _keys(self) -> dict[str, Any]:
        return {key: np.array(each) if isinstance(each, list) else each for key, each in json.loads(self.text).items()}

    @property
    def board(self) -> "Board":
        return self

    @property
    def levels(self) -> int:
        return len(self._keys["phases_deg"])

    @property
    def values(self) -> Floats | None:
        """[levels]: what the user's files call each state."""
        return self._keys.get("values")

    @cached_property
    def live(self) -> Flags | None:
        return self._keys["dead"] == 0 if "dead" in self._keys else None

    @property
    def shared_axis(self) -> int | None:
        """The axis of a map [..., H, W] along which all elements take one state."""
        return {Control.COLUMN: -2, Control.ROW: -1}.get(self._keys.get("control", Control.ELEMENT))

    @cached_property
    def positions(self) -> list[Floats]:
        """Of the rows [H] and the columns [W], in wavelengths from the first."""
        given = (self._keys.get(key, np.arange(side) / 2) for key, side in zip(POSITION_KEYS, self.shape, strict=True))
        return [np.abs(each - each[0]) for each in given]

    @cached_property
    def responses(self) -> Complexes:
        """[levels]: the reflection coefficient of each state, before an element's offset."""
        responses: Complexes = self._keys.get("amplitudes", 1) * np.exp(1j * self.phases_rad(np.arange(self.levels)))
        return responses

    @cached_property
    def element_factors(self) -> Complexes:
        """[H, W]: what each element multiplies its state's response by. That of a dead one is 0."""
        offsets_rad = np.radians(self._keys.get("offsets_deg", np.zeros(self.shape)))
        return np.where(True if self.live is None else self.live, np.exp(1j * offsets_rad), 0)

    def phases_rad(self, states: Integers) -> Floats:
        phases_rad: Floats = np.radians(self._keys["phases_deg"] % 360)[states]
        return phases_rad

    def reflections(self, states: States) -> Complexes:
        return self.responses[states] * self.element_factors

    def agreements(self, requested: Requested, applied: States) -> Complexes:
        wanted = self.reflections(requested) if are_states(requested) else np.exp(1j * requested)
        agreements: Complexes = self.reflections(applied) * wanted.conj()
        return agreements

    def states_of(self, requested: Requested) -> States:
        return requested if are_states(requested) else self.nearest_states(requested)

    def nearest_states(self, phases_rad: Floats) -> States:
        """The states that reflect the most along ideal phases: whole maps [..., H, W], or flat ones [..., M]."""
        if not np.isfinite(phases_rad).all():
            raise InputError("a phase is NaN or infinite")
        maps_rad = phases_rad.reshape(-1, *self.shape)
        states = self.best_states(self.wanted_of_states_rad(maps_rad))
        return np.broadcast_to(states, maps_rad.shape).reshape(phases_rad.shape).copy()

    def wanted_of_states_rad(self, phases_rad: Floats) -> Floats:
        """Ideal phases [..., H, W], less the offsets. Elements that share a state get one phase between them."""
        if self.shared_axis is None:
            wanted_rad: Floats = phases_rad - np.angle(self.element_factors)
            return wanted_rad
        return np.angle(self.per_line(np.exp(1j * phases_rad) * self.element_factors.conj()))

    def per_line(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values [..., H, W], summed over the elements that share a state."""
        return values if self.shared_axis is None else values.sum(axis=self.shared_axis, keepdims=True)

    def best_states(self, phases_rad: Floats) -> States:
        """For phases of any shape, the states whose responses reach furthest in that direction."""
        edges_rad, states = self._arcs
        wrapped_rad = (phases_rad.astype(float) + TIE_BREAK_RAD) % (2 * np.pi)
        best: States = states[np.searchsorted(edges_rad, wrapped_rad, "right") - 1]
        return best

    @cached_property
    def _arcs(self) -> tuple[Floats, States]:
        """Where each arc of the circle starts [A], from 0 on, and the state that is best all through it [A].

        Two states tie in the directions at right angles to their difference. Each arc ends at the next such tie.
        """
        responses, edges_rad, states, here_rad = self.responses, [], [], 0.0
        while here_rad < 2 * np.pi:
            reaches = (responses * np.exp(-1j * (here_rad + TIE_BREAK_RAD / 2))).real
            edges_rad.append(here_rad)
            states.append(best := int(reaches.round(12).argmax()))
            leads = (responses - responses[best])[np.abs(responses - responses[best]) > 1e-9]
            here_rad += TIE_BREAK_RAD / 2
            here_rad += float(((np.angle(leads) - np.pi / 2 - here_rad) % (2 * np.pi)).min())
        return np.array(edges_rad), np.array(states, np.uint8)

    @cached_property
    def centres_rad(self) -> Floats:
        """[levels]: the middle of the arc in which each state is the best; for one that never is, its own phase."""
        edges_rad, states = self._arcs
        chords = np.zeros(self.levels, complex)
        np.add.at(chords, states, np.diff(np.exp(1j * np.append(edges_rad, 0))) / 1j)
        return np.where(np.abs(chords) > 1e-4, np.angle(chords), self.phases_rad(np.arange(self.levels)))

    def checked_states(self, values: NDArray[Any]) -> States:
        """Maps [N, H, W]. Where elements share a state, a dead one is given that of the others."""
        states = super().checked_states(values)
        if self.shared_axis is None:
            return states
        is_live = self.element_factors != 0
        first_live = is_live.argmax(axis=self.shared_axis, keepdims=True)[None]
        shared = np.take_along_axis(states, first_live, self.shared_axis)
        if (differs := (states != shared) & is_live).any():
            control, line = self._keys["control"], np.argwhere(differs)[0][-3 - self.shared_axis] + 1
            raise InputError(f"the board has {control} control, but {control} {line} of a map holds different states")
        return np.broadcast_to(shared, states.shape).copy()
