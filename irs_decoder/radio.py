"""The IRS behind a radio: bursts become frames for its controller."""

import itertools
import time
from collections.abc import Iterable, Iterator

from irs_decoder.controller import Controller, Place
from shared.arrays import Complexes
from shared.link.frames import Answer
from shared.radio.receiver import Burst, BurstReceiver

RADIO_SENDER = 0  # a burst does not say who sent it


def apply_bursts(
    samples: Iterable[Complexes], receiver: BurstReceiver, controller: Controller
) -> Iterator[tuple[Burst, Answer]]:
    """Each burst in a stream of samples, and what became of it. Its deadline counts from when it has been read."""
    bursts = itertools.chain(itertools.chain.from_iterable(map(receiver.push, samples)), receiver.finish())
    for sequence, burst in enumerate(bursts, start=1):
        yield burst, controller.apply(burst.frame, Place(RADIO_SENDER, sequence), time.perf_counter())
