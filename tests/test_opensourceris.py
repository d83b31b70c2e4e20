"""The OpenSourceRIS driver, against an emulator of the firmware on a pseudo-terminal."""

import os
import re
import select
import threading
import tty

import numpy as np
import pytest

from irs_decoder.drivers.opensourceris import OpenSourceRis
from psilink import Client, InputError, NotApplied
from psilink.testbed import free_ports, running_nodes

LEFT_HALF = np.tile(np.repeat(np.uint8([1, 0]), 8), (16, 1))


class Board:
    """Answers as the firmware does: a bad command gets no reply and changes nothing."""

    def __init__(self, path):
        self.path, self.pattern, self.commands = path, "0" * 64, []
        self.mute, self.held_back, self.buffer = False, b"", b""
        self.plug()

    def plug(self):
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        self.path.symlink_to(os.ttyname(self._theirs))
        self._plugged, self._thread = True, threading.Thread(target=self._run)
        self._thread.start()

    def unplug(self):
        self._plugged = False
        self._thread.join()
        os.close(self._ours)
        os.close(self._theirs)
        self.path.unlink()

    def _run(self):
        while self._plugged:
            if select.select([self._ours], [], [], 0.02)[0]:
                *lines, self.buffer = (self.buffer + os.read(self._ours, 128)).split(b"\n")
                self.held_back += b"".join(self._answer(line.decode()) for line in lines)
                if not self.mute:
                    os.write(self._ours, self.held_back)
                    self.held_back = b""

    def _answer(self, command):
        self.commands.append(command)
        if match := re.fullmatch(r"!0x([0-9A-Fa-f]{64})", command):
            self.pattern = match[1].upper()
            return b"#OK\n"
        return {"?Pattern": f"#0X{self.pattern}\n".encode(), "!Reset": b"Open Source RIS\n#READY!\n"}.get(command, b"")


@pytest.fixture
def board(tmp_path):
    board = Board(tmp_path / "ttyRIS")
    yield board
    board.unplug()


@pytest.fixture
def driver(board):
    driver = OpenSourceRis(str(board.path))
    yield driver
    driver.close()


def test_the_top_left_element_is_the_first_bit_even_after_half_a_command(board, driver):
    board.buffer = b"!0xFF"
    driver.apply(LEFT_HALF)
    assert board.pattern == "FF00" * 16
    driver.apply(np.arange(256).reshape(16, 16) == 1)
    assert board.pattern == "4" + "0" * 63


def test_silence_is_a_fault_and_a_late_ok_does_not_confirm_the_next_map(board, driver):
    driver.apply(LEFT_HALF)
    board.mute = True
    with pytest.raises(OSError, match="no #OK"):
        driver.apply(1 - LEFT_HALF)
    board.mute = False
    board._answer = lambda command, answer=board._answer: b"" if command.startswith("!0x") else answer(command)
    with pytest.raises(OSError, match="no #OK"):
        driver.apply(LEFT_HALF)


def test_through_the_nodes(board, psilink, ports):
    virtual_irs = f"127.0.0.1:{ports.irs}"
    ports, exact = free_ports(4), {"channel": "digital", "lossless": True}
    with running_nodes(ports, drivers={"irs": f"opensourceris:{board.path}"}) as (bs, irs), Client(bs.target) as client:
        with pytest.raises(InputError, match="16x16 1-bit"):
            client.send(LEFT_HALF, bits=2)
        assert "--move-surface" in psilink("bench --irs", irs.target).error
        assert "--move-surface" in psilink("bench --bits 1 --frames 50 --irs", virtual_irs, "--bs", bs.target).error
        assert not board.commands
        client.send(LEFT_HALF, **exact)
        assert board.pattern == "FF00" * 16
        board.unplug()
        try:
            for _ in range(2):
                with pytest.raises(NotApplied, match="ttyRIS") as error:
                    client.send(1 - LEFT_HALF)
                assert error.value.outcome == "surface_fault"
        finally:
            board.plug()
        client.send(1 - LEFT_HALF, **exact)
        assert board.pattern == "00FF" * 16


def test_endless_garbage_with_no_newline_is_a_fault(board, driver):
    driver.apply(LEFT_HALF)
    board.mute, stop = True, threading.Event()

    def babble():
        for _ in range(3000):
            if not stop.wait(0.01):
                os.write(board._ours, b"x" * 8)

    (babbler := threading.Thread(target=babble)).start()
    with pytest.raises(OSError, match="no #OK"):
        driver.apply(1 - LEFT_HALF)
    assert babbler.is_alive()
    stop.set()
    babbler.join()


def test_a_second_ok_for_the_map_before_does_not_confirm_the_next(board, driver):
    driver.apply(LEFT_HALF)
    board._answer = lambda command, answer=board._answer: b"#OK\n" if command.startswith("!0x") else answer(command)
    with pytest.raises(OSError, match="no #0x00FF"):
        driver.apply(1 - LEFT_HALF)
