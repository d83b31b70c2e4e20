"""Small tools for tests that run real nodes."""

import http.client
import json
import os
import time

import numpy as np

from bs_encoder.menu import menu_for
from bs_encoder.pipeline import Request, SurfaceMemory
from bs_encoder.tracked_pipeline import pipeline_for
from irs_decoder.runtime import Runtime
from psi_codecs.registry import Codecs
from psilink import Board, NodeError, Simulator
from shared.maps.routes import Motion, route
from shared.options import SendOptions
from shared.serving.rpc import irs_pb2
from shared.serving.rpc.transport import listen
from shared.surface import Surface


def eventually(condition, timeout_s=60):
    """The condition's first true value. The timeout only ends a test that has failed; it measures nothing."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def http_call(port, path, body=None, headers=None, context=None):
    """(status, parsed JSON or text); (None, None) if the connection fails."""
    kind, extra = (http.client.HTTPSConnection, {"context": context}) if context else (http.client.HTTPConnection, {})
    connection = kind("127.0.0.1", port, timeout=60, **extra)
    payload = body if body is None or isinstance(body, bytes) else json.dumps(body)
    try:
        connection.request(
            "GET" if body is None else "POST", path, payload, {"Content-Type": "application/json"} | (headers or {})
        )
        response = connection.getresponse()
        text = response.read().decode()
    except (OSError, http.client.HTTPException):
        return None, None
    finally:
        connection.close()
    return response.status, json.loads(text) if "json" in response.getheader("content-type", "") else text


def pipeline(simulator, states, bits, irs=None, memory=None, **options):
    """The base station's pipeline for these maps, with the simulator's IRS or another `IrsPort`."""
    surface, options = Surface(*states.shape[1:], bits), SendOptions(**{"seed": 0} | options)
    request = Request(states, surface, options, menu_for(simulator.codecs, surface, options))
    return pipeline_for(request)(request, memory or SurfaceMemory(), irs or simulator.irs)


def walk(name="street", count=200, shape=(16, 16), bits=4, **motion):
    """A generated route, from a seed that no model was trained or tuned on."""
    return route(name, count, Surface(*shape, bits), Motion(**motion), np.random.default_rng(20270102))


def board_of(phases_deg, shape=(16, 16), **keys):
    return Board.of({"version": 1, "shape": shape, "phases_deg": phases_deg, **keys})


def ideal_phases(board, count=20):
    """Of a strong path and two weak ones, at the board's own elements. Those that share a state see them alike."""
    rng, (rows, cols) = np.random.default_rng(20270104), board.positions
    down, across, common = rng.uniform(-1.5, 1.5, (3, count, 3, 1, 1))
    turns = (board.shared_axis != -2) * down * rows[:, None] + (board.shared_axis != -1) * across * cols + common
    return np.angle(np.einsum("l,nlhw->nhw", [1, 0.4, 0.3], np.exp(2j * np.pi * turns)))


def beam_frame(sequence, session=1, **changes):
    """A well-formed frame of 12 symbols for a 4x4 surface."""
    fields = {
        "codec_id": next(key for key, label in Codecs(Runtime()).labels_by_id().items() if label == "beam"),
        "rows": 4,
        "cols": 4,
        "bits": 2,
        "objective": "gain",
        "design_snr_db": 15,
        "received": np.ones(12, "<f4").tobytes(),
        "reliability": np.full(12, 0.9, "<f4").tobytes(),
    }
    return irs_pb2.Frame(session=session, sequence=sequence, **fields | changes)


class WatchedIrs:
    """A simulator's IRS at the far end of a long connection. Records frames and writes, and changes some answers."""

    round_trip_s, has_room, is_radio = 1.0, True, False

    def __init__(self, change=lambda number, answer: answer):
        self.simulator, self.change, self.frames, self.writes, self.answers, self.most_in_flight = (
            Simulator(),
            change,
            [],
            [],
            0,
            0,
        )
        self.simulator.driver.apply = self.writes.append

    def send(self, states, bits=4, **options):
        return pipeline(self.simulator, states, bits, self, **options).run()

    def prepare(self, *opening):
        pass

    def put(self, frame, follows, expiry_s):
        self.frames.append(frame)
        self.most_in_flight = max(self.most_in_flight, len(self.frames) - self.answers)
        self.simulator.irs.put(frame, follows)

    def get(self):
        self.answers += 1
        return self.change(self.answers, self.simulator.irs.get())


def spoiling(*numbers):
    """Turns the states of these frames upside down."""
    return lambda number, answer: answer._replace(states=answer.states ^ 8) if number in numbers else answer


def consecutive_free_ports(count):
    """Each pytest worker has a range of its own."""
    first = 21_000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    for start in range(first, first + 1000, 50):
        try:
            for port in range(start, start + count):
                listen("127.0.0.1", port).close()
            return start
        except NodeError:
            continue
    raise AssertionError("no free ports")
