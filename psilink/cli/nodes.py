"""`psilink bs`, `irs`, `up` and `certs`."""

import logging
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from psilink.cli import options as opt
from psilink.cli.output import note
from shared.errors import InputError
from shared.serving.addresses import BS_PORT, DEFAULT_IRS, IRS_PORT, LOOPBACK

if TYPE_CHECKING:
    from shared.serving.tls import Listening

Host = Annotated[str, Option(envvar="PSILINK_HOST", help="The address to listen on.")]
Port = Annotated[int, Option(min=1, max=65535, envvar="PSILINK_PORT", help="The gRPC port.")]
HttpPort = Annotated[int | None, Option(min=1, max=65535, envvar="PSILINK_HTTP_PORT", help="Default: the next port.")]
Insecure = Annotated[bool, Option("--insecure", envvar="PSILINK_INSECURE", help="Listen beyond loopback with no TLS.")]
HttpNames = Annotated[
    list[str] | None, Option("--http-name", envvar="PSILINK_HTTP_NAME", help="A host name that HTTP clients may use.")
]
LatencyBudget = Annotated[float, Option(envvar="PSILINK_LATENCY_BUDGET_MS", help="A frame's deadline at the IRS.")]
MemoryBudget = Annotated[
    float | None,
    Option(
        envvar="PSILINK_MEMORY_BUDGET_MIB",
        help="The IRS's peak resident memory. Default: 128; 192 beyond 64x64, or with your own models.",
    ),
]
DriverBudget = Annotated[float, Option(envvar="PSILINK_DRIVER_BUDGET_MS", help="The time limit on a driver's write.")]
SURFACE_HELP = "virtual, virtual:HxW:BITS, opensourceris:PORT, or your own module:Class."


def irs(
    surface: Annotated[str, Option(envvar="PSILINK_SURFACE", help=SURFACE_HELP)] = "virtual",
    host: Host = LOOPBACK,
    port: Port = IRS_PORT,
    http_port: HttpPort = None,
    models: opt.Models = None,
    codecs: opt.OwnCodecs = None,
    latency_budget_ms: LatencyBudget = 20,
    memory_budget_mib: MemoryBudget = None,
    driver_budget_ms: DriverBudget = 5000,
    tls: opt.TlsFolder = None,
    insecure: Insecure = False,
    http_names: HttpNames = None,
) -> None:
    """Run an IRS node: the ONNX decoders and a surface."""
    from irs_decoder.budgets import Budgets
    from irs_decoder.memory import use_one_heap

    use_one_heap()
    listening = _prepare_node(host, port, http_port, tls, insecure, http_names)
    from irs_decoder.drivers.registry import make_driver
    from irs_decoder.runtime import Runtime
    from irs_decoder.service import serve
    from psi_codecs.registry import Codecs

    budgets, runtime = Budgets(latency_budget_ms, memory_budget_mib, driver_budget_ms), Runtime(memory_budget_mib)
    serve(Codecs(runtime, models or (), codecs or ()), runtime, make_driver(surface), budgets, listening)


def bs(
    irs: Annotated[
        list[str] | None,
        Option(
            envvar="PSILINK_IRS", metavar="[NAME=]HOST:PORT", help=f"An IRS node; repeatable. Default: {DEFAULT_IRS}."
        ),
    ] = None,
    host: Host = LOOPBACK,
    port: Port = BS_PORT,
    http_port: HttpPort = None,
    models: opt.Models = None,
    codecs: opt.OwnCodecs = None,
    tls: opt.TlsFolder = None,
    insecure: Insecure = False,
    http_names: HttpNames = None,
) -> None:
    """Run a base-station node: the encoders and the simulated link."""
    listening = _prepare_node(host, port, http_port, tls, insecure, http_names)
    named = [each.rpartition("=") for each in irs or [DEFAULT_IRS]]
    targets = {name or (target if len(named) > 1 else "irs"): target for name, _, target in named}
    if len(set(targets.values())) < len(named):
        raise InputError("each --irs needs a name and an address of its own")
    from bs_encoder.service import serve
    from irs_decoder.runtime import Runtime
    from psi_codecs.cpu import use_threads
    from psi_codecs.registry import Codecs

    use_threads()
    serve(Codecs(Runtime(), models or (), codecs or ()), targets, listening)


