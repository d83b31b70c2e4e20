"""Many frames in mixed shapes, codecs and lengths, with the IRS's memory and counters watched."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bs_encoder.irs_connection import IrsConnection
from psilink.bench.network import round_trip
from psilink.bench.workload import Workload
from shared.link.frames import Frame
from shared.options import DIGITAL_CHANNEL, SendOptions
from shared.surface import Surface

# (surface, codec, symbols, frames in a row). The large ones are slow, so they come less often.
MIX = [
    (Surface(16, 16, 4), "beam", 52, 1200),
    (Surface(16, 16, 1), "beam", 12, 300),
    (Surface(4, 4, 8), "prompt", 8, 300),
    (Surface(16, 16, 4), "prompt", 100, 50),
    (Surface(7, 23, 2), "packed", 200, 200),
    (Surface(1, 64, 3), "beam", 26, 200),
    (Surface(32, 32, 2), "beam", 128, 20),
    (Surface(64, 48, 4), "beam", 70, 5),
    (Surface(128, 128, 8), "beam", 2000, 2),
    (Surface(128, 128, 8), "packed", 131_072, 1),
    (Surface(1, 16_384, 1), "beam", 256, 1),
    (Surface(64, 64, 8), "packed", 20_001, 1),
    (Surface(256, 256, 4), "beam", 128, 1),
]
SAMPLES = 20


def run_soak(connection: IrsConnection, models: Sequence[Path], count: int) -> dict[str, Any]:
    frames: list[Frame] = []
    for surface, codec, symbols, run in MIX:
        options = SendOptions(codec=codec, symbols=symbols, seed=0)
        workload = Workload(models, "multipath", surface, options, min(run, 16))
        frames += [workload.one_frame(number) for number in range(run)]
        packets = SendOptions(channel=DIGITAL_CHANNEL, lossless=surface.elements < 4000)
        frames += Workload(models, "multipath", surface, packets, 1).frames
    before, outcomes, memory_mib = Counter(connection.status().frames), Counter[str](), []
    for number in range(count):
        frame = frames[number % len(frames)]
        connection.prepare(frame.codec_id, frame.settings, frame.settings.symbols)
        outcomes[round_trip(connection, frame).outcome] += 1
        if (number + 1) % max(count // SAMPLES, 1) == 0:
            memory_mib.append(round(connection.status().memory_mib, 1))
    status, half = connection.status(), len(memory_mib) // 2
    return {
        "frames": count,
        "outcomes": dict(outcomes),
        "all_accounted_for": Counter(status.frames) - before == outcomes,
        "memory_mib": memory_mib,
        "second_half_growth_mib": round(float(np.max(memory_mib[half:]) - np.max(memory_mib[: half + 1])), 1),
        "peak_memory_mib": round(status.peak_memory_mib, 1),
    }
