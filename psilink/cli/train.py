"""`psilink train`."""

import shlex
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from psilink.cli import options as opt
from psilink.cli.output import note, progress_bar
from shared.errors import InputError

if TYPE_CHECKING:
    from psilink.lab.sources import MapSource
    from psilink.lab.training import Trainer

INTERRUPTED = 130


def train(
    out: Annotated[Path, Option(help="The new bundle's folder. An unfinished run there is resumed.")],
    file: Annotated[Path | None, Argument(help="Your own maps, in place of a scenario.")] = None,
    codec: Annotated[str, Option(help="The codec to train.")] = "prompt",
    scenario: Annotated[str | None, Option(help=f"{opt.SCENARIO_HELP} Default: multipath.")] = None,
    shape: opt.Shape = None,
    bits: opt.Bits = None,
    unit: opt.Unit = None,
    size: Annotated[str, Option(help="compact, or paper for the sizes of the paper's Table I.")] = "compact",
    objective: Annotated[str, Option(help="gain (cosines and sines) or nmse (raw phases).")] = "gain",
    steps: Annotated[int | None, Option(min=1, help="Default: the codec's own.")] = None,
    batch: Annotated[int | None, Option(min=1, max=4096, help="Maps per step.")] = None,
    learning_rate: Annotated[float | None, Option(min=1e-9, max=1, help="Adam's peak rate.")] = None,
    snr: Annotated[tuple[float, float], Option(metavar="LOW HIGH", help="The SNRs to train on, in dB.")] = (
        0,
        30,
    ),
    channel: Annotated[
        list[str] | None, Option(help="Train on this channel; repeatable. Default: all.")
    ] = None,
    rate: Annotated[list[float] | None, Option(help="Train at this rate; repeatable. Default: all.")] = None,
    fading: opt.Fading = "fast",
    receiver: opt.Receiver = "mmse",
    seed: opt.Seed = 0,
    device: Annotated[str, Option(help="A torch device, such as cpu or cuda.")] = "cpu",
    threads: Annotated[int, Option(min=1, max=1024, help="CPU threads.")] = 1,
    keep_checkpoint: Annotated[bool, Option(help="Keep the torch decoder and optimiser state.")] = False,
) -> None:
    """Train a model and write it as a bundle. Ctrl-C saves the run; the same command resumes it."""
    import torch
    from threadpoolctl import threadpool_limits

    from psi_codecs.base import LearnedCodec, ModelRequest
    from psi_codecs.registry import codec_class
    from psilink.lab.checkpoint import CHECKPOINT_FILE
    from psilink.lab.export import write_bundle
    from psilink.lab.training import Trainer, usable_device
    from shared.bundle import MANIFEST_FILE
    from shared.choices import Size, choose
    from shared.link import Channel
    from shared.prompt import PromptSet
    from shared.scores import Objective

    checkpoint = out / CHECKPOINT_FILE
    if (out / MANIFEST_FILE).exists() and not checkpoint.exists():
        raise InputError(f"{out} already holds a model: choose another --out, or remove it")
    kind = codec_class(codec)
    source = _source(file, scenario, shape, bits, unit)
    prompts = PromptSet(snr, tuple(channel or Channel), tuple(rate or ()), fading, receiver)
    request = ModelRequest(source.surface, choose(Size, size), choose(Objective, objective), prompts)
    torch.set_num_threads(threads)
    threadpool_limits(threads)
    torch.set_flush_denormal(True)  # tiny gradients otherwise slow a CPU down severalfold
    torch.manual_seed(seed)
    model = kind(kind.configure(request)).to(usable_device(device))
    assert isinstance(model, LearnedCodec)
    given = {"steps": steps, "batch": batch, "learning_rate": learning_rate}
    recipe = model.recipe(request)._replace(**{name: value for name, value in given.items() if value})
    trainer = Trainer(model, source, recipe, seed, checkpoint)
    out.mkdir(parents=True, exist_ok=True)
    _run(trainer)
    bundle = write_bundle(model, out, shlex.join(["psilink", *sys.argv[1:]]), trainer.record())
    if not keep_checkpoint:
        checkpoint.unlink()
    note(f"wrote {bundle.label} ({bundle.id}) to {out}; validation: {_scores(trainer)}")


def _source(
    file: Path | None, scenario: str | None, shape: str | None, bits: int | None, unit: str | None
) -> "MapSource":
    from psilink.lab.sources import FileSource, ScenarioSource

    if file is None:
        return ScenarioSource(scenario or "multipath", opt.surface_of(shape, bits))
    if scenario is not None:
        raise InputError("give a file or --scenario, not both")
    maps = opt.read_maps(file, bits, unit, shape)
    return FileSource(maps.states, maps.surface)


def _run(trainer: "Trainer") -> None:
    """Train to the end, or to the end of the step in which Ctrl-C or SIGTERM comes."""
    if trainer.step:
        note(f"resuming at step {trainer.step}")
    stop = threading.Event()
    before = {each: signal.signal(each, lambda *_: stop.set()) for each in (signal.SIGINT, signal.SIGTERM)}
    with progress_bar() as bar:
        task = bar.add_task("training", total=trainer.recipe.steps, completed=trainer.step)
        for step in trainer.steps():
            bar.update(task, completed=step, description=_scores(trainer))
            if stop.is_set():
                trainer.save()
                note(f"stopped at step {step}: repeat the command to resume")
                raise typer.Exit(INTERRUPTED)
    for each, handler in before.items():
        signal.signal(each, handler)


def _scores(trainer: "Trainer") -> str:
    return ", ".join(f"{name} {value:.2f}" for name, value in trainer.validation.items())
