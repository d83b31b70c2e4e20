"""`psilink train`."""

import signal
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
    from psilink.lab.tracking.training import TrackTrainer
    from psilink.lab.training import Trainer

INTERRUPTED = 130
SORTING_MAPS = 2000


@opt.reads_maps
def train(
    out: Annotated[Path, Option(help="The new bundle's folder. An unfinished run there is resumed.")],
    file: Annotated[Path | None, Argument(help="Your own maps, in place of a scenario.")] = None,
    codec: Annotated[str, Option(help="The codec to train.")] = "prompt",
    scenario: Annotated[
        str | None,
        Option(help=f"{opt.SCENARIO_HELP} Or mixed: all, on any surface. Default: multipath; for beam, mixed."),
    ] = None,
    size: Annotated[str, Option(help="compact, or paper for the sizes of the paper's Table I.")] = "compact",
    objective: Annotated[str, Option(help="gain (cosines and sines) or nmse (raw phases).")] = "gain",
    steps: Annotated[int | None, Option(min=1, help="Default: the codec's own.")] = None,
    batch: Annotated[int | None, Option(min=1, max=4096, help="Maps per step.")] = None,
    learning_rate: Annotated[float | None, Option(min=1e-9, max=1, help="Adam's peak rate.")] = None,
    variant: Annotated[str | None, Option(help="An ablation from the codec's paper.")] = None,
    cr: Annotated[str, Option(help="For the GAPSCN family, symbols per bit: 1/2, 1/4 or 1/8.")] = "1/8",
    snr: Annotated[tuple[float, float] | None, Option(metavar="LOW HIGH", help="The SNRs to train on, in dB.")] = None,
    channel: Annotated[list[str] | None, Option(help="Train on this channel; repeatable.")] = None,
    rate: Annotated[list[float] | None, Option(help="Train at this rate; repeatable.")] = None,
    fading: Annotated[str | None, Option(help="fast or block.")] = None,
    receiver: Annotated[str | None, Option(help="mmse or blind.")] = None,
    start_from: Annotated[Path | None, Option(metavar="BUNDLE", help="Go on from this prompt model.")] = None,
    seed: opt.Seed = 0,
    device: Annotated[str, Option(help="A torch device, such as cpu or cuda.")] = "cpu",
    threads: Annotated[int, Option(min=1, max=1024, help="CPU threads.")] = 1,
    keep_checkpoint: Annotated[bool, Option(help="Keep the torch decoder and optimiser state.")] = False,
    *,
    map_options: opt.MapOptions,
) -> None:
    """Train a model and write it as a bundle. Ctrl-C saves the run; the same command resumes it."""
    import torch

    from psi_codecs.cpu import flushing_denormals, use_threads
    from psi_codecs.model import LearnedModel, ModelRequest, Recipe, SearchedModel, Size
    from psi_codecs.registry import model_class
    from psi_codecs.track.model import TrackModel
    from psilink.lab.checkpoint import CHECKPOINT_FILE
    from psilink.lab.continuing import continued, earlier_stages
    from psilink.lab.export import write_bundle
    from psilink.lab.results import this_command
    from psilink.lab.tracking.training import RECIPE, TrackTrainer
    from psilink.lab.training import Trainer, usable_device
    from shared.choices import choose
    from shared.files import make_folder
    from shared.models.bundle import MANIFEST_FILE, Bundle
    from shared.randomness import Purpose, rng_for
    from shared.scores import Objective

    checkpoint = out / CHECKPOINT_FILE
    if (out / MANIFEST_FILE).exists() and not checkpoint.exists():
        raise InputError(f"{out} already holds a model: choose another --out, or remove it")
    kind = model_class(codec)
    source = _source(file, scenario, map_options, kind.fits_any_surface)
    asked = {"snr_db": snr, "channels": channel, "rates": rate, "fading": fading, "receiver": receiver}
    prompts = {name: tuple(value) if isinstance(value, list) else value for name, value in asked.items() if value}
    bits_per_symbol = {"1/2": 2, "0.5": 2, "1/4": 4, "0.25": 4, "1/8": 8, "0.125": 8}.get(cr, 0)
    request = ModelRequest(
        source.surface, choose(Size, size), choose(Objective, objective), prompts, variant, bits_per_symbol
    )
    use_threads(threads)
    torch.backends.cuda.matmul.fp32_precision = "tf32"  # a GPU's tensor cores; precise enough to train
    torch.manual_seed(seed)
    model = kind(kind.configure(request))
    if earlier := start_from and Bundle.open(start_from):
        model = continued(model, earlier, source.batch(SORTING_MAPS, rng_for(Purpose.TRAINING, seed))[0])
    model.to(usable_device(device))
    model.check_exportable()
    if isinstance(model, LearnedModel | TrackModel):
        usual = RECIPE if isinstance(model, TrackModel) else model.recipe(request)
        recipe = Recipe(steps or usual.steps, batch or usual.batch, learning_rate or usual.learning_rate)
        trainer = (
            TrackTrainer(model, recipe, seed, checkpoint)
            if isinstance(model, TrackModel)
            else Trainer(model, source, recipe, seed, checkpoint)
        )
        make_folder(out)
        with flushing_denormals():
            _run(trainer)
            if isinstance(trainer, Trainer):
                trainer.calibrate()
        note(f"validation: {_scores(trainer)}")
        record = trainer.record() | (earlier_stages(earlier) if earlier else {})
    else:
        assert isinstance(model, SearchedModel)
        make_folder(out)
        with progress_bar() as bar:
            task = bar.add_task("searching", total=1)
            for share in model.search():
                bar.update(task, completed=share)
        record = {}
    bundle = write_bundle(model, out, this_command(), record)
    if not keep_checkpoint:
        checkpoint.unlink(missing_ok=True)
    note(f"wrote {bundle.label} ({bundle.digest}) to {out}")


def _source(file: Path | None, scenario: str | None, map_options: opt.MapOptions, fits_any: bool) -> "MapSource":
    """For a board, a model is trained on its carrier."""
    from psilink.lab.sources import FileSource, MixedSource, ScenarioSource
    from shared.boards.carrier import best_carrier
    from shared.maps.batching import batches, join
    from shared.surface import Surface, are_states

    if file:
        if scenario is not None:
            raise InputError("give a file or --scenario, not both")
        maps = map_options.read(file)
        carrier = best_carrier(maps.surface, are_states(maps.requested))
        return FileSource(join(map(carrier.carried, batches(maps.requested))), Surface(*carrier.shape, carrier.bits))
    names_a_surface = map_options.shape or map_options.bits or map_options.board
    if scenario == MixedSource.label or (fits_any and not (scenario or names_a_surface)):
        if names_a_surface:
            raise InputError("the mixed scenario has every shape and depth: leave out --shape, --bits and --board")
        return MixedSource()
    carrier = best_carrier(map_options.surface())
    return ScenarioSource(scenario or "multipath", Surface(*carrier.shape, carrier.bits))


def _run(trainer: "Trainer | TrackTrainer") -> None:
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
                note(f"stopped at step {step} ({_scores(trainer)}): repeat the command to resume")
                raise typer.Exit(INTERRUPTED)
    for each, handler in before.items():
        signal.signal(each, handler)


def _scores(trainer: "Trainer | TrackTrainer") -> str:
    return ", ".join(f"{name} {value:.2f}" for name, value in trainer.validation.items())
