"""`psilink bs`, `irs`, `up` and `certs`. They use click alone, since typer would cost the IRS 15 MiB."""

import logging
import signal
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from psilink.cli.output import note
from shared.errors import InputError
from shared.serving.addresses import BS_PORT, DEFAULT_IRS, IRS_PORT, LOOPBACK, NO_IRS

if TYPE_CHECKING:
    from shared.boards.board import Board
    from shared.serving.tls import Listening

Decorator = Callable[[Any], Any]
PORT, PATH = click.IntRange(1, 65535), click.Path(path_type=Path)
SURFACE_HELP = "virtual, virtual:HxW:BITS, opensourceris:PORT, openris:HOST, or your own module:Class."
LATENCY_HELP = "A frame's deadline at the IRS. Default: 20, and more beyond 128x128."
MEMORY_HELP = "The IRS's peak resident memory. Default: 128; 192 beyond 64x64 or with your models; 288 beyond 128x128."

app = click.Group()


def option(flag: str, *name: str, **settings: Any) -> Decorator:
    """`--http-port` can also be given as PSILINK_HTTP_PORT."""
    variable = "PSILINK" + flag[1:].replace("-", "_").upper()
    return click.option(flag, *name, envvar=variable, show_envvar=True, show_default=True, **settings)


def _together(*options: Decorator) -> Decorator:
    return partial(reduce, lambda command, each: each(command), options[::-1])


def listening_options(port: int) -> Decorator:
    return _together(
        option("--host", default=LOOPBACK, help="The address to listen on."),
        option("--port", type=PORT, default=port, help="The gRPC port."),
        option("--http-port", type=PORT, help="Default: the next port."),
        option("--tls", type=PATH, help="A folder of ca.pem, cert.pem and key.pem, for mutual TLS."),
        option("--insecure", is_flag=True, help="Listen, or use a radio, beyond loopback with no TLS."),
        option("--http-name", "http_names", multiple=True, help="A host name that HTTP clients may use."),
    )


codec_options = _together(
    option("--model", "models", type=PATH, multiple=True, help="A model bundle, or a folder of them; repeatable."),
    option("--codec", "codecs", multiple=True, help="A codec of your own: module:Class, or its name; repeatable."),
)
board_option = option("--board", type=PATH, metavar="FILE.toml", help="A real board's states, faults and layout.")
radio_options = _together(
    option("--radio", metavar="tcp://HOST:PORT", help="Exchange samples with GNU Radio's ZeroMQ blocks."),
    option("--samples-per-symbol", default=4, help="On the radio."),
)
budget_options = _together(
    option("--latency-budget-ms", "latency_ms", type=float, help=LATENCY_HELP),
    option("--memory-budget-mib", "memory_mib", type=float, help=MEMORY_HELP),
    option("--driver-budget-ms", "driver_ms", default=5000.0, help="The time limit on a driver's write."),
)


@app.command()
@option("--surface", default="virtual", help=SURFACE_HELP)
@board_option
@radio_options
@listening_options(IRS_PORT)
@codec_options
@budget_options
def irs(
    surface: str,
    board: Path | None,
    radio: str | None,
    samples_per_symbol: int,
    models: list[Path],
    codecs: list[str],
    latency_ms: float | None,
    memory_mib: float | None,
    driver_ms: float,
    **address: Any,
) -> None:
    """Run an IRS node: the ONNX decoders and a surface."""
    from irs_decoder.budgets import Budgets
    from irs_decoder.memory import use_one_heap

    use_one_heap()
    listening = _prepare_node(**address)
    from irs_decoder.drivers.registry import make_driver
    from irs_decoder.runtime import Runtime
    from irs_decoder.service import Radio, serve
    from psi_codecs.registry import Codecs
    from shared.radio.pulses import pulse_of

    source = None
    if radio:
        from shared.radio.sockets import checked_address, received_samples

        source = Radio(received_samples(checked_address(radio, listening.insecure)), pulse_of(samples_per_symbol))
    budgets, runtime = Budgets(latency_ms, memory_mib, driver_ms), Runtime(memory_mib)
    serve(
        Codecs(runtime, models, codecs), runtime, make_driver(surface), _read_board(board), budgets, listening, source
    )


