"""Each map's shortest packet in a chain: what has changed since the map before, or else the whole map."""

import numpy as np

from psi_codecs.packets.chain import Reference, read_packet, turned_by, write_changes, write_whole
from psi_codecs.packets.compressor import compress, corrected
from shared.arrays import States
from shared.scores import CommonPhase
from shared.surface import Surface

SHORTEST_WHOLE_BYTES = 9  # changes that take no more are sent with no search for a beam list
LASTING_SHARE = 0.65  # of the target: a whole map that is this good also serves the next few
RELATED_AGREEMENT = 0.7


class ChainCompressor:
    def __init__(
        self,
        surface: Surface,
        max_loss_db: float | None,
        common_phase: str = CommonPhase.COUNTS,
        deflated: bool = False,
    ) -> None:
        """The arguments are those of `compress`."""
        self._surface, self._max_loss_db, self._common_phase, self._deflated = (
            surface,
            max_loss_db,
            common_phase,
            deflated,
        )
        self.reference: Reference | None = None  # set it to None to start a new chain

    def compress(self, states: States) -> bytes:
        """The next map [H, W]."""
        if self.reference is None:
            packet = self._whole(states, 1.0)
        else:
            packet, is_related = self._changes(self.reference, states.ravel())
            if len(packet) > SHORTEST_WHOLE_BYTES:
                whole = write_whole(self.reference, self._whole(states, LASTING_SHARE if is_related else 1.0))
                packet = min(whole, packet, key=len)
        self.reference = read_packet(packet, self.reference, self._surface.board)
        return packet

    def _whole(self, states: States, target_share: float) -> bytes:
        max_loss_db = self._max_loss_db and target_share * self._max_loss_db
        return compress(states[None], self._surface, max_loss_db, self._deflated, self._common_phase)[0]

    def _changes(self, reference: Reference, wanted: States) -> tuple[bytes, bool]:
        """The shorter of the changes with and without a turn, and whether the two maps are much alike."""
        surface, before = self._surface, reference.packet.states().ravel()
        agreement = np.vdot(surface.responses[before], surface.responses[wanted]) / surface.elements
        best_turn = int(surface.nearest_states(np.angle([agreement]))[0])
        target_gain = 1.0 if self._max_loss_db is None else 10 ** (-self._max_loss_db / 10)
        # On a board, a turned map may round to states that are worse.
        if self._common_phase == CommonPhase.FREE and self._max_loss_db is not None and not surface.board:
            wanted, best_turn = turned_by(-best_turn, wanted, surface), 0
        turned = {turn: turned_by(turn, before, surface) for turn in (0, best_turn)}
        packets = (
            write_changes(reference, turn, made, corrected(wanted, made, surface, target_gain))
            for turn, made in turned.items()
        )
        return min(packets, key=len), bool(abs(agreement) > RELATED_AGREEMENT)
