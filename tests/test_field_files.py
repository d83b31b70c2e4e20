"""Maps as published projects keep them: in records, cells, workbooks and images. Each file is made here."""

import json

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.sparse
from PIL import Image

from psilink.files.reader import read_map_file
from shared.errors import InputError
from shared.maps.interpret import Reading

STATES = np.random.default_rng(3).integers(4, size=(3, 4, 6), dtype=np.uint8)
BITS = np.random.default_rng(4).integers(2, size=(3, 16, 16), dtype=np.uint8)
HEX = [np.packbits(each).tobytes().hex() for each in BITS]


def states_in(path, **reading):
    return read_map_file(path, Reading(**reading)).states.tolist()


def cell(*entries):
    cells = np.empty(len(entries), object)
    cells[:] = list(entries)
    return cells


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0), (1, 0, 2), (0, 2, 1), (2, 1, 0), (2, 0, 1)])
def test_the_shape_settles_any_order_of_axes(tmp_path, axes):
    np.save(tmp_path / "a.npy", STATES.transpose(axes))
    scipy.io.savemat(tmp_path / "a.mat", {"a": STATES.transpose(axes)})
    for name in ("a.npy", "a.mat"):
        assert states_in(tmp_path / name, bits=2, shape=(4, 6)) == STATES.tolist()


def test_a_stack_that_looks_like_maps_in_another_order_raises_a_question(tmp_path, maps):
    beams = maps("los", 3, (8, 12), 2)
    scipy.io.savemat(tmp_path / "first.mat", {"a": beams})
    np.save(tmp_path / "last.npy", np.moveaxis(maps("multipath", 100), 0, 2))
    with pytest.raises(InputError, match="--shape 8x12"):
        states_in(tmp_path / "first.mat", bits=2)
    with pytest.raises(InputError, match="--shape 16x16"):
        states_in(tmp_path / "last.npy", bits=4)