@app.command()
@option(
    "--irs",
    multiple=True,
    metavar="[NAME=]HOST:PORT",
    default=[DEFAULT_IRS],
    help="An IRS node; repeatable. With --radio, it may be none.",
)
@board_option
@radio_options
@listening_options(BS_PORT)
@codec_options
def bs(
    irs: list[str],
    board: Path | None,
    radio: str | None,
    samples_per_symbol: int,
    models: list[Path],
    codecs: list[str],
    **address: Any,
) -> None:
    """Run a base-station node: the encoders, and the simulated link or a radio."""
    listening = _prepare_node(**address)
    named = [each.rpartition("=") for each in irs]
    targets = {name or (target if len(named) > 1 else "irs"): target for name, _, target in named}
    if len(set(targets.values())) < len(named):
        raise InputError("each --irs needs a name and an address of its own")
    if radio and len(targets) > 1:
        raise InputError("a radio serves one surface: give one --irs")
    if NO_IRS in targets.values() and not radio:
        raise InputError("--irs none needs --radio")
    from bs_encoder.service import serve
    from irs_decoder.runtime import Runtime
    from psi_codecs.cpu import use_threads
    from psi_codecs.registry import Codecs

    use_threads()
    held, port = Codecs(Runtime(), models, codecs), None
    if radio:
        from psilink.radio.live import live_port

        port = live_port(held, radio, listening.insecure, samples_per_symbol)
    serve(held, targets, _read_board(board), listening, port)


@app.command()
@option("--port", type=click.IntRange(1, 65400), default=BS_PORT, help="The BS's gRPC port; the others follow it.")
@option("--surface", multiple=True, metavar="[NAME=]DRIVER", help=f"{SURFACE_HELP} Repeat it for more IRS nodes.")
@option("--board", "boards", multiple=True, metavar="[NAME=]FILE.toml", help="A board file, for one or all.")
@codec_options
@budget_options
def up(
    port: int,
    surface: list[str],
    boards: list[str],
    models: list[Path],
    codecs: list[str],
    latency_ms: float | None,
    memory_mib: float | None,
    driver_ms: float,
) -> None:
    """Run both nodes on loopback until Ctrl-C. An IRS that stops is started again."""
    from irs_decoder.budgets import Budgets
    from irs_decoder.controller import fixed_surface
    from irs_decoder.drivers.registry import make_driver
    from irs_decoder.runtime import Runtime
    from psi_codecs.registry import Codecs
    from psilink.testbed import model_options, running_nodes

    named = [each.rpartition("=") for each in surface or ["irs=virtual"]]
    drivers = {name or f"irs{number}": driver for number, (name, _, driver) in enumerate(named, start=1)}
    if len(drivers) < len(named):
        raise InputError("each --surface needs a name of its own")
    # Bad input is refused here, once, and not by each node.
    Codecs(Runtime(), models, codecs)
    Budgets(latency_ms, memory_mib, driver_ms)
    board_files = _board_files(boards, drivers)
    for name, words in drivers.items():
        with closing(make_driver(words)) as driver:
            fixed_surface(driver, _read_board(board_files.get(name)))
    given = {"latency-budget-ms": latency_ms, "memory-budget-mib": memory_mib, "driver-budget-ms": driver_ms}
    budgets = [f"--{flag}={value}" for flag, value in given.items() if value]
    own = [*model_options(models), *(f"--codec={name}" for name in codecs)]
    ports = range(port, port + 2 + 2 * len(drivers))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell turns it off for a job in the background
    with suppress(KeyboardInterrupt), running_nodes(ports, own, budgets, drivers, board_files) as nodes:
        note(f"ready: psilink send FILE --bs {nodes[0].target}, and http://{LOOPBACK}:{port + 1}/")
        while True:
            time.sleep(0.2)
            nodes[0].check_running()
            for irs_node in nodes[1:]:
                if (status := irs_node.restart_if_stopped()) is not None:
                    note(f"the IRS at {irs_node.target} stopped with status {status}, and is started again")


@app.command()
@click.option(
    "--out",
    type=PATH,
    default="certs",
    show_default=True,
    help="A new folder, which gets one for each of bs, irs and client.",
)
@click.option("--host", multiple=True, help="A name or address that a node is reached by; repeatable.")
def certs(out: Path, host: list[str]) -> None:
    """Make a test authority, and certificates for mutual TLS."""
    from psilink.certificates import write_certificates

    write_certificates(out, host)
    note(f"wrote {out}: give each party its own folder with --tls, as in --tls {out / 'irs'}")


def _read_board(path: Path | None) -> "Board | None":
    if path is None:  # and the readers take none of the IRS's memory
        return None
    from psilink.files.boards import read_board

    return read_board(path)


def _board_files(words: list[str], surfaces: Collection[str]) -> dict[str, Path]:
    """By the surfaces' names. A later --board overrules an earlier one."""
    files: dict[str, Path] = {}
    for word in words:
        name, _, file = word.partition("=")
        files |= {name: Path(file)} if name in surfaces and file else dict.fromkeys(surfaces, Path(word))
    return files


def _prepare_node(
    host: str, port: int, http_port: int | None, tls: Path | None, insecure: bool, http_names: tuple[str, ...]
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
    return Listening(host, port, http_port or port + 1, Tls.optional(tls), insecure, http_names)
