"""Real boards: their files, their rounding and scores, and their maps through every codec."""

import numpy as np
import pytest
from helpers import board_of, ideal_phases, walk
from hypothesis import given
from hypothesis import strategies as st

import psilink as api
from psilink import InputError
from shared import scores
from shared.boards.carrier import best_carrier, carrier_of
from shared.maps.interpret import Reading, interpret

RNG = np.random.default_rng(14)
SIXTEEN = (22.5 * np.arange(16)).tolist()
DEAD = (RNG.random((16, 16)) < 0.1).astype(int)
OFFSETS = RNG.uniform(-180, 180, (16, 16)).round()
TILES = 0.5 * np.arange(16) + 0.8 * (np.arange(16) >= 8)
BOARDS = {
    "uneven": board_of([0, 55, 130, 250], amplitudes=[1, 0.6, 0.5, 0.9]),
    "three states": board_of([0, 110, 235]),
    "pin order": board_of([0, 90, 270, 180]),
    "a state that is never best": board_of([0, 60, 120, 240], amplitudes=[1, 0.2, 1, 1]),
    "256 states": board_of((300 * np.linspace(0, 1, 256) ** 2).tolist()),
    "dead": board_of(SIXTEEN, dead=DEAD),
    "offsets": board_of(SIXTEEN, offsets_deg=OFFSETS),
    "1 bit with offsets": board_of([10, 170], offsets_deg=OFFSETS, dead=DEAD),
    "columns": board_of([0, 100, 200, 280], control="column", dead=DEAD, offsets_deg=OFFSETS / 9),
    "rows": board_of(SIXTEEN, control="row"),
    "tiles": board_of(SIXTEEN, row_positions=TILES, col_positions=TILES),
}
each_board = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)


def received_power(board, states, phases_rad):
    return (np.abs((board.reflections(states) * np.exp(-1j * phases_rad)).sum(axis=(1, 2))) ** 2).sum()


@given(st.lists(st.tuples(st.integers(-360, 360), st.sampled_from([0.2, 0.7, 1])), min_size=2, max_size=12))
def test_rounding_takes_the_state_that_reaches_furthest(states):
    phases_deg, amplitudes = zip(*states, (17.5, 0.5), strict=True)
    board = board_of(phases_deg, amplitudes=amplitudes, offsets_deg=OFFSETS)
    wanted_rad = np.random.default_rng(0).uniform(-7, 7, (16, 16))
    reaches = (board.responses[:, None, None] * np.exp(1j * (np.radians(OFFSETS) - wanted_rad))).real
    assert np.take_along_axis(reaches, board.nearest_states(wanted_rad)[None], 0)[0] == pytest.approx(
        reaches.max(0), abs=1e-5
    )


def test_the_gain_is_as_defined():
    board = board_of([0, 55, 130, 250], amplitudes=[1, 0.6, 0.5, 0.9], dead=DEAD, offsets_deg=OFFSETS)
    phases_rad = ideal_phases(board, 1)
    best = board.nearest_states(phases_rad)
    applied = np.where(np.random.default_rng(0).random(best.shape) < 0.2, 1, best).astype(np.uint8)
    table = np.array([1, 0.6, 0.5, 0.9]) * np.exp(1j * np.radians([0, 55, 130, 250]))
    a, r = ((table[x] * np.exp(1j * np.radians(OFFSETS)))[0, DEAD == 0] for x in (applied, best))
    for requested, t in ((best, r), (phases_rad, np.exp(1j * phases_rad)[0, DEAD == 0])):
        expected = (np.vdot(t, a).real / np.vdot(t, r).real) ** 2
        assert 0.4 < expected < 0.9
        assert scores.gains(requested, applied, board) == pytest.approx([expected])
        carrier = best_carrier(board, requested is best)
        assert scores.gains(carrier.carried(requested), carrier.carried(applied), carrier) == pytest.approx(
            [expected], abs=0.01
        )


@each_board
def test_ideal_phases_arrive_within_the_target_at_the_cost_of_an_ideal_surface(simulator, board):
    phases_rad = ideal_phases(board)
    delivery = simulator.send(phases_rad, unit="rad", board=board, seed=0)
    assert delivery.gain_loss_db < 1
    assert delivery.symbols.mean() < 55
    best = received_power(board, board.nearest_states(phases_rad), phases_rad)
    assert received_power(board, delivery.states, phases_rad) > 0.78 * best
    assert np.array_equal(board.checked_states(delivery.states), delivery.states)


