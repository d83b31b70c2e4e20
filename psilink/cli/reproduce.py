"""`psilink reproduce`."""

import itertools
from pathlib import Path
from typing import Annotated

from typer import Option

from psilink.cli.jobs import Scheduler, Workers, run_with_progress
from psilink.cli.output import note, print_table
from shared.errors import InputError


def reproduce(
    budget: Annotated[str, Option(help="quick (minutes), standard (hours) or paper (needs many machines).")] = "quick",
    out: Annotated[Path, Option(help="The folder for results and plots. An interrupted run resumes.")] = Path("papers"),
    only: Annotated[str | None, Option(help="One paper: prompt or gapscn.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Redo both papers' figures and tables, and judge their claims."""
    from psilink.lab.reproduce.plan import BUDGETS, all_runs
    from psilink.lab.reproduce.report import write_report

    if budget not in BUDGETS or only not in (None, "prompt", "gapscn"):
        raise InputError(f"the budget is one of {', '.join(BUDGETS)}, and --only is prompt or gapscn")
    runs, halves = ([run for run in each if only in (None, run.paper)] for each in all_runs(BUDGETS[budget]))
    points = run_with_progress([*runs, *halves], out / ".runs", workers, scheduler)
    note("timing the paper-size networks")
    claims = write_report(list(zip(runs, points, strict=False)), list(itertools.chain(*points[len(runs) :])), out)
    print_table(["claim", "verdict", "measured"], ([row["claim"], row["verdict"], row["measured"]] for row in claims))
