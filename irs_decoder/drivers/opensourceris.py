"""The OpenSourceRIS board (16x16, 1 bit), on its USB serial port."""

import termios
import time

import serial

from irs_decoder.drivers.base import SurfaceDriver
from shared.arrays import States
from shared.maps import hex_patterns

BAUD = 115_200
REPLY_TIMEOUT_S = 0.5  # a pattern takes 6 ms on the wire


class OpenSourceRis(SurfaceDriver):
    """The port is opened at the first map, and again after any fault."""

    surface = hex_patterns.SURFACE

    def __init__(self, port: str) -> None:
        self._path = port
        self._port: serial.Serial | None = None

    def apply(self, states: States) -> None:
        try:
            if self._port is None:
                self._port = serial.Serial(
                    self._path, BAUD, timeout=REPLY_TIMEOUT_S, write_timeout=REPLY_TIMEOUT_S, exclusive=True
                )
                # The newline ends any half-sent command. Once the query is answered, no late #OK of an
                # earlier pattern can pass for the next one's.
                self._ask(self._port, "\n?Pattern\n", b"#0X")
            self._ask(self._port, hex_patterns.to_command(states), b"#OK")
        except (OSError, termios.error) as error:
            self.close()
            raise OSError(f"OpenSourceRIS on {self._path}: {error}") from None

    def close(self) -> None:
        port, self._port = self._port, None
        if port:
            port.close()

    @staticmethod
    def _ask(port: serial.Serial, command: str, reply: bytes) -> None:
        """The firmware says nothing to a command that it does not take."""
        port.reset_input_buffer()
        port.write(command.encode())
        deadline = time.monotonic() + REPLY_TIMEOUT_S
        while not port.readline().startswith(reply):
            if time.monotonic() > deadline:
                raise TimeoutError(f"no {reply.decode()} within {REPLY_TIMEOUT_S} s")
