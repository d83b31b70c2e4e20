"""Long files: the same results as short ones, in bounded memory."""

import subprocess
import sys

import numpy as np
import pytest

from psilink import compress, decompress
from psilink.files.reader import read_map_file
from psilink.files.writers import WRITERS, write_map_file
from psilink.lab.evaluate.map_sets import GeneratedMaps
from shared.errors import InputError
from shared.maps.interpret import Reading
from shared.surface import Surface


@pytest.fixture
def little_room(monkeypatch):
    """Makes a few maps count as a long stack, and a few lines as a long text."""
    monkeypatch.setattr("shared.maps.batching.RESIDENT_BYTES", 500)
    monkeypatch.setattr("shared.maps.batching.BATCH_MAPS", 4)
    monkeypatch.setattr("psilink.files.text.PAGE_CHARACTERS", 700)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_long_file_reads_back(little_room, tmp_path, maps, suffix):
    states, path = maps("uniform", 30, bits=1), tmp_path / f"maps{suffix}"
    write_map_file(path, states, Surface(16, 16, 1))
    assert read_map_file(path, Reading()).states.tolist() == states.tolist()


@pytest.mark.parametrize(
    ("last", "cause"), [("0,1,x,1", "line 501, value 3"), ("0,1", "line 501 has 2"), ("0,1,1i,1", "complex")]
)
def test_a_fault_far_down_a_table_is_found(little_room, tmp_path, last, cause):
    (tmp_path / "a.csv").write_text("0,1,0,1\n" * 500 + last)
    with pytest.raises(InputError, match=cause):
        read_map_file(tmp_path / "a.csv", Reading(shape=(1, 4)))


def test_a_long_stack_is_sent_and_packed_like_a_short_one(request, simulator, client, maps):
    states = maps(count=11)
    short = simulator.send(states, bits=4, seed=1)
    request.getfixturevalue("little_room")
    for sender in (simulator, client):
        long = sender.send(states, bits=4, seed=1)
        assert (long.states == short.states).all()
        assert long.summary() | {"times": 0, "late_frames": 0} == short.summary() | {"times": 0}
    assert (decompress(compress(states, bits=4, lossless=True)) == states).all()


def test_a_sweeps_sample_spans_all_its_batches(little_room):
    generated = GeneratedMaps("los", 41, Surface(4, 4, 4))
    everything = np.concatenate([batch.requested for batch in generated.batches()])
    assert (generated.sample(5) == everything[::10]).all()


def test_a_full_temporary_folder_is_named(tmp_path):
    capped = f"ulimit -f 100; {sys.executable} -m psilink generate uniform --count 40000 --out a.npy"
    outcome = subprocess.run(capped, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert (outcome.returncode, "TMPDIR" in outcome.stderr) == (2, True)
    assert not list(tmp_path.iterdir())
