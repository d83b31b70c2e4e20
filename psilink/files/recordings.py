"""Files of I/Q samples: raw complex float32, and SigMF."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from psilink.files.reader import reading_file
from shared.arrays import Complexes
from shared.errors import InputError
from shared.files import check_writable, replacing
from shared.radio.burst import BURST_VERSION

SAMPLE = np.dtype("<c8")
RAW_ENDINGS, SIGMF_ENDINGS = (".cf32", ".fc32", ".cfile"), (".sigmf-data", ".sigmf-meta", ".sigmf")
OTHER_ENDINGS = ".npy", ".mat", ".wav", ".cs8", ".cu8", ".cs16", ".sc16", ".ci16", ".cf64"
READ_SAMPLES = 1 << 16
SPACING_KEY = "psilink:samples_per_symbol"


def check_recording_output(path: Path) -> None:
    if path.suffix.lower() not in RAW_ENDINGS and path.suffix not in SIGMF_ENDINGS:
        raise InputError(f"samples are written as {', '.join(RAW_ENDINGS + SIGMF_ENDINGS)}, not {path.name!r}")
    check_writable(path)


@contextmanager
def writing_samples(
    path: Path, samples_per_symbol: int, rate_hz: float | None
) -> Iterator[Callable[[Complexes], object]]:
    """A function that adds samples to the file. It is written whole or not at all."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        data = Path(scratch, "samples.sigmf-data") if path.suffix in SIGMF_ENDINGS else path
        with replacing(data) as stream:
            yield lambda samples: stream.write(samples.astype(SAMPLE, copy=False).tobytes())
        if data != path:
            _write_sigmf(path, data, samples_per_symbol, rate_hz)


def _write_sigmf(path: Path, data: Path, samples_per_symbol: int, rate_hz: float | None) -> None:
    from sigmf import SigMFFile

    facts = {
        "core:datatype": "cf32_le",
        "core:description": "psilink bursts",
        "core:extensions": [{"name": "psilink", "version": f"{BURST_VERSION}.0.0", "optional": True}],
        SPACING_KEY: samples_per_symbol,
    }
    recording = SigMFFile(data_file=data, global_info=facts | ({"core:sample_rate": rate_hz} if rate_hz else {}))
    recording.add_capture(0)
    made = data.with_name(path.name).with_suffix(".sigmf" if path.suffix == ".sigmf" else ".sigmf-meta")
    recording.tofile(made)
    if path.suffix != ".sigmf":
        data.replace(path.with_suffix(".sigmf-data"))
    made.replace(path.with_suffix(made.suffix))


def read_samples(path: Path) -> tuple[Iterator[Complexes], int | None]:
    """The samples, in pieces; and the samples per symbol, if the file gives them."""
    with reading_file(path):
        if path.suffix in SIGMF_ENDINGS:
            recording = _open_sigmf(path)
            count, spacing = recording.sample_count, recording.get_global_field(SPACING_KEY)
            return _checked(path, recording.read_samples, count), spacing and int(spacing)
        if path.suffix.lower() in OTHER_ENDINGS:
            raise InputError("samples are read as raw complex float32 (.cf32) or as SigMF")
        count, spare = divmod(path.stat().st_size, SAMPLE.itemsize)
        if spare:
            raise InputError("it is cut short, or is not complex float32: its size is no multiple of 8 bytes")
        return _checked(
            path, lambda start, length: np.fromfile(path, SAMPLE, length, offset=start * SAMPLE.itemsize), count
        ), None


def _open_sigmf(path: Path) -> Any:
    import sigmf

    path.stat()
    with warnings.catch_warnings(action="error", category=UserWarning):  # it only warns of a file that is cut short
        try:
            recording = sigmf.fromfile(path)
        except (sigmf.error.SigMFError, UserWarning) as error:
            raise InputError(f"it is cut short, damaged or not SigMF: {error}") from None
    if not recording.is_complex_data or recording.num_channels != 1:
        raise InputError("a recording must have a data file with one channel of complex samples")
    return recording


def _checked(path: Path, read: Callable[[int, int], Complexes], count: int) -> Iterator[Complexes]:
    with reading_file(path):
        if not count:
            raise InputError("it is empty")
        for start in range(0, count, READ_SAMPLES):
            samples = read(start, min(READ_SAMPLES, count - start))
            if not (is_finite := np.isfinite(samples)).all():
                raise InputError(f"sample {start + is_finite.argmin()} is NaN or infinite")
            yield samples
