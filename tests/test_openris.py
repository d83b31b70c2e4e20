"""The OpenRIS driver, against an emulator of the tiles' TCP server."""

import socket
import threading

import numpy as np
import pytest

from irs_decoder.drivers.registry import make_driver
from psilink import Client, InputError, NotApplied
from psilink.testbed import free_ports, running_nodes

FRAME_BYTES = 1025
MAKERS_STATES = {(0, 0): 1, (1, 0): 2, (0, 1): 3, (1, 1): 4}


class Emulator:
    """Takes one client at a time. A read that is not a whole frame gets no reply, and a refusal ends the connection."""

    def __init__(self):
        self.tiles, self.next_replies = {}, []
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def shown(self, tile):
        """The makers' states 1 to 4, as their MATLAB client was given them: its steps are undone one by one."""
        bits = np.rot90(self.tiles[tile], 2)
        states = [[MAKERS_STATES[tuple(row[at : at + 2])] for at in range(0, 32, 2)] for row in bits.tolist()]
        return np.fliplr(np.array(states).T)

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _serve(self):
        try:
            while True:
                with self._server.accept()[0] as connection:
                    self._answer(connection)
        except OSError:
            return

    def _answer(self, connection):
        while frame := connection.recv(FRAME_BYTES):
            reply = self.next_replies.pop(0) if self.next_replies else b"a" * (len(frame) == FRAME_BYTES)
            if reply == b"a":
                self.tiles[int(frame[:2])] = np.array([row.split(b" ") for row in frame[2:].split(b";")], int)
            connection.sendall(reply)
            if reply == b"b":
                return


@pytest.fixture
def emulator():
    emulator = Emulator()
    yield emulator
    emulator.close()


def test_four_states_go_in_the_order_of_the_makers_client(emulator):
    driver, states = make_driver(f"openris-dual:{emulator.address}"), np.zeros((16, 16), np.uint8)
    states[0, 0], states[0, 15], states[15, 0] = 1, 2, 3
    driver.apply(states)
    driver.close()
    assert np.argwhere(emulator.tiles[1]).tolist() == [[0, 0], [0, 1], [0, 31], [15, 30]]
    assert np.array_equal(emulator.shown(1), states + 1)


def test_a_map_reaches_both_polarisations_of_tiles_side_by_side(emulator, maps):
    states = maps(count=3, shape=(16, 32), bits=1)
    with (
        running_nodes(free_ports(4), drivers={"irs": f"openris:{emulator.address}/3,1"}) as nodes,
        Client(nodes[0].target) as client,
    ):
        client.send(states, channel="digital", lossless=True)
        assert np.array_equal(np.hstack([emulator.shown(3), emulator.shown(1)]), 1 + 3 * states[-1])
        emulator.next_replies.append(b"b")
        with pytest.raises(NotApplied, match="tile 3 was refused"):
            client.send(states[0])


@pytest.mark.parametrize(("reply", "message"), [(b"b", "was refused"), (b"", "timed out")])
def test_a_fault_is_reported_and_the_next_map_connects_afresh(emulator, reply, message):
    driver, ones = make_driver(f"openris:{emulator.address}"), np.ones((16, 16), np.uint8)
    emulator.next_replies.append(reply)
    with pytest.raises(OSError, match=message):
        driver.apply(ones)
    assert not emulator.tiles
    driver.apply(ones)
    driver.close()
    assert emulator.tiles[1].all()


@pytest.mark.parametrize("words", ["openris", "openris:host:port", "openris:host/4", "openris:host/1,1", "openris:/1"])
def test_a_bad_address_is_refused(words):
    with pytest.raises(InputError, match=r"(?i)openris"):
        make_driver(words)
