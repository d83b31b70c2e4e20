"""What a benchmark sends: generated maps, and the frames that the IRS would get for them."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bs_encoder.menu import menu_for
from bs_encoder.pipeline import Pipeline, Request, SurfaceMemory
from irs_decoder.controller import Controller
from irs_decoder.local import LocalIrs
from psilink.bench.timing import Call
from psilink.simulator import Simulator
from shared.arrays import States
from shared.delivery import MAX_REQUEST_ELEMENTS
from shared.link.channel import keyed_draw
from shared.link.frames import Frame
from shared.link.interface import Transmission
from shared.maps.routes import Motion, route
from shared.maps.scenarios import generate
from shared.options import SendOptions
from shared.surface import Surface

MAX_MAPS = 256
TRACKED_SURFACE = Surface(16, 16, 4)


class Workload:
    def __init__(
        self, models: Sequence[Path], scenario: str, surface: Surface, options: SendOptions, count: int = MAX_MAPS
    ) -> None:
        self.surface, self.options, self.simulator = surface, options, Simulator(models)
        count = min(count, MAX_REQUEST_ELEMENTS // surface.elements)
        self.maps = generate(scenario, count, surface, np.random.default_rng(0))
        self.frames = [self._received(each) for each in self._encode(self.maps, options, 0)]

    def one_map(self, number: int) -> States:
        """[1, H, W]"""
        return self.maps[number % len(self.maps), None]

    def one_frame(self, number: int) -> Frame:
        return self.frames[number % len(self.frames)]

    def decode(self, number: int) -> object:
        """From a frame's symbols to states."""
        frame = self.one_frame(number)
        return self.simulator.codecs.by_id[frame.codec_id].decode_frame(frame)

    def encoder(self, options: SendOptions) -> Call:
        """From one map's states to its symbols, with whatever choice of codec and length `options` leave."""
        return lambda number: self._encode(self.one_map(number), options, number)

    def _encode(self, states: States, options: SendOptions, first_index: int) -> list[Transmission]:
        menu = menu_for(self.simulator.codecs, self.surface, options)
        request = Request(states, self.surface, options, menu, first_index)
        attempts = Pipeline(request, SurfaceMemory(), self.simulator.irs).first_attempts()
        return [attempt.transmission for attempt in attempts]

    def _received(self, sent: Transmission) -> Frame:
        draw = keyed_draw(self.options.link, len(sent.symbols), [(0, sent.map_index, 1)])
        received = sent.symbols if self.options.digital else draw.receive(sent.symbols)[0]
        return Frame(sent.codec_id, sent.settings.for_irs(), received, draw.reliability[0])


def walk(surface: Surface, count: int) -> States:
    """The maps [n, H, W] of someone who walks along a street. A large surface gets fewer than `count`."""
    count = min(count, 16 * MAX_REQUEST_ELEMENTS // surface.elements)
    return route("street", count, surface, Motion(), np.random.default_rng(0))


class _RecordedIrs(LocalIrs):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.frames: list[Frame] = []

    def put(self, frame: Frame, follows: bool, expiry_s: float = math.inf) -> None:
        self.frames.append(frame)
        super().put(frame, follows, expiry_s)


def tracking_step() -> Call:
    """From a tracking frame and the track before it to states, for the frames of a walk that are not silent."""
    simulator = Simulator()
    irs = simulator.port = _RecordedIrs(simulator.irs.controller)
    simulator.deliver(walk(TRACKED_SURFACE, MAX_MAPS), TRACKED_SURFACE, SendOptions(track=True, seed=0))
    tracker = next(codec for codec in simulator.codecs.by_id.values() if codec.tracks)
    steps, track = [], None
    for frame in irs.frames:
        if frame.codec_id == tracker.id and frame.received.size:
            steps.append((frame, track))
        track = tracker.decode_frame(frame, track).state if frame.codec_id == tracker.id else None
    return lambda number: tracker.decode_frame(*steps[number % len(steps)])
