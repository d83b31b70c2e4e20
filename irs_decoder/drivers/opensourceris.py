"""The OpenSourceRIS board (16x16, 1 bit), on its USB serial port."""

import time
from contextlib import suppress

import serial

from irs_decoder.drivers.base import SurfaceDriver
from shared.arrays import States
from shared.maps import hex_patterns

BAUD = 115_200
REPLY_TIMEOUT_S = 0.5  # a pattern takes 6 ms on the wire
READ_TIMEOUT_S = 0.02


class OpenSourceRis(SurfaceDriver):
    """The port is opened at the first map, and again after any fault."""

    surface = hex_patterns.SURFACE

    def __init__(self, port: str) -> None:
        self._path = port
        self._port: serial.Serial | None = None

    def apply(self, states: States) -> None:
        """An #OK does not say which pattern it answers, so the pattern is read back too."""
        command = hex_patterns.to_command(states)
        try:
            port = self._port or self._open()
            _ask(port, command, "#OK")
            _ask(port, "?Pattern\n", f"#{command[1:-1]}")
        except Exception as error:  # pyserial passes on each system's own errors
            self.close()
            raise OSError(f"OpenSourceRIS on {self._path}: {error}") from None

    def close(self) -> None:
        port, self._port = self._port, None
        if port:
            port.close()

    def _open(self) -> serial.Serial:
        port = self._port = serial.Serial(
            self._path, BAUD, timeout=READ_TIMEOUT_S, write_timeout=REPLY_TIMEOUT_S, exclusive=True
        )
        with suppress(AttributeError, NotImplementedError, ValueError):  # only Linux has it, on some ports
            port.set_low_latency_mode(True)  # else the board's USB chip holds each reply for 16 ms
        _ask(port, "\n?Pattern\n", "#0X")  # the newline ends any half-sent command
        return port


def _ask(port: serial.Serial, command: str, reply: str) -> None:
    """Wait for a line that starts with `reply`. The firmware says nothing to a command that it does not take."""
    port.reset_input_buffer()
    port.write(command.encode())
    deadline, heard = time.monotonic() + REPLY_TIMEOUT_S, b"\n"
    while b"\n" not in heard.upper().partition(f"\n{reply}".upper().encode())[2]:
        if time.monotonic() > deadline:
            raise TimeoutError(f"no {reply} within {REPLY_TIMEOUT_S} s")
        heard = heard[-200:] + port.read(port.in_waiting or 1)
