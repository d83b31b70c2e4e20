"""`psilink demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from psilink.cli import options as opt
from psilink.cli.output import print_table


def demo(
    plot: Annotated[Path, Option(help="Where the picture goes.")] = Path("psilink-demo.png"), seed: opt.Seed = 0
) -> None:
    """Start both nodes, send generated maps with each codec, follow a moving user, and draw both."""
    import numpy as np

    from psilink.client import Client
    from psilink.picture import check_picture_output, draw_delivery, draw_route
    from psilink.testbed import free_ports, running_nodes
    from shared.maps.routes import Motion, route
    from shared.maps.scenarios import generate
    from shared.surface import Surface

    check_picture_output(plot)
    route_plot = plot.with_stem(f"{plot.stem}-moving")
    walk = route("street", 600, Surface(16, 16, 4), Motion(), np.random.default_rng(seed))
    runs = [
        ("multipath", Surface(16, 16, 4), "auto", None),
        ("multipath", Surface(16, 16, 4), "beam", 52),
        ("multipath", Surface(16, 16, 4), "prompt", 52),
        ("nearfield", Surface(24, 32, 2), "auto", None),
        ("uniform", Surface(4, 4, 8), "packed", 8),
        ("uniform", Surface(4, 4, 8), "prompt", 8),
    ]
    with running_nodes(free_ports(4)) as (bs, _), Client(bs.target) as client:
        deliveries = [
            client.send(
                generate(scenario, 200, surface, np.random.default_rng(seed)),
                bits=surface.bits,
                codec=codec,
                symbols=symbols,
                seed=seed,
            )
            for scenario, surface, codec, symbols in runs
        ]
        walks = {
            name: client.send(walk, bits=4, track=track, feedback="none", seed=seed)
            for name, track in (("tracking off", False), ("tracking on", True))
        }
    print("200 maps each, through both nodes, on a Rayleigh link at 15 dB:")
    rows = (
        [f"{scenario} {surface}", codec, f"{got.symbols.mean():.1f}", f"{got.gain_loss_db:.2f}", f"{got.nmse_db:.1f}"]
        for (scenario, surface, codec, _), got in zip(runs, deliveries, strict=True)
    )
    print_table(["maps", "codec", "symbols", "gain loss (dB)", "NMSE (dB)"], rows)
    draw_delivery(deliveries[0], plot)
    print(f"The first row is drawn in {plot}.")
    print("\nA walker in a street at 28 GHz, 600 maps 10 ms apart, with no feedback:")
    rows = ([name, f"{got.symbols.mean():.1f}", f"{got.gain_loss_db:.2f}"] for name, got in walks.items())
    print_table(["street 16x16 4-bit", "symbols", "gain loss (dB)"], rows)
    draw_route(walks, Motion.period_ms, route_plot)
    print(f"It is drawn in {route_plot}.")
