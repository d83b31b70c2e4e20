"""Maps as grey images, one pixel an element."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from psilink.files.stored import Stored
from shared.errors import InputError
from shared.maps.batching import join
from shared.maps.interpret import Reading
from shared.maps.units import Unit
from shared.surface import MAX_BITS, Surface

WHITE = 255


def load_image(path: Path, reading: Reading) -> Stored:
    """Its pages [N, H, W]. Grey levels are states, or states that were spread from black to white."""
    with Image.open(path, formats=["PNG", "BMP", "TIFF", "GIF", "PPM"]) as image:
        Surface(image.height, image.width, 1)  # which checks the size before anything is unpacked
        levels = join(_grey(page)[None] for page in ImageSequence.Iterator(image))
    if reading.unit not in (None, Unit.STATE) or levels.dtype != np.uint8:
        return Stored(levels, is_stack=True)
    used = np.flatnonzero(np.bincount(levels.ravel()))
    states = 2 ** min(max(reading.bits or 1, 1), MAX_BITS)
    for step in (1, WHITE / (states - 1), (WHITE + 1) / states):
        if used[-1] < states * step and (np.abs(used - step * np.rint(used / step)) < 1).all():
            return Stored(np.rint(levels / np.float32(step)).astype(np.uint8), Unit.STATE, is_stack=True)
    raise InputError(f"its {len(used)} grey levels are not those of {states} states: check --bits")


def _grey(page: Image.Image) -> np.ndarray:
    if page.mode.startswith(("I", "F")):  # more than 8 bits
        return np.asarray(page)
    pixels = np.asarray(page.convert("RGBA"))
    if (pixels[..., :3] != pixels[..., :1]).any() or (pixels[..., 3] != WHITE).any():
        raise InputError("it has colours or transparency: save the map as a grey image, one pixel an element")
    return pixels[..., 0]
