"""The IRS's latency and memory budgets, and the figures that it reports."""

import subprocess
import sys
import time

import numpy as np
import pytest
import slow_codec
from helpers import WatchedIrs, beam_frame, http_call

from irs_decoder.controller import Controller, Place
from irs_decoder.drivers.virtual import VirtualSurface
from irs_decoder.runtime import MAX_SIZES_A_GRAPH, Runtime
from psi_codecs.registry import Codecs
from psilink import Client, NotApplied, decompress
from psilink.testbed import free_ports, running_nodes
from shared.link.frames import StreamSettings
from shared.serving.rpc.frame_messages import read_frame
from shared.surface import Surface


def test_a_frame_that_is_too_slow_is_never_applied_and_counts_in_the_percentiles():
    ports = free_ports(4)
    with (
        running_nodes(ports, ["--codec", f"{slow_codec.__file__}:SlowToDecode"]) as (bs, _),
        Client(bs.target) as client,
    ):
        with pytest.raises(NotApplied, match="budget is 20 ms"):
            client.send(np.eye(4, dtype=np.uint8), symbols=4)
        status = http_call(ports[3], "/status")[1]
    assert status["frames"] == {"applied": 0, "late": 12}
    assert status["latency_p50_ms"] >= 40


def test_a_late_frame_is_decoded_afresh_when_it_comes_again(monkeypatch):
    runtime, runs = Runtime(), []
    controller, frame = (
        Controller(Codecs(runtime), runtime, VirtualSurface(), deadline_s=0.02),
        read_frame(beam_frame(1)),
    )
    controller.apply(frame, Place(1, 1), time.perf_counter() + 10)
    decode = runtime.decode
    monkeypatch.setattr(runtime, "decode", lambda *words: runs.append(time.sleep(0.03)) or decode(*words))
    outcomes = [controller.apply(frame, Place(1, number), time.perf_counter()).outcome for number in (2, 3)]
    assert (outcomes, len(runs)) == (["late", "late"], 2)


def test_a_late_frame_leaves_the_surface_alone():
    surface, runtime = VirtualSurface(), Runtime()
    controller, frame = Controller(Codecs(runtime), runtime, surface, deadline_s=10), read_frame(beam_frame(1))
    assert (controller.apply(frame, Place(1, 1), time.perf_counter() - 11).outcome, surface.states) == ("late", None)
    assert controller.apply(frame, Place(1, 2), time.perf_counter()).outcome == "applied"


def test_a_stream_is_prepared_before_its_first_frame(maps, monkeypatch):
    irs, loads = WatchedIrs(), []
    irs.prepare = lambda *opening: irs.simulator.irs.controller.prepare(*opening)
    controller = irs.simulator.irs.controller
    controller._runtime = Runtime()  # apart from that of the base station's checks
    controller._codecs = Codecs(controller._runtime)
    load = controller._runtime._load
    monkeypatch.setattr(controller._runtime, "_load", lambda *file: loads.append(len(irs.frames)) or load(*file))
    irs.send(np.concatenate([maps(each, 2, (9, 11)) for each in ("los", "rich", "uniform")]))
    assert loads == [0] * 8


def test_the_default_memory_budget_grows_only_beyond_64x64(monkeypatch):
    runtime = Runtime(None)
    monkeypatch.setattr("irs_decoder.runtime.memory_mib", lambda: 0)
    runtime.make_room(Surface(64, 64, 8), 0)
    assert runtime.budget_mib < 192
    with pytest.raises(NotApplied, match="budget of 192 MiB"):
        runtime.make_room(Surface(65, 64, 1), 200)


def test_graphs_are_let_go_when_a_frame_needs_the_room_the_least_recently_used_first(monkeypatch):
    runtime, surface = Runtime(100), Surface(4, 4, 2)
    monkeypatch.setattr("irs_decoder.runtime.memory_mib", lambda: 30 * len(runtime._graphs))
    (beam,) = Codecs(runtime).find("beam", surface)
    for symbols in (10, 20, 30, 10, 40, 70):
        beam.prepare(StreamSettings(surface, symbols), symbols)
    assert [name for _, name in runtime._graphs] == [f"decoder{end}.onnx" for end in ("-24", "", "-36", "-60")]


GROWTH_OVER_MANY_LENGTHS = """
import sys
from irs_decoder import memory, runtime
from psi_codecs.registry import Codecs
from shared.link.frames import StreamSettings
from shared.surface import Surface

runtime.MAX_SIZES_A_GRAPH, runtime.FREE_CACHE = int(sys.argv[1]), (4 << 20, 64)
surface, held_mib = Surface(24, 24, 4), []
(packed,) = Codecs(runtime.Runtime()).find("packed", surface)
for symbols in range(4400, 0, -1):
    packed.prepare(StreamSettings(surface, symbols), symbols)
    if symbols in (4000, 1):
        memory.return_free_memory()
        held_mib.append(memory.memory_mib())
print(held_mib[1] - held_mib[0])
"""


def test_a_graph_does_not_keep_memory_for_every_length_that_it_has_seen():
    usual_mib, unbounded_mib = (
        float(subprocess.check_output([sys.executable, "-c", GROWTH_OVER_MANY_LENGTHS, str(sizes)]))
        for sizes in (MAX_SIZES_A_GRAPH, 10**6)
    )
    assert usual_mib < 0.7 * unbounded_mib


@pytest.mark.parametrize(("shape", "bits"), [((90, 70), 1), ((90, 70), 3), ((64, 41), 8)])
def test_a_large_surface_gets_packets_that_are_quick_to_decode(maps, shape, bits):
    states, irs = maps("twohop", 1, shape, bits), WatchedIrs()
    assert (irs.send(states, bits, channel="digital", lossless=True).states == states).all()
    packet = np.packbits(irs.frames[0].received).tobytes()
    assert (packet[0] >> 5, len(packet) < 0.7 * states.size * bits / 8) == (2, True)
    assert (decompress(packet) == states).all()


def test_memory_on_macos_is_the_present_figure_and_not_the_peak():
    code = (
        "import sys, psutil, numpy; from irs_decoder import memory; sys.platform = 'darwin';"
        "before = memory.memory_mib();"
        "big = numpy.ones(2**24); during = memory.memory_mib(); del big;"
        "sys.exit(not during - 100 > memory.memory_mib() > before - 10)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