@each_board
def test_states_arrive_within_the_target(simulator, board):
    delivery = simulator.send(board.nearest_states(ideal_phases(board)), board=board, seed=0)
    assert delivery.gain_loss_db < 1.05
    assert delivery.symbols.mean() < 110


@each_board
@pytest.mark.parametrize("track", [False, True])
def test_lossless_keeps_every_state_and_lossy_every_map_s_target(simulator, board, track):
    phases_rad = ideal_phases(board, 3)
    random = np.broadcast_to(board.per_line(RNG.integers(1000, size=(1, 16, 16))) % board.levels, (1, 16, 16))
    states = np.vstack([board.nearest_states(phases_rad), random, 0 * random]).astype(np.uint8)
    packets = api.compress(states, board=board, lossless=True, track=track)
    assert np.array_equal(api.decompress(packets, board=board), states)
    assert np.array_equal(
        simulator.send(states, board=board, channel="digital", lossless=True, track=track).states, states
    )
    exact = api.compress(phases_rad, unit="rad", board=board, lossless=True, track=track)
    assert np.array_equal(api.decompress(exact, board=board), states[:3])
    for requested, unit in ((states, "state"), (phases_rad, "rad")):
        made = api.decompress(api.compress(requested, unit=unit, board=board, track=track), board=board)
        assert scores.gain_loss_db(scores.gains(requested, made, board).min(keepdims=True)) < 1.02


def test_a_packet_is_read_with_its_own_board_alone():
    board = BOARDS["pin order"]
    states = board.nearest_states(ideal_phases(board, 1))
    for made_for, read_with in ((board, None), (board, BOARDS["uneven"]), (None, board)):
        with pytest.raises(InputError, match="--board"):
            api.decompress(api.compress(states, bits=2, board=made_for), board=read_with)


def test_the_order_of_the_states_changes_nothing(simulator):
    in_order = board_of([0, 90, 180, 270])
    states, pins = in_order.nearest_states(ideal_phases(in_order)), np.array([0, 1, 3, 2], np.uint8)
    plain, pinned = (
        simulator.send(states, bits=2, seed=0),
        simulator.send(pins[states], board=BOARDS["pin order"], seed=0),
    )
    assert np.array_equal(pins[plain.states], pinned.states)
    assert np.array_equal(plain.symbols, pinned.symbols)


def test_a_dead_quarter_costs_nothing_whatever_its_states(simulator):
    dead = np.zeros((16, 16), int)
    dead[:8, :8] = 1
    board = board_of(SIXTEEN, dead=dead)
    states = np.where(dead, RNG.integers(16, size=(16, 16)), board.nearest_states(ideal_phases(board)))
    assert simulator.send(states, board=board, seed=0).symbols.mean() < 55


def test_beams_are_fitted_where_the_tiles_really_are(simulator):
    phases_rad = ideal_phases(BOARDS["tiles"])
    known, unknown = (
        simulator.send(phases_rad, unit="rad", board=x, seed=0) for x in (BOARDS["tiles"], board_of(SIXTEEN))
    )
    assert known.symbols.mean() < 0.7 * unknown.symbols.mean()
    assert np.mean([len(x) for x in api.compress(phases_rad, unit="rad", board=BOARDS["tiles"])]) < 16


@pytest.mark.parametrize("name", ["uneven", "dead", "offsets", "1 bit with offsets", "columns", "tiles"])
def test_a_moving_user_is_tracked_on_a_board(name):
    board, steps = BOARDS[name], np.arange(150)[:, None, None]
    rows, cols = board.positions
    phases_rad = (
        0.3 * steps + (0.4 + 0.002 * steps) * rows[:, None] * (name != "columns") + (7.3 - 0.004 * steps) * cols
    )
    for requested, unit, most in ((phases_rad, "rad", 5), (board.nearest_states(phases_rad), "state", 12)):
        delivery = api.Simulator(board=board).session(unit=unit, feedback="none", seed=0).send(requested)
        assert delivery.gain_loss_db < 1.1
        assert delivery.symbols.mean() < most


def test_a_generated_route_is_tracked_as_cheaply_with_offsets_as_without():
    board, states = BOARDS["offsets"], walk()
    plain = api.Simulator().session(bits=4, seed=0).send(states)
    shifted = api.Simulator().session(board=board, unit="rad", seed=0).send(states * np.pi / 8)
    assert shifted.symbols.mean() < 1.3 * plain.symbols.mean()


