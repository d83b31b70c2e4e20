"""The options and the progress bar of commands that run many jobs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from psilink.cli.output import progress_bar

if TYPE_CHECKING:
    from psilink.lab.jobs import Job
    from psilink.lab.results import Point


Workers = Annotated[int | None, Option(min=1, max=1024, help="Local processes. Default: one a core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]


def run_with_progress(
    jobs: Sequence["Job"], store: Path, workers: int | None, scheduler: str | None
) -> list[list["Point"]]:
    from psilink.lab.jobs import run_jobs

    with progress_bar() as bar:
        task = bar.add_task("running", total=len(jobs))
        return run_jobs(jobs, store, workers, scheduler, lambda: bar.advance(task))
