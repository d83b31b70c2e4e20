"""`psilink reproduce`: the papers' networks, and the verdicts on their claims."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from psi_codecs.model import Recipe, Size
from psilink.bench.timing import time_together
from psilink.lab.reproduce import plan
from psilink.lab.reproduce.claims import AS_GOOD_DB, Comparison, judge_gapscn_table, judge_scaling
from psilink.lab.reproduce.runs import TRAINED_ON, Curriculum
from psilink.lab.reproduce.uncoded import uncoded_bits, uncoded_phases
from psilink.lab.results import Estimate, Point, Results
from shared.link.channel import LinkModel, random_draw
from shared.link.frames import StreamSettings
from shared.surface import Surface


def point(series, nmse_db, seed=0, side=4, drift=0):
    fields = {"series": series, "maps": "m", "symbols": 8, "believed_snr_db": 15, "seed": seed}
    scores = {"nmse_db": Estimate(value=nmse_db)} | ({TRAINED_ON: Estimate(value=nmse_db - drift)} if seed == 2 else {})
    return Point.on_link(LinkModel(), Surface(side, side, 8), **fields, scores=scores)


@pytest.mark.parametrize(
    ("leads", "drift", "uncoded", "margin", "verdict", "why"),
    [
        ([1, 1, 1], 0, 1, 0.05, "holds", ""),
        ([0, -1, 0], 0, 1, 0.05, "does not hold", ""),
        ([0, 0, 0], 0, 1, AS_GOOD_DB, "holds", ""),
        ([-1, -1, -1], 0, 1, AS_GOOD_DB, "does not hold", ""),
        ([1, 0, 1], 0, 1, 0.05, "undecided", "seeds disagree"),
        ([1, 1], 0, 1, 0.05, "undecided", "fewer than 3 seeds"),
        ([1, 1, 1], 0.5, 1, 0.05, "undecided", "not converged"),
        ([0, -1, 0], 0.5, 1, 0.05, "undecided", "not converged"),
        ([0, 0, 0], 0, 0.15, AS_GOOD_DB, "undecided", "uncoded"),
        ([0, 0, 0], 0, 0, 0.05, "undecided", "uncoded"),
    ],
)
def test_a_verdict_either_way_needs_three_seeds_that_converged_past_the_plateau(
    leads, drift, uncoded, margin, verdict, why
):
    points = [point(x, -lead * (x == "a"), seed, drift=drift) for seed, lead in enumerate(leads) for x in "ab"]
    row = Comparison("", "", "a", "b", bool, margin).judge([*points, point("uncoded", uncoded)])
    assert row["verdict"] == verdict
    assert why in row["measured"]


@pytest.mark.parametrize(
    ("rise_db", "seeds", "verdict"), [(0.2, 3, "holds"), (0.8, 3, "does not hold"), (0.2, 1, "undecided")]
)
def test_figure_8_can_come_out_either_way(rise_db, seeds, verdict):
    sizes = {8: -9, 16: -9 + rise_db}
    points = [point("scaling", nmse_db, seed, side) for seed in range(seeds) for side, nmse_db in sizes.items()]
    uncoded = [point("uncoded", -7, side=side) for side in sizes]
    assert judge_scaling(points + uncoded)["verdict"] == verdict


def test_the_size_table_can_come_out_either_way():
    rows = [
        {"module": "decoder", "series": "S-GAPSCN", "parameters": 10, "ms": 1},
        {"module": "decoder", "series": "PSCDN", "parameters": 5, "ms": 2},
    ]
    assert [row["verdict"] for row in judge_gapscn_table(rows)] == ["does not hold", "holds"]


def test_uncoded_maps_on_a_clean_link_lose_only_what_is_not_sent(maps):
    """A uniform phase has a quarter of its energy about its mean, and a bit has half."""
    states, clean = maps("uniform", 500, (16, 16), 8), LinkModel(60, "awgn", receiver="blind")
    for score, symbols, left in ((uncoded_phases, 128, 1 / 4 / 2), (uncoded_bits, 512, 1 / 2 * 3 / 4)):
        prompts = [StreamSettings(Surface(16, 16, 8), symbols, clean)]
        assert score(states, prompts, np.random.default_rng(0))["nmse_db"] == pytest.approx(
            10 * np.log10(left), abs=0.1
        )


def test_the_curriculum_starts_on_a_cleaner_link_and_ends_on_the_real_one():
    draw, sent = random_draw([LinkModel(0, receiver="blind")], 64, np.random.default_rng(0)), np.ones(64)
    errors = [draw.eased(Curriculum().impairment(done)).receive(sent) - sent for done in (0, 0.6, 1)]
    np.testing.assert_allclose(errors, np.outer([0.04, 1, 1], draw.receive(sent) - sent)[:, None], atol=1e-5)


def test_every_network_of_both_papers_learns_through_the_link(maps):
    """Each half, trained alone, lowers the loss of one batch on one draw."""
    runs = plan.all_runs(plan.BUDGETS["quick"])
    for run, half in itertools.product({run.series: run for run in runs}.values(), ("encoder", "decoder")):
        model, losses = run.build(), []
        states = maps("uniform", 8, run.request.surface.shape, run.request.surface.bits)
        optimiser = torch.optim.Adam(getattr(model, half).parameters(), lr=1e-4)
        for _ in range(3):
            losses.append(model.score(states, run.tests[-1:] * 8, np.random.default_rng(0)).loss)
            optimiser.zero_grad()
            losses[-1].backward()
            optimiser.step()
        assert losses[-1] < losses[0], (run.series, half)


def test_a_papers_network_that_is_run_leaves_the_constant_guess_behind():
    run = next(run for run in plan.all_runs(plan.BUDGETS["quick"]) if run.paper == "prompt")
    points = replace(run, recipe=run.recipe._replace(steps=150, batch=64), test_maps=300, max_rounds=1)()
    assert min(each.scores["nmse_db"].value for each in points) < -7  # a constant guess has -6.0 dB
    before, after = (np.mean([each.scores[name].value for each in points]) for name in ("nmse_db", TRAINED_ON))
    assert after < before - 0.01  # so short a run has not converged


def test_the_command_trains_every_network_and_writes_verdicts_and_figures(psilink, monkeypatch, tmp_path):
    once = plan.Effort(Recipe(2, 4, 1e-3), 1)
    least = plan.Budget(Size.COMPACT, once, once, once._replace(max_rounds=2), 0, (8,), 8)
    monkeypatch.setitem(plan.BUDGETS, "quick", least)
    monkeypatch.setattr(plan, "SIDES", (6, 8))
    monkeypatch.setattr("psilink.lab.reproduce.complexity.CALLS", 1)
    monkeypatch.setattr("psilink.lab.reproduce.complexity.time_together", partial(time_together, rounds=1))
    assert psilink("reproduce --workers 1").returncode == 0
    for paper, figure in (("prompt", "figure-6"), ("gapscn", "gapscn-networks")):
        claims = Results.read(tmp_path / f"papers/{paper}.json").tables["claims"]
        assert {row["verdict"] for row in claims if "lead" in row["measured"]} == {"undecided"}
        assert (tmp_path / f"papers/{figure}.png").stat().st_size > 10_000