@pytest.mark.parametrize(("codec", "symbols"), [("beam", 60), ("packed", 512), ("prompt", 128)])
def test_every_codec_carries_a_board(simulator, codec, symbols):
    board = BOARDS["uneven"]
    delivery = simulator.send(ideal_phases(board), unit="rad", board=board, codec=codec, symbols=symbols, seed=0)
    assert delivery.gain_loss_db < 1.5


def test_a_beam_pattern_peaks_where_the_board_points():
    board = board_of(SIXTEEN, offsets_deg=OFFSETS, row_positions=TILES, col_positions=0.3 * np.arange(16))
    states = board.nearest_states(2 * np.pi * (0.5 * TILES[:, None] - 0.25 * board.positions[1]))
    pattern_db = scores.beam_pattern_db(states, board)
    assert np.unravel_index(pattern_db.argmax(), pattern_db.shape) == (192, 96)
    assert pattern_db.max() > -0.1


@each_board
def test_ranks_give_back_every_state(board):
    states = np.broadcast_to(np.arange(board.levels, dtype=np.uint8)[:, None, None], (board.levels, 16, 16))
    ranks = carrier_of(board, board.bits)
    assert np.array_equal(ranks.driven(ranks.carried(states)), states)


STATES = np.random.default_rng(1).integers(4, size=(2, 16, 16))
VOLTS = board_of([0, 55, 130, 250], values=[0, 1.2, 2.9, 5])


@pytest.mark.parametrize(
    ("board", "values", "unit"),
    [
        (VOLTS, STATES, None),
        (VOLTS, np.float32([0, 1.2, 2.9, 5])[STATES], None),
        (VOLTS, np.array([360, 55, 130, -110])[STATES], None),
        (VOLTS, np.radians([0, 55, 130, 250]).round(2)[STATES], None),
        (board_of([0, 55, 130, 250], values=[1, 2, 3, 4]), STATES + 1, None),
        (board_of([0, 55, 130, 250], values=[0, 1, 3, 2]), np.array([0, 1, 3, 2])[STATES], "value"),
        (BOARDS["a state that is never best"], np.array([0, 60, 120, 240])[STATES], "deg"),
        (VOLTS, STATES.reshape(2, 256), None),
    ],
)
def test_states_may_be_given_by_number_by_value_or_by_phase(board, values, unit):
    assert np.array_equal(interpret(values, Reading(unit=unit, board=board)).requested, STATES)


def test_a_board_with_column_control_takes_one_number_for_each_column():
    read = interpret(STATES[0, :3], Reading(board=BOARDS["columns"]))
    assert np.array_equal(read.states, STATES[0, :3, None].repeat(16, axis=1))


@pytest.mark.parametrize(
    ("reading", "values", "message"),
    [
        (Reading(board=board_of([0, 55, 130, 250], values=[0, 1, 3, 2])), STATES, "--unit state or --unit value"),
        (Reading(board=VOLTS), np.array([0, 1.2, 2.6, 5])[STATES], "not all"),
        (Reading(board=VOLTS, unit="value"), STATES, "none of the board's values"),
        (Reading(board=BOARDS["three states"]), STATES, "the board has states 0 to 2"),
        (Reading(board=BOARDS["columns"]), STATES, "column control, but column 1 "),
        (Reading(board=VOLTS, bits=3), STATES, "contradicts --bits"),
        (Reading(board=VOLTS), STATES[:, :5, :7], "wrong shape"),
        (Reading(unit="value"), STATES, "needs --board"),
        (Reading(bits=2), np.array([0, 55, 130, 250])[STATES], "--board"),
        (Reading(bits=2), np.radians([0, 55, 130, 250])[STATES], "0, 55, 130, 250 degrees.*--board"),
        (Reading(unit="deg"), np.array([0, 92])[STATES % 2], "--board"),
        (Reading(bits=2), 45 + 90 * STATES, "--board"),  # each lies halfway between two states
    ],
)
def test_maps_that_do_not_fit_the_board_are_refused(reading, values, message):
    with pytest.raises(InputError, match=message):
        interpret(values, reading)


@pytest.mark.parametrize("degrees", [10 + 90 * STATES, 120 * (STATES % 3), np.tile(55 * np.arange(4), (16, 1))])
def test_few_phases_that_are_even_or_a_ramp_need_no_board(degrees):
    assert interpret(degrees, Reading(bits=8, unit="deg")).states.size == degrees.size


HEAD = "version = 1\nshape = [2, 4]\nphases_deg = [0, 170]\n"


