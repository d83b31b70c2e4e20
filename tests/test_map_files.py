"""Maps as people save them. Each file is made here."""

import contextlib
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from psilink.files.reader import read_map_file
from psilink.files.writers import WRITERS, write_map_file
from shared.errors import InputError
from shared.maps.interpret import Reading
from shared.surface import Surface

STATES = np.random.default_rng(3).integers(4, size=(3, 4, 6), dtype=np.uint8)
ONE, RADIANS = STATES[0], STATES * np.pi / 2


def table(values, delimiter=",", form="{:g}"):
    return "".join(delimiter.join(form.format(value) for value in row) + "\n" for row in values)


DEGREES = table(90.0 * ONE)
GERMAN = table(RADIANS[0], ";", "{:.3f}").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="map.csv", **reading):
        path = tmp_path / name
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif name.endswith(".mat"):
            scipy.io.savemat(path, content)
        elif name.endswith(".npz"):
            np.savez(path, **content)
        else:
            np.save(path, content)
        return read_map_file(path, Reading(**reading))

    return save_and_read


@pytest.mark.parametrize(
    "text",
    [
        DEGREES,
        table(RADIANS[0], form="{:.2f}"),
        table(RADIANS[0] - 8 * np.pi, "   ", "{:.7e}"),
        table(90.0 * ONE - 360 * (ONE > 2), "\t").replace("-", "\N{MINUS SIGN}"),
        table(np.exp(1j * RADIANS[0]), form="{:.4f}").replace("j", "i"),
        table(90.0 * ONE, form="{:g}\N{DEGREE SIGN}"),
        table(90.0 * ONE, ", "),
        table(90.0 * ONE, form='"{:g}"'),
        table(RADIANS[0], form='"{:.3f}"').replace(".", ","),
        GERMAN,
        GERMAN.replace(";", " "),
        ("Phasen für Lauf 3;;;;;\r\n;;;;;\r\n" + GERMAN.replace("\n", ";;\r\n")).encode("cp1252"),
        ("sep=;\n" + GERMAN).encode("utf-8-sig"),
        DEGREES.replace(",", "\t").encode("utf-16"),
        DEGREES.replace("\n", "\r"),
        DEGREES.replace("\n", "\n\n"),
        "# run 3\na,b,c,d,e,f\n" + DEGREES + "\nsaved on Monday\n",
        "".join(f",{line}\n" for line in DEGREES.splitlines()),
        ",0,1,2,3,4,5\n" + "".join(f"{index},{line}\n" for index, line in enumerate(DEGREES.splitlines())),
        "".join(f"row {index},{line}\n" for index, line in enumerate(DEGREES.splitlines())),
        "[" + table(90.0 * ONE, " ").replace("\n", ";\n") + "]",
    ],
)
def test_tables(read, text):
    maps = read(text)
    assert maps.surface == Surface(4, 6, 2)
    assert (maps.states == ONE).all()


@pytest.mark.parametrize(
    ("content", "name", "reading"),
    [
        (np.exp(1j * RADIANS).astype(">c8"), "a.npy", {}),
        (STATES.reshape(3, 24), "a.npy", {"shape": (4, 6), "bits": 2}),
        ({"theta": RADIANS, "fc": 6e10, "size": [4, 6]}, "a.npz", {}),
        ({"theta": RADIANS, "other": 2 * RADIANS}, "a.npz", {"var": "theta"}),
        ({"theta": np.moveaxis(RADIANS, 0, 2), "fc": 6e10, "note": "a long note"}, "a.mat", {}),
        ({"theta": RADIANS.reshape(3, 24).T}, "a.mat", {"shape": (4, 6), "order": "row"}),
        ({"theta": RADIANS.swapaxes(1, 2).reshape(3, 24)}, "a.mat", {"shape": (4, 6), "order": "column"}),
        (
            {"Phi": np.dstack([np.diag(np.exp(1j * each.ravel("F"))) for each in RADIANS])},
            "a.mat",
            {"shape": (4, 6), "order": "column"},
        ),
        (json.dumps({"bits": 2, "phases": RADIANS.tolist()}), "a.json", {}),
        (table(90.0 * STATES.reshape(3, 24)), "a.csv", {"shape": (4, 6)}),
        ("\n".join(table(90.0 * each) for each in STATES), "a.txt", {"shape": (4, 6)}),
    ],
)
def test_stacks(read, content, name, reading):
    assert read(content, name, **reading).states.tolist() == STATES.tolist()


