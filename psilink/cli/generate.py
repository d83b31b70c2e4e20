"""`psilink generate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from psilink.cli import options as opt
from psilink.cli.output import note
from shared.errors import InputError

MAX_FILE_ELEMENTS = 2**31


def generate(
    scenario: Annotated[str, Argument(help=opt.SCENARIO_HELP)],
    out: Annotated[Path, Option(help="The file of states to write.")],
    count: Annotated[int, Option(min=1, help="How many maps.")] = 100,
    shape: opt.Shape = "16x16",
    bits: opt.Bits = 4,
    spacing: Annotated[float, Option(help="The distance between elements, in wavelengths.")] = 0.5,
    seed: opt.Seed = 0,
) -> None:
    """Write the maps of a generated scenario."""
    import numpy as np

    from psilink.files.writers import check_map_output, write_map_file
    from shared.maps import scenarios
    from shared.maps.batching import batch_counts, batch_size, join

    surface, rng = opt.surface_of(shape, bits), np.random.default_rng(seed)
    check_map_output(out, surface)
    if count * surface.elements > MAX_FILE_ELEMENTS:
        raise InputError(f"{count} maps of {surface} are over the limit of 2 GiB a file")
    counts = batch_counts(count, batch_size(surface.elements))
    states = join(scenarios.generate(scenario, each, surface, rng, spacing) for each in counts)
    write_map_file(out, states, surface)
    note(f"wrote {count} {scenario} maps, {surface}, to {out}")