def test_a_board_file_reads_its_tables_as_spreadsheets_save_them(tmp_path):
    (tmp_path / "my board").mkdir()
    (tmp_path / "my board/dead.csv").write_text("a,b,c,d\r\n0,0,1,0\r\n0,0,0,0\r\n", "utf-16")
    (tmp_path / "my board/offsets.txt").write_text("0;1,5;-2;3\n4;5;6;7\n")
    (tmp_path / "my board/b.toml").write_text(HEAD + 'dead = "dead.csv"\noffsets_deg = "offsets.txt"\n', "utf-8-sig")
    tables = {"dead": [[0, 0, 1, 0], [0] * 4], "offsets_deg": [[0, 1.5, -2, 3], [4, 5, 6, 7]]}
    assert api.read_board(tmp_path / "my board/b.toml") == board_of([0, 170], (2, 4), **tables)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shape = [2, 4]", "needs version, phases_deg"),
        (HEAD.replace("= 1", "= 2"), "version 2"),
        (HEAD + "amplitude = [1, 1]", "no key 'amplitude'"),
        (HEAD + "amplitudes = [1]", "must hold 2 numbers, not 1"),
        (HEAD + "amplitudes = [-1, -3]", "not dB"),
        (HEAD + "values = [1, 1]", "a value of its own"),
        (HEAD + 'values = ["on", "off"]', "finite numbers"),
        (HEAD.replace("170", "nan"), "finite numbers"),
        (HEAD.replace("170", "360"), "alike"),
        (HEAD.replace(", 170", ""), "2 to 256"),
        (HEAD + 'dead = "missing.csv"', "cannot read .*missing.csv"),
        (HEAD + 'dead = "small.csv"', "2x4 numbers"),
        (HEAD + "dead = [[0, 2, 0, 0], [0, 0, 0, 0]]", "dead must hold 1"),
        (HEAD + 'control = "tile"', "unknown control"),
        (HEAD + 'control = "row"', "at least 4 rows"),
        (HEAD + "col_positions = [0, 1, 1, 2]", "rise or fall"),
        (HEAD + "shape", "TOML"),
    ],
)
def test_a_bad_board_file_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "small.csv").write_text("0,0,1\n1,0,0\n")
    (tmp_path / "b.toml").write_text(text)
    with pytest.raises(InputError, match=f"b.toml.*{message}"):
        api.read_board(tmp_path / "b.toml")


def test_the_shipped_board_takes_the_patterns_of_its_driver(psilink, tmp_path):
    (tmp_path / "left.hex").write_text("!0x" + "FF00" * 16)
    assert psilink("simulate left.hex --board opensourceris --out o.hex --max-loss 0.01").returncode == 0
    assert (tmp_path / "o.hex").read_text() == "!0x" + "FF00" * 16 + "\n"


def test_every_command_that_takes_maps_takes_a_board(psilink, tmp_path):
    (tmp_path / "b.toml").write_text("version = 1\nshape = [16, 16]\nphases_deg = [0, 110, 235]\n")
    board = BOARDS["three states"]
    np.save("p.npy", phases_rad := ideal_phases(board))
    np.save("h.npy", np.exp(-1j * phases_rad))
    psilink("convert p.npy s.npz --board b.toml")
    assert np.array_equal(np.load("s.npz")["states"], board.nearest_states(phases_rad))
    assert psilink("simulate p.npy --board b.toml --json --plot p.png").json["board"] == board.id
    assert psilink("compress s.npz s.psi --board b.toml --lossless --json").json["gain_loss_db"] == 0
    assert "--board" in psilink("decompress s.psi back.npy").error
    psilink("decompress s.psi back.npy --board b.toml")
    assert np.array_equal(np.load("back.npy"), board.nearest_states(phases_rad))
    words = (
        "evaluate p.npy --board b.toml --channels h.npy --codec beam,prompt,analog --symbols 64 --frames 20 --workers 1"
    )
    beam, *_ = points = psilink(words, "--json").json["points"]
    assert [(each["board"], each["bits"]) for each in points] == [(board.id, 2)] * 3
    assert beam["scores"]["power_loss_db"]["value"] < 0.6
    assert psilink("evaluate p.npy --board b.toml --track --codec track --frames 1").returncode == 0
    assert psilink("train p.npy --board b.toml --steps 2 --batch 4 --out model").returncode == 0
    assert psilink("simulate p.npy --board b.toml --model model --symbols 32 --json").json["codecs"] == {"prompt": 20}
