"""The `psilink` command."""

import os
import signal
import sys

import typer

from psilink.cli import bench, demo, evaluate, files, generate, nodes, plot, reproduce, send, train
from psilink.cli.output import note
from psilink.parent import stop_with_parent
from shared.errors import InputError, NodeError

BAD_INPUT = 2
NODE_FAILED = 1

app = typer.Typer(
    help="Get phase maps to a reflecting surface over a narrow, noisy control link.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(nodes.up)
app.command()(nodes.bs)
app.command()(nodes.irs)
app.command()(nodes.certs)
app.command("send", help="Send maps through running nodes.")(send.send_or_simulate)
app.command("simulate", help="Do what `send` does, in this one process.")(send.send_or_simulate)
app.command()(files.convert)
app.command()(files.compress)
app.command()(files.decompress)
app.command()(generate.generate)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(plot.plot)
app.command()(reproduce.reproduce)
app.command()(bench.bench)


def main() -> None:
    for library in ("OPENBLAS", "OMP"):  # arrays are small here, and a setting in code reaches only its own thread
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    for stop in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, signal.default_int_handler)  # unwind, so that children are stopped
    stop_with_parent()
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], "psilink", standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message(), BAD_INPUT)
    except InputError as error:
        _fail(str(error), BAD_INPUT)
    except NodeError as error:
        _fail(str(error), NODE_FAILED)
    except OSError as error:
        if error.filename is None:
            raise
        _fail(f"cannot use {error.filename}: {error.strerror}", BAD_INPUT)


def _fail(message: str, status: int) -> None:
    note(f"error: {' '.join(message.splitlines())}")
    sys.exit(status)