def test_matlab_7_3_and_sparse(read, tmp_path):
    phasors = np.exp(1j * np.moveaxis(RADIANS, 0, 2)).T
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["phi"] = np.rec.fromarrays([phasors.real, phasors.imag], names="real,imag")
        file["name"] = np.ones((9, 1), np.uint16)
        file["name"].attrs["MATLAB_class"] = np.bytes_("char")
    assert (read_map_file(tmp_path / "new.mat", Reading()).states == STATES).all()
    sparse = {"Phi": scipy.sparse.diags(np.exp(1j * RADIANS[0].ravel()))}
    assert (read(sparse, "a.mat", shape=(4, 6), order="row").states == ONE).all()


@pytest.mark.parametrize(("unit", "turn"), [("turn", 1), ("pi", 2)])
def test_turns_and_multiples_of_pi(read, unit, turn):
    assert (read(table(ONE / 4 * turn), unit=unit).states == ONE).all()


@pytest.mark.parametrize("shape", [(8, 16), (32, 16), (4, 16), (8, 32), (10, 16), (64, 64)])
def test_a_usual_surface_needs_no_shape(read, shape):
    assert read(table(np.eye(*shape))).surface.shape == shape


def test_a_gentle_ramp_is_in_radians(read):
    assert read(table(0.11 * np.indices((4, 4)).sum(axis=0))).unit == "rad"


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".json"])
def test_a_file_that_states_its_bits_keeps_them(tmp_path, suffix):
    write_map_file(tmp_path / f"a{suffix}", STATES % 2, Surface(4, 6, 5))
    assert read_map_file(tmp_path / f"a{suffix}", Reading()).surface.bits == 5


def test_signs_hex_and_continuous_phases(read):
    assert read("1,-1\n-1,-1\n").states.tolist() == [[[0, 1], [1, 1]]]
    (pattern,) = read("my patterns\n!0x" + "FF00" * 16 + " left half\n", "a.txt").states
    assert (pattern == (np.arange(16) < 8)).all()
    degrees = np.random.default_rng(0).uniform(-180, 180, (8, 8))
    assert (read(table(degrees)).states == np.rint(degrees / 360 * 256) % 256).all()
    assert (read(table(np.radians(degrees)), bits=3).states == np.rint(degrees / 45) % 8).all()


@pytest.mark.parametrize(
    ("content", "name", "reading", "cause"),
    [
        ("0,180\n180,0\n", "a.csv", {"bits": 8}, "--unit"),
        ("1,1\n1,1\n", "a.csv", {}, "--unit"),
        ("0,0.5\n1,1.5\n", "a.csv", {}, "--unit"),
        ("0.03,0.91\n0.47,0.22\n", "a.csv", {}, "--unit rad, pi or turn"),
        ("-0.93,0.91\n0.47,0.22\n", "a.csv", {}, "--unit rad, pi or turn"),
        (table(np.eye(3, 64)), "a.csv", {}, "--shape 3x64 or --shape 8x8"),
        (table(np.eye(100, 16)), "a.csv", {}, "--shape 4x4"),
        (table(np.eye(30, 10)), "a.csv", {}, "--shape 10x10"),
        ({"a": np.eye(256, 5)}, "a.mat", {}, "--shape 16x16"),
        (np.eye(20, 256), "a.npy", {}, "--shape 16x16"),
        (np.eye(500, 60), "a.npy", {}, "give --shape"),
        ("0.3,20.1\n40.7,60.9\n", "a.csv", {}, "--unit"),
        (table(ONE), "a.csv", {}, "--bits"),
        (DEGREES + "\n" + DEGREES, "a.csv", {}, "--shape"),
        ("0,1,2,3,4,5\n" + table(ONE), "a.csv", {"bits": 3}, "--shape"),
        ("0,1," * 8, "a.csv", {}, "--shape 4x4"),
        ("9O,0,0,0,0,0\n" + DEGREES, "a.csv", {}, "line 1, value 1"),
        (DEGREES + "0,,0,0,0,0\n", "a.csv", {}, "line 5, value 2"),
        ("#DIV/0!,0,0,0,0,0\n" + DEGREES, "a.csv", {}, "line 1, value 1"),
        ("".join(f"0.0.{line}\n" for line in DEGREES.splitlines()), "a.csv", {}, "line 1, value 1"),
        (DEGREES + "0,90\n", "a.csv", {}, "line 5 has 2 values"),
        (DEGREES + "0,0,NaN,0,0,0\n", "a.csv", {}, "row 5, column 3"),
        ("!0x" + "F" * 63, "a.txt", {}, "64 hex digits"),
        ("", "a.csv", {}, "empty"),
        ({"a": RADIANS, "b": RADIANS}, "a.mat", {}, "--var"),
        ({"a": RADIANS.reshape(3, 24).T}, "a.mat", {"shape": (4, 6)}, "--order"),
        (np.diag(np.exp(1j * RADIANS[0].ravel())), "a.npy", {}, "--shape"),
        (np.array([{"never": "unpickled"}]), "a.npy", {}, "not a readable"),
    ],
)
def test_what_is_ambiguous_or_damaged_is_refused_with_the_cause(read, content, name, reading, cause):
    with pytest.raises(InputError, match=cause):
        read(content, name, **reading)


