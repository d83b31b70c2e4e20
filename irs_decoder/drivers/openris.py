"""OpenRIS tiles (16x16 each), behind the TCP server on their Raspberry Pi."""

import socket
from urllib.parse import urlsplit

import numpy as np

from irs_decoder.drivers.base import SurfaceDriver
from shared.arrays import States
from shared.errors import InputError
from shared.surface import Surface

USUAL_PORT = 13591
TILE_SIDE, TILE_NUMBERS = 16, ("1", "2", "3")
TIMEOUT_S = 1.0  # to connect, and for each reply


class OpenRis(SurfaceDriver):
    """Each element has a bit for each of two polarisations. It connects at the first map, and again after any fault."""

    def __init__(self, words: str, is_dual: bool = False) -> None:
        """`words` are HOST[:PORT][/TILES], with the tiles' numbers from left to right, as in 192.168.4.1/1,2.

        A state sets both bits alike, unless `is_dual`: then states 0 to 3 are the makers' 1 to 4.
        """
        try:
            parts = urlsplit(f"//{words}")
            self._address = parts.hostname, parts.port or USUAL_PORT
        except ValueError:
            raise InputError(f"an OpenRIS is at HOST[:PORT][/TILES], not {words!r}") from None
        self._tiles = (parts.path[1:] or "1").split(",")
        if not parts.hostname or len(set(self._tiles) & set(TILE_NUMBERS)) < len(self._tiles):
            raise InputError(f"an OpenRIS has a host, and tiles from 1 to 3 that are each named once, not {words!r}")
        self.surface, self._is_dual = Surface(TILE_SIDE, TILE_SIDE * len(self._tiles), 1 + is_dual), is_dual
        self._socket: socket.socket | None = None

    def apply(self, states: States) -> None:
        tiles = np.hsplit(states if self._is_dual else 3 * states, len(self._tiles))
        try:
            connection = self._socket = self._socket or socket.create_connection(self._address, TIMEOUT_S)
            for number, tile in zip(self._tiles, tiles, strict=True):
                connection.sendall(_frame(int(number), tile))  # in one piece: the server passes over a shorter one
                if (reply := connection.recv(1)) != b"a":
                    raise ConnectionError(f"tile {number} {'was refused' if reply else 'got no answer'}")
        except OSError as error:
            self.close()
            raise OSError("OpenRIS at {}:{}: {}".format(*self._address, error)) from None

    def close(self) -> None:
        connection, self._socket = self._socket, None
        if connection:
            connection.close()


def _frame(tile: int, states: States) -> bytes:
    """1,025 bytes for two-bit states [16, 16], in the order of the makers' MATLAB client.

    That mirrors the map, transposes it, writes each state as two bits with the low one first, and turns it all around.
    """
    turned = np.fliplr(states).T
    bits = np.stack([turned & 1, turned >> 1], axis=2).reshape(TILE_SIDE, -1)[::-1, ::-1]
    return f"{tile:02d}{';'.join(' '.join(map(str, row)) for row in bits.tolist())}".encode()