def up(
    port: Annotated[
        int, Option(min=1, max=65400, envvar="PSILINK_PORT", help="The BS's gRPC port; the others follow it.")
    ] = BS_PORT,
    surface: Annotated[
        list[str] | None,
        Option(envvar="PSILINK_SURFACE", metavar="[NAME=]DRIVER", help=f"{SURFACE_HELP} Repeat it for more IRS nodes."),
    ] = None,
    models: opt.Models = None,
    codecs: opt.OwnCodecs = None,
    latency_budget_ms: LatencyBudget = 20,
    memory_budget_mib: MemoryBudget = None,
    driver_budget_ms: DriverBudget = 5000,
) -> None:
    """Run both nodes on loopback until Ctrl-C. An IRS that stops is started again."""
    from irs_decoder.budgets import Budgets
    from irs_decoder.drivers.registry import make_driver
    from irs_decoder.runtime import Runtime
    from psi_codecs.registry import Codecs
    from psilink.testbed import model_options, running_nodes

    named = [each.rpartition("=") for each in surface or ["irs=virtual"]]
    drivers = {name or f"irs{number}": driver for number, (name, _, driver) in enumerate(named, start=1)}
    if len(drivers) < len(named):
        raise InputError("each --surface needs a name of its own")
    # Bad input is refused here, once, and not by each node.
    Codecs(Runtime(), models or (), codecs or ())
    Budgets(latency_budget_ms, memory_budget_mib, driver_budget_ms)
    for driver in drivers.values():
        make_driver(driver).close()
    budgets = ["--latency-budget-ms", latency_budget_ms, "--driver-budget-ms", driver_budget_ms]
    if memory_budget_mib:
        budgets += ["--memory-budget-mib", memory_budget_mib]
    own = [*model_options(models or ()), *(f"--codec={name}" for name in codecs or ())]
    ports = range(port, port + 2 + 2 * len(drivers))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell turns it off for a job in the background
    with suppress(KeyboardInterrupt), running_nodes(ports, own, budgets, drivers) as nodes:
        note(f"ready: psilink send FILE --bs {nodes[0].target}, and http://{LOOPBACK}:{port + 1}/")
        while True:
            time.sleep(0.2)
            nodes[0].check_running()
            for irs_node in nodes[1:]:
                if (status := irs_node.restart_if_stopped()) is not None:
                    note(f"the IRS at {irs_node.target} stopped with status {status}, and is started again")


def certs(
    out: Annotated[Path, Option(help="A new folder, which gets one for each of bs, irs and client.")] = Path("certs"),
    host: Annotated[list[str] | None, Option(help="A name or address that a node is reached by; repeatable.")] = None,
) -> None:
    """Make a test authority, and certificates for mutual TLS."""
    from psilink.certificates import write_certificates

    write_certificates(out, host or [])
    note(f"wrote {out}: give each party its own folder with --tls, as in --tls {out / 'irs'}")


def _prepare_node(
    host: str, port: int, http_port: int | None, tls: Path | None, insecure: bool, http_names: list[str] | None
) -> "Listening":
    def stop(*_: object) -> None:
        raise SystemExit(0)

    for each in (signal.SIGINT, signal.SIGTERM):  # a node that is still starting stops cleanly too
        signal.signal(each, stop)
    from pythonjsonlogger.json import JsonFormatter

    from shared.serving.tls import Listening, Tls

    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonFormatter("%(levelname)s %(message)s", rename_fields={"levelname": "level"}, timestamp=True)
    )
    logging.basicConfig(handlers=[handler])
    logging.getLogger("psilink").setLevel(logging.INFO)
    return Listening(host, port, http_port or port + 1, Tls.optional(tls), insecure, tuple(http_names or ()))
