"""Seeded random numbers. Each purpose has draws of its own, so that no choice can see the noise that it will meet."""

from enum import Enum, auto

import numpy as np


class Purpose(Enum):
    """Each is given the key named beside it."""

    CHANNEL = auto()  # seed, map index, attempt
    DROP = auto()  # the same
    CHECK = auto()  # seed, map index, length
    SHADOW = auto()  # none
    SCREENING = auto()  # a frame's length
    TUNING = auto()  # seed, map index
    TRAINING = auto()  # seed, step
    VALIDATION = auto()  # seed
    EVALUATED_MAPS = auto()  # seed
    TUNING_MAPS = auto()  # seed


# Seeded results depend on these.
_ENDINGS = {
    Purpose.CHANNEL: (),
    Purpose.DROP: (0, 1),
    Purpose.CHECK: (0, 2),
    Purpose.SHADOW: (0, 0, 0, 4),
    Purpose.SCREENING: (0, 0, 0, 3),
    Purpose.TUNING: (0, 1),
    Purpose.TRAINING: (),
    Purpose.VALIDATION: (0, 1),
    Purpose.EVALUATED_MAPS: (0, 2),
    Purpose.TUNING_MAPS: (0, 0, 0, 5),
}


def rng_for(purpose: Purpose, *key: int) -> "np.random.Generator":
    return np.random.default_rng([*key, *_ENDINGS[purpose]])
