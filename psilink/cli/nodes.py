"""`psilink bs`, `irs` and `up`."""

import logging
import signal
import time
from contextlib import suppress
from typing import Annotated

from typer import Option

from psilink.cli import options as opt
from psilink.cli.output import note

Host = Annotated[str, Option(envvar="PSILINK_HOST", help="The address to listen on.")]
Port = Annotated[int, Option(min=1, max=65535, envvar="PSILINK_PORT", help="The gRPC port.")]
HttpPort = Annotated[
    int | None,
    Option(min=1, max=65535, envvar="PSILINK_HTTP_PORT", help="Health, status and metrics. Default: the next port."),
]
LatencyBudget = Annotated[float, Option(envvar="PSILINK_LATENCY_BUDGET_MS", help="The IRS's time for one frame.")]
MemoryBudget = Annotated[float, Option(envvar="PSILINK_MEMORY_BUDGET_MIB", help="The IRS's peak resident memory.")]


def irs(
    host: Host = opt.LOOPBACK,
    port: Port = opt.BS_PORT + 2,
    http_port: HttpPort = None,
    models: opt.Models = None,
    latency_budget_ms: LatencyBudget = 20,
    memory_budget_mib: MemoryBudget = 128,
) -> None:
    """Run an IRS node: the ONNX decoders and a virtual surface."""
    _prepare_node()
    from irs_decoder.budgets import Budgets
    from irs_decoder.service import serve
    from shared.catalog import Catalog

    serve(Catalog(models or ()), Budgets(latency_budget_ms, memory_budget_mib), host, port, http_port or port + 1)


def bs(
    irs: Annotated[str, Option(envvar="PSILINK_IRS", metavar="HOST:PORT", help="The IRS node.")] = (
        f"{opt.LOOPBACK}:{opt.BS_PORT + 2}"
    ),
    host: Host = opt.LOOPBACK,
    port: Port = opt.BS_PORT,
    http_port: HttpPort = None,
    models: opt.Models = None,
) -> None:
    """Run a base-station node: the encoders and the simulated link."""
    _prepare_node()
    from bs_encoder.service import serve
    from bs_encoder.station import use_one_thread
    from irs_decoder.decoder import Decoders
    from shared.catalog import Catalog

    use_one_thread()
    catalog = Catalog(models or ())
    serve(catalog, Decoders(catalog).decode, irs, host, port, http_port or port + 1)


def up(
    port: Annotated[
        int, Option(min=1, max=65532, envvar="PSILINK_PORT", help="The BS's gRPC port; three more follow it.")
    ] = opt.BS_PORT,
    models: opt.Models = None,
    latency_budget_ms: LatencyBudget = 20,
    memory_budget_mib: MemoryBudget = 128,
) -> None:
    """Run both nodes on loopback until Ctrl-C."""
    from irs_decoder.budgets import Budgets
    from psilink.testbed import Ports, running_nodes
    from shared.catalog import Catalog

    Catalog(models or ())  # bad input is refused here, once, and not by each node
    Budgets(latency_budget_ms, memory_budget_mib)
    budgets = ["--latency-budget-ms", latency_budget_ms, "--memory-budget-mib", memory_budget_mib]
    with suppress(KeyboardInterrupt), running_nodes(Ports.following(port), models or (), budgets) as nodes:
        note(f"ready: psilink send FILE --bs {nodes[0].target}")
        while True:
            time.sleep(0.2)
            for node in nodes:
                node.check_running()


def _prepare_node() -> None:
    def stop(*_: object) -> None:
        raise SystemExit(0)

    for each in (signal.SIGINT, signal.SIGTERM):  # a node that is still starting stops cleanly too
        signal.signal(each, stop)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("psilink").setLevel(logging.INFO)
