"""Beam sweeps: the dwell, and the log of writes."""

import csv
import json
import time

import numpy as np
import pytest
from helpers import WatchedIrs, http_call, spoiling

from shared.link.frames import Answer


def test_every_write_is_recorded_resent_ones_too(maps):
    irs = WatchedIrs(spoiling(2))
    delivery = irs.send(maps(count=4), record_writes=True)
    assert [(each.map_index, each.attempt) for each in delivery.writes] == [(0, 1), (1, 1), (1, 2), (2, 1), (3, 1)]
    assert irs.most_in_flight == 1
    assert len(irs.writes) == 5
    assert np.array_equal([delivery.writes[x].states for x in (0, 2, 3, 4)], delivery.states)
    assert sum(each.symbols for each in delivery.writes) == delivery.symbols.sum()


def test_a_failure_is_the_last_line_of_the_record(maps):
    irs = WatchedIrs(lambda number, answer: Answer("surface_fault", "unplugged") if number == 2 else answer)
    writes = irs.send(maps(count=4), record_writes=True, symbols=40).writes
    assert [(each.outcome, each.states is None) for each in writes] == [("applied", False), ("surface_fault", True)]


def test_neither_a_dwell_nor_a_record_changes_the_results(simulator, maps):
    plain, stepwise = (
        simulator.send(maps(), bits=4, seed=1, **x) for x in ({}, {"dwell_ms": 1, "record_writes": True})
    )
    assert np.array_equal(plain.states, stepwise.states)
    assert not plain.writes


@pytest.mark.parametrize("command", ["simulate", "send --bs 127.0.0.1:{}"])
def test_a_sweep_is_exact_held_and_logged(psilink, ports, maps, tmp_path, command):
    np.save("book.npy", book := maps(count=5))
    sweep = command.format(ports.bs) + " book.npy --bits 4 --channel digital --lossless --dwell-ms 40 --log"
    started_s = time.time()
    assert psilink(sweep, "log.jsonl").returncode == 0
    ended_s, lines = time.time(), [json.loads(x) for x in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert [(x["version"], x["map_index"], x["attempt"], x["outcome"]) for x in lines] == [
        (1, n, 1, "applied") for n in range(5)
    ]
    assert np.array_equal([x["states"] for x in lines], book)
    assert lines[0]["time_s"] > started_s
    assert np.diff([*(x["time_s"] for x in lines), ended_s]).min() >= 0.04
    for _ in range(2):
        psilink(sweep, "log.csv")
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert np.array_equal([np.array(x["states"].split(), int).reshape(16, 16) for x in rows], [*book, *book])


def test_one_request_holds_each_of_its_maps(ports, maps):
    body = {"maps": maps(count=3).tolist(), "bits": 4, "symbols": 40, "dwell_ms": 30, "record_writes": True}
    writes = http_call(ports.bs_http, "/v1/send", body)[1]["writes"]
    assert [each["map_index"] for each in writes] == [0, 1, 2]
    assert np.diff([each["time_s"] for each in writes]).min() >= 0.03


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--dwell-ms -1", "dwell"),
        ("--dwell-ms nan", "dwell"),
        ("--log book.npy", "input file"),
        ("--log o.csv --out o.csv", "of its own"),
        ("--log missing/log.csv", "cannot write"),
    ],
)
def test_bad_options_are_refused_before_anything_is_sent(psilink, maps, words, message):
    np.save("book.npy", maps(count=2))
    assert message in psilink("simulate book.npy --bits 4", words).error
