"""A beam sweep with an instrument: python sweep.py [HOST:PORT]"""

import sys

import numpy as np

import psilink

COLS = np.arange(16)


def read_power_db(states: np.ndarray) -> float:
    """Put your instrument here. This one works out what a receiver at 30 degrees would get."""
    return float(20 * np.log10(np.abs(((-1.0) ** states * np.exp(0.5j * np.pi * COLS)).mean()) + 1e-6))


with psilink.Client(*sys.argv[1:]) as client:
    for angle_deg in range(0, 61, 10):
        phases_rad = np.tile(-np.pi * np.sin(np.radians(angle_deg)) * COLS + 0.1, (16, 1))
        states = (np.cos(phases_rad) < 0).astype(np.uint8)
        delivery = client.send(states, channel="digital", lossless=True, dwell_ms=10, record_writes=True)
        print(f"{delivery.writes[-1].time_s:.3f} s, {angle_deg} degrees: {read_power_db(delivery.states[0]):.1f} dB")