def test_files_that_claim_gigabytes_are_refused_under_a_memory_cap(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**7, 16, 16)})
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("maps.npy", header.getvalue())
    with h5py.File(tmp_path / "a.mat", "w") as file:
        file.create_dataset("maps", (10**7, 16, 16), "f8", chunks=True)
    for name, cause in (("a.npy", "not a readable"), ("a.npz", "over the limit"), ("a.mat", "over the limit")):
        capped = f"ulimit -v 2000000; {sys.executable} -m psilink convert {name} out.npy"
        outcome = subprocess.run(capped, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert (outcome.returncode, cause in outcome.stderr) == (2, True)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("suffix", WRITERS)
def test_what_is_written_reads_back(tmp_path, maps, suffix, count):
    surface = Surface(16, 16, 1) if suffix == ".hex" else Surface(5, 7, 3)
    states, path = maps("uniform", count, surface.shape, surface.bits), tmp_path / f"maps{suffix}"
    write_map_file(path, states, surface)
    assert read_map_file(path, Reading(surface.bits)).states.tolist() == states.tolist()
    assert list(tmp_path.iterdir()) == [path]


@given(
    suffix=st.sampled_from([".npy", ".npz", ".csv", ".json", ".mat"]), at=st.floats(0, 1), junk=st.binary(max_size=4)
)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path_factory, suffix, at, junk):
    path = tmp_path_factory.mktemp("damaged") / f"maps{suffix}"
    write_map_file(path, STATES, Surface(4, 6, 2))
    content = path.read_bytes()
    cut = int(at * len(content))
    path.write_bytes(content[:cut] + junk + content[cut + 2 :])
    with contextlib.suppress(InputError):
        assert read_map_file(path, Reading(bits=2)).states.max() < 4


def test_convert_says_how_it_read_the_file(psilink):
    Path("in.csv").write_text(DEGREES)
    assert psilink("convert in.csv out.json").stderr == "in.csv: 1 map, 4x6 2-bit, read as degrees\n"
    assert json.loads(Path("out.json").read_text()) == {"bits": 2, "states": [ONE.tolist()]}


def test_what_follows_an_array_in_an_npz_file_is_not_unpacked(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.npy", "w") as member,
    ):
        np.save(member, np.asfortranarray(RADIANS))
        member.write(bytes(2**24))
    capped = f"ulimit -f 1000; {sys.executable} -m psilink convert a.npz out.npy"
    assert subprocess.run(capped, shell=True, cwd=tmp_path).returncode == 0
    assert (np.load(tmp_path / "out.npy") == STATES).all()


def test_the_longest_file_name_is_written_and_a_longer_one_refused(psilink):
    np.save("a.npy", RADIANS)
    assert psilink("convert a.npy", "b" * 251 + ".npy").returncode == 0
    assert "too long" in psilink("convert a.npy", "b" * 252 + ".npy").error
