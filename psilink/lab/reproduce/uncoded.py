"""Sending a map's first k values as they are: the plateau on which a network rests before it has learned a code.

Both functions take what `PaperModel.score` does, with one link and length for all maps, and give that paper's NMSE.
"""

import math
from collections.abc import Sequence

import numpy as np

from shared.arrays import Floats, States
from shared.link.channel import random_draw
from shared.link.frames import StreamSettings
from shared.link.rate import alpha
from shared.scores import decibels

UNCODED = "uncoded"


def uncoded_phases(
    states: States, prompts: Sequence[StreamSettings], rng: np.random.Generator, boosted: bool = False
) -> dict[str, float]:
    """With `boosted`, alpha(r) raises the power of the symbols."""
    prompt = prompts[0]
    phases_rad = prompt.surface.phases_rad(states).reshape(len(states), -1)
    amplitude = alpha(prompt.surface.elements, prompt.symbols) if boosted else 1.0
    errors = _squared_errors(phases_rad - math.pi, amplitude, prompt, rng)
    return {"nmse_db": decibels(np.mean(errors.sum(axis=1) / np.square(phases_rad).sum(axis=1)))}


def uncoded_bits(states: States, prompts: Sequence[StreamSettings], rng: np.random.Generator) -> dict[str, float]:
    bits = np.unpackbits(states[..., None], axis=-1)[..., -prompts[0].surface.bits :].reshape(len(states), -1)
    return {"nmse_db": decibels(_squared_errors(bits - 0.5, 1.0, prompts[0], rng).mean() / bits.mean())}


def _squared_errors(values: Floats, amplitude: float, prompt: StreamSettings, rng: np.random.Generator) -> Floats:
    """Of values [N, D] with mean zero. Each that is sent is read off its symbol by a curve fitted to the link."""
    sent = values[:, : prompt.symbols]
    symbols = amplitude * sent / np.sqrt(np.square(sent).mean(axis=1, keepdims=True) + 1e-9)
    received = random_draw([prompt.link], prompt.symbols, rng, len(values)).receive(symbols).ravel() / amplitude
    curves = np.column_stack([received, np.tanh(received), np.tanh(3 * received)])
    estimates = np.zeros(values.shape)
    estimates[:, : prompt.symbols] = (curves @ np.linalg.lstsq(curves, sent.ravel())[0]).reshape(sent.shape)
    errors: Floats = np.square(values - estimates)
    return errors