@pytest.mark.parametrize("scenario", ["uniform", "los", "multipath", "designed"])
@pytest.mark.parametrize(("count", "shape"), [(3, (8, 12)), (40, (4, 16)), (200, (10, 20)), (30, (1, 64))])
def test_a_stack_in_the_usual_order_raises_none(tmp_path, maps, scenario, count, shape):
    for stack in (maps(scenario, count, shape), maps(scenario, 1, shape).repeat(count, axis=0)):
        np.save(tmp_path / "a.npy", stack)
        assert states_in(tmp_path / "a.npy", bits=4, unit="state") == stack.tolist()


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("\n".join(",".join(map(str, row)) for row in STATES.reshape(-1, 6) + 1), {"first_state": 1}),
        (
            "\n".join(f"{n};-61,5;x;" + ";".join(map(str, x.ravel())) for n, x in enumerate(STATES)),
            {"columns": slice(3, 27)},
        ),
        ("\n".join(map(str, STATES.ravel())), {}),
        ("\n".join("".join(map(str, each.ravel())) for each in STATES), {}),
        ("\n".join("".join(map(str, row)) for row in STATES.reshape(-1, 6)), {}),
    ],
    ids=["from 1", "last columns", "one column", "a line of digits a map", "a line of digits a row"],
)
def test_states_in_text(tmp_path, text, reading):
    (tmp_path / "a.txt").write_text(text)
    assert states_in(tmp_path / "a.txt", bits=2, shape=(4, 6), **reading) == STATES.tolist()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "power,pattern\n" + "".join(f"-4{n}.5,0x{each}\n" for n, each in enumerate(HEX))),
        ("a.csv", "".join(f'{n};"{each.upper()}";ok\n' for n, each in enumerate(HEX))),
        ("a.json", json.dumps([{"angle": n, "command": f"!0x{each}"} for n, each in enumerate(HEX)])),
        ("a.json", json.dumps({"run": {"patterns": HEX}})),
    ],
)
def test_hex_in_any_column_or_field(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert states_in(tmp_path / name) == BITS.tolist()
    (tmp_path / name).write_text(text.replace(HEX[1], HEX[1][:-1]).replace(HEX[1].upper(), HEX[1][:-1]))
    with pytest.raises(InputError, match="64 hex digits"):
        states_in(tmp_path / name)
    (tmp_path / name).write_text(text.replace(HEX[1], "").replace(HEX[1].upper(), "lost"))
    with pytest.raises(InputError, match="64 hex digits"):
        states_in(tmp_path / name)


def test_matlab_cells_and_structs(tmp_path):
    content = {"note": "text", "trials": cell(*STATES), "settings": {"gain": 3, "search": cell(*STATES[::-1])}}
    scipy.io.savemat(tmp_path / "a.mat", content)
    assert states_in(tmp_path / "a.mat", bits=2, var="trials") == STATES.tolist()
    assert states_in(tmp_path / "a.mat", bits=2, var="settings.search") == STATES[::-1].tolist()
    with pytest.raises(InputError, match=r"trials, settings\.search: choose with --var"):
        states_in(tmp_path / "a.mat", bits=2)


def test_version_7_3_cells_structs_and_sparse_arrays(tmp_path):
    sparse = scipy.sparse.csc_array(BITS[0].astype(float))
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        entries = [file.create_dataset(f"#refs#/{n}", data=each.T).ref for n, each in enumerate(STATES)]
        file.create_group("run").attrs["MATLAB_class"] = b"struct"
        file.create_dataset("run/maps", data=[entries], dtype=h5py.ref_dtype).attrs["MATLAB_class"] = b"cell"
        file.create_dataset("name", data=np.uint16([[104, 105, 104, 105]])).attrs["MATLAB_class"] = b"char"
        group = file.create_group("mask")
        group.attrs.update(MATLAB_class=b"double", MATLAB_sparse=16)
        group.update({"data": sparse.data, "ir": sparse.indices, "jc": sparse.indptr})
    assert states_in(tmp_path / "a.mat", bits=2, var="run.maps") == STATES.tolist()
    assert states_in(tmp_path / "a.mat", var="mask") == BITS[:1].tolist()


def test_a_workbook_reads_as_its_sheet_would(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Codebook, 28 GHz"], [], *STATES[0].tolist()):
        book.active.append(row)
    book.create_sheet("empty")
    book.create_sheet("notes").append(["Measured in room 4", 2026])
    book.save(tmp_path / "a.xlsx")
    assert states_in(tmp_path / "a.xlsx", bits=2) == STATES[:1].tolist()
    for row in STATES[1].tolist():
        book["empty"].append(row)
    book.save(tmp_path / "a.xlsx")
    assert states_in(tmp_path / "a.xlsx", bits=2, var="empty") == STATES[1:2].tolist()
    with pytest.raises(InputError, match="--var"):
        states_in(tmp_path / "a.xlsx", bits=2)


@pytest.mark.parametrize("scale", [1, 64, 85])
@pytest.mark.parametrize(("name", "mode"), [("a.png", "L"), ("a.png", "RGB"), ("a.bmp", "P"), ("a.tif", "L")])
def test_grey_images(tmp_path, name, mode, scale):
    Image.fromarray(STATES[0] * np.uint8(scale)).convert(mode).save(tmp_path / name)
    assert states_in(tmp_path / name, bits=2) == STATES[:1].tolist()


def test_an_image_in_colour_or_with_other_levels_is_refused(tmp_path):
    Image.fromarray(np.moveaxis(STATES, 0, 2) * np.uint8(85)).save(tmp_path / "colour.png")
    Image.fromarray(STATES[0] * np.uint8(50)).save(tmp_path / "levels.png")
    for name, message in (("colour.png", "colours"), ("levels.png", "check --bits")):
        with pytest.raises(InputError, match=message):
            states_in(tmp_path / name, bits=2)


PATHS = "".join(f"{37.3 * n % 180:.2f} {n + 1}.8E-08 -9{n}.3 {-17.1 * n:.2f}\n" for n in range(6))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", PATHS, "does not look like a map"),
        ("a.txt", "<next>\n".join([PATHS] * 3), "does not look like a map"),
        ("a.csv", "".join(f"{0.5 * n},{170 * np.tanh(n / 4 - 2):.1f},0.9\n" for n in range(20)), "axis of a curve"),
        ("a.pt", "PK", r"numpy\.save"),
        ("a.pkl", "x", r"numpy\.save"),
    ],
)
def test_what_is_no_map_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        states_in(tmp_path / name)


def test_bits_that_contradict_the_file_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", states=STATES, bits=2)
    with pytest.raises(InputError, match="contradicts --bits 8"):
        states_in(tmp_path / "a.npz", bits=8)
