"""`psilink generate`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from psilink.cli import options as opt
from psilink.cli.output import note
from shared.errors import InputError

MAX_FILE_ELEMENTS = 2**31


def generate(
    scenario: Annotated[str, Argument(help=f"{opt.SCENARIO_HELP} Or a route: street, room, scattering or close.")],
    out: Annotated[Path, Option(help="The file of states to write.")],
    count: Annotated[int, Option(min=1, help="How many maps.")] = 100,
    shape: opt.Shape = "16x16",
    bits: opt.Bits = 4,
    spacing: Annotated[float, Option(help="The distance between elements, in wavelengths.")] = 0.5,
    seed: opt.Seed = 0,
    speed: Annotated[float | None, Option(metavar="M/S", help="A route's speed. Default: 1.4.")] = None,
    carrier: Annotated[float | None, Option(metavar="GHZ", help="A route's carrier. Default: 28.")] = None,
    period_ms: Annotated[float | None, Option(metavar="MS", help="From map to map on a route. Default: 10.")] = None,
    users: Annotated[int | None, Option(help="Users on a route, who share the surface. Default: 1.")] = None,
    path_life: Annotated[
        float | None, Option(metavar="S", help="How long a route's passing paths last. Default: 4.")
    ] = None,
    estimation_error: Annotated[
        float | None, Option(metavar="DB", help="In a route's channel estimates. Default: -20.")
    ] = None,
    phase_jumps: Annotated[
        bool, Option("--phase-jumps", help="Give each map of a route a random common phase.")
    ] = False,
    phase_noise: Annotated[
        float | None, Option(metavar="DEG", help="In the common phase of a route's maps, rms. Default: 0.")
    ] = None,
) -> None:
    """Write the maps of a generated scenario, or those of a moving user in time order."""
    import numpy as np

    from psilink.files.writers import check_map_output, write_map_file
    from shared.maps import routes, scenarios
    from shared.maps.batching import batch_counts, batch_size, join

    surface, rng = opt.surface_of(shape, bits), np.random.default_rng(seed)
    check_map_output(out, surface)
    if count * surface.elements > MAX_FILE_ELEMENTS:
        raise InputError(f"{count} maps of {surface} are over the limit of 2 GiB a file")
    errors = estimation_error, phase_jumps or None, phase_noise
    asked: tuple[Any, ...] = speed, carrier, period_ms, users, path_life, *errors
    motion = {each.name: value for each, value in zip(fields(routes.Motion), asked, strict=True) if value is not None}
    if scenario in routes.ROUTES:
        states = join(routes.route_batches(scenario, count, surface, routes.Motion(**motion), rng, spacing))
    elif scenario not in scenarios.SCENARIOS:
        raise InputError(f"unknown scenario {scenario!r}: use {', '.join([*scenarios.SCENARIOS, *routes.ROUTES])}")
    elif motion:
        raise InputError(f"nobody moves in {scenario}: options of motion are for {', '.join(routes.ROUTES)}")
    else:
        counts = batch_counts(count, batch_size(surface.elements))
        states = join(scenarios.generate(scenario, each, surface, rng, spacing) for each in counts)
    write_map_file(out, states, surface)
    note(f"wrote {count} {scenario} maps, {surface}, to {out}")
