"""A time limit on any driver."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from irs_decoder.drivers.base import SurfaceDriver
from shared.arrays import States

CLOSING_S = 1.0


class TimedDriver(SurfaceDriver):
    """Calls the driver from a thread of its own. While a write hangs there, no other is started."""

    def __init__(self, driver: SurfaceDriver, limit_s: float, on_problem: Callable[[str | None], None]) -> None:
        """`on_problem` is told when the driver hangs, and is given None once it has returned."""
        self.surface, self.physical = driver.surface, driver.physical
        self._driver, self._limit_s, self._on_problem = driver, limit_s, on_problem
        self._calls: queue.SimpleQueue[tuple[Callable[[], None], Future[None]]] = queue.SimpleQueue()
        self._write: Future[None] | None = None
        threading.Thread(target=self._serve, daemon=True).start()  # a pool's thread would keep the node from stopping

    def apply(self, states: States) -> None:
        problem = f"the driver has not returned from a write within {self._limit_s:g} s"
        if self._write and not self._write.done():
            raise OSError(problem)
        write = self._write = self._start(partial(self._driver.apply, states))
        try:
            error = write.exception(self._limit_s)
        except TimeoutError:
            self._on_problem(problem)
            write.add_done_callback(lambda _: self._on_problem(None))
            raise OSError(problem) from None
        if error:
            raise OSError(str(error) if isinstance(error, Exception) and str(error) else repr(error))

    def close(self) -> None:
        if not self._write or self._write.done():
            with suppress(TimeoutError):
                self._start(self._driver.close).exception(max(self._limit_s, CLOSING_S))

    def _start(self, call: Callable[[], None]) -> Future[None]:
        self._calls.put((call, result := Future[None]()))
        return result

    def _serve(self) -> None:
        while True:
            call, result = self._calls.get()
            try:
                result.set_result(call())
            except BaseException as error:  # SystemExit too: a user's driver must not take the node down
                result.set_exception(error)
