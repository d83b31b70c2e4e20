"""Many independent jobs, on the local cores or a Dask cluster. Each finished job is kept, so a run resumes."""

import hashlib
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

from psi_codecs.cpu import flushing_denormals, use_threads
from psilink.lab.results import Point, Results
from shared.errors import InputError, NodeError
from shared.files import make_folder


class Job(Protocol):
    @property
    def identity(self) -> str:
        """Equal for jobs that give the same points."""

    def __call__(self) -> list[Point]: ...


def run_jobs(
    jobs: Sequence[Job], store: Path, workers: int | None, scheduler: str | None, on_done: Callable[[], None]
) -> list[list[Point]]:
    """Each job's points, in order. `store` is the folder of finished jobs."""
    make_folder(store)
    paths = [store / f"{hashlib.sha256(job.identity.encode()).hexdigest()[:20]}.json" for job in jobs]
    waiting = {path: job for path, job in zip(paths, jobs, strict=True) if not path.exists()}
    for _ in range(len(jobs) - len(waiting)):
        on_done()
    workers = min(workers or os.cpu_count() or 1, len(waiting))
    with closing(_finished(waiting, workers, scheduler)) as finished:
        for path, points in finished:
            Results(points=points).write(path)
            on_done()
    return [Results.read(path).points for path in paths]


def _finished(jobs: Mapping[Path, Job], workers: int, scheduler: str | None) -> Generator[tuple[Path, list[Point]]]:
    if not jobs or (workers == 1 and not scheduler):  # another process would take seconds to import torch
        yield from ((path, _run_alone(job)) for path, job in jobs.items())
        return
    with _dask_pool(scheduler) if scheduler else _local_pool(workers) as executor:
        futures = {executor.submit(_run_alone, job): path for path, job in jobs.items()}
        yield from ((futures[future], future.result()) for future in as_completed(futures))


def _run_alone(job: Job) -> list[Point]:
    use_threads()
    with flushing_denormals():
        return job()


def _leave_ctrl_c_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _local_pool(workers: int) -> Iterator[Executor]:
    context = multiprocessing.get_context("spawn")
    before = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(
        min(workers, 61) if sys.platform == "win32" else workers, context, _leave_ctrl_c_to_the_parent
    )
    try:
        yield pool
    except BaseException:  # Ctrl-C or a failed job must not wait for the jobs that are running
        for worker in set(multiprocessing.active_children()) - before:
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _dask_pool(scheduler: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install psilink with its lab extra") from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NodeError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
