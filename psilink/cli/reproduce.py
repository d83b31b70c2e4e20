"""`psilink reproduce`."""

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
    runs = [run for run in all_runs(BUDGETS[budget]) if only in (None, run.paper)]
    points = run_with_progress(runs, out / ".runs", workers, scheduler)
    note("timing the paper-size networks")
    claims = write_report(list(zip(runs, points, strict=True)), out)
    print_table(["claim", "verdict", "measured"], ([row["claim"], row["verdict"], row["measured"]] for row in claims))
