"""Both nodes as child processes of this one."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from psilink.parent import CHILD_VARIABLE
from shared.errors import NodeError
from shared.serving.addresses import LOOPBACK, address
from shared.serving.rpc.transport import is_serving, listen, open_channel
from shared.serving.tls import Tls

START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 10
RESTART_PERIOD_S = 2  # at the least


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(listen(LOOPBACK, 0)).getsockname()[1] for _ in range(count)]


class Child:
    """A process of this Python that serves gRPC on `target`, and is stopped when its block ends."""

    def __init__(self, name: str, module: str, arguments: Sequence[object], target: str) -> None:
        self.name, self.target = name, target
        self.tls: Tls | None = None  # to check its health with
        # -P: a folder of the user's named `shared` must not stand in for the package.
        self._command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
        self._start()

    def _start(self) -> None:
        # Its options are all on its command line: a variable meant for a lone node must not reach it.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PSILINK_")}
        self.process = subprocess.Popen(self._command, stdin=subprocess.PIPE, env=environment | {CHILD_VARIABLE: "1"})
        self._started_s = time.monotonic()

    def restart_if_stopped(self) -> int | None:
        """Returns the status that it had stopped with, if it was started again."""
        if time.monotonic() < self._started_s + RESTART_PERIOD_S or (status := self.process.poll()) is None:
            return None
        self.process.communicate()
        self._start()
        return status

    def check_running(self) -> None:
        if self.process.poll() is not None:
            raise NodeError(f"the {self.name} stopped with status {self.process.returncode}")

    def is_ready(self) -> bool:
        self.check_running()
        with open_channel(self.target, self.tls) as channel:
            return is_serving(channel, wait_s=0.2)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.terminate()
        try:
            self.process.communicate(timeout=STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def wait_until_ready(*children: Child) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    waiting = list(children)
    while waiting := [child for child in waiting if not child.is_ready()]:
        if time.monotonic() > deadline:
            raise NodeError(f"the {waiting[0].name} was not ready after {START_TIMEOUT_S} s")
        time.sleep(0.05)


def node(kind: str, ports: Sequence[int], *options: object) -> Child:
    """A `bs` or an `irs` on loopback, with its gRPC and HTTP ports."""
    arguments = [kind, "--port", ports[0], "--http-port", ports[1], *options]
    return Child({"bs": "base station", "irs": "IRS node"}[kind], "psilink", arguments, address(LOOPBACK, ports[0]))


def model_options(models: Sequence[Path]) -> list[object]:
    return [word for model in models for word in ("--model", model)]


@contextmanager
def running_nodes(
    ports: Sequence[int],
    options: Sequence[object] = (),
    irs_options: Sequence[object] = (),
    drivers: Mapping[str, str] | None = None,
    boards: Mapping[str, Path] | None = None,
) -> Iterator[list[Child]]:
    """The base station, then an IRS for each named driver, all ready. Each takes `options` and two `ports`."""
    for port in ports:  # else another program's health service could pass for ours
        listen(LOOPBACK, port).close()
    with ExitStack() as stack:
        surfaces = {}
        for number, (name, driver) in enumerate((drivers or {"irs": "virtual"}).items(), start=1):
            own = ["--surface", driver, *(["--board", boards[name]] if boards and name in boards else [])]
            surfaces[name] = stack.enter_context(node("irs", ports[2 * number :], *own, *options, *irs_options))
        targets = [f"--irs={name}={irs.target}" for name, irs in surfaces.items()]
        children = [stack.enter_context(node("bs", ports, *targets, *options)), *surfaces.values()]
        for child in children:  # all are told to stop before any is awaited
            stack.callback(child.process.terminate)
        wait_until_ready(*children)
        yield children
