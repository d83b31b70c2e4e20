"""The list of commands."""

import typer

from psilink.cli import bench, demo, evaluate, files, generate, nodes, plot, radio, reproduce, send, train

app = typer.Typer(
    help="Get phase maps to a reflecting surface over a narrow, noisy control link.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
for name, command in nodes.app.commands.items():  # for the list alone: `main` runs these itself
    app.command(name, help=command.help)(lambda: None)
app.command("send", help="Send maps through running nodes.")(send.send_or_simulate)
app.command("simulate", help="Do what `send` does, in this one process.")(send.send_or_simulate)
app.command()(files.convert)
app.command()(files.compress)
app.command()(files.decompress)
app.command()(radio.modulate)
app.command()(radio.demodulate)
app.command()(generate.generate)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(plot.plot)
app.command()(reproduce.reproduce)
app.command()(bench.bench)
