"""The `psilink` command."""

import os
import signal
import sys
from typing import Any

import click

from psilink.cli import nodes
from psilink.cli.output import note
from psilink.parent import stop_with_parent
from shared.errors import InputError, NodeError

BAD_INPUT = 2
NODE_FAILED = 1
INTERRUPTED = 130


def main() -> None:
    for library in ("OPENBLAS", "OMP"):  # arrays are small here, and a setting in code reaches only its own thread
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    for stop in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, signal.default_int_handler)  # unwind, so that children are stopped
    stop_with_parent()
    try:
        sys.exit(_run(sys.argv[1:] or ["--help"]))
    except click.ClickException as error:
        _fail(error.format_message(), BAD_INPUT)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except InputError as error:
        _fail(str(error), BAD_INPUT)
    except NodeError as error:
        _fail(str(error), NODE_FAILED)
    except OSError as error:
        if error.filename is None:
            raise
        _fail(f"cannot use {error.filename}: {error.strerror}", BAD_INPUT)


def _run(arguments: list[str]) -> Any:
    if arguments[0] in nodes.app.commands:
        return nodes.app(arguments, "psilink", standalone_mode=False)
    import typer

    from psilink.cli.commands import app

    try:
        return app(arguments, "psilink", standalone_mode=False)
    except typer.TyperException as error:
        raise InputError(error.format_message()) from None


def _fail(message: str, status: int) -> None:
    note(f"error: {' '.join(message.splitlines())}")
    sys.exit(status)
