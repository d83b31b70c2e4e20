"""`psilink evaluate --track`."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

from psi_codecs.cpu import use_threads
from psilink.cli.output import print_table, progress_bar
from psilink.lab.results import Results
from psilink.lab.tracking.comparison import OWN_SCHEMES, RIVALS, TRACK, compare, rival
from shared.maps.interpret import Maps
from shared.options import SendOptions

SHOWN_OPTIONS = "max_loss_db", "snr_db", "channel", "fading", "receiver", "feedback", "common_phase", "seed"


def compare_on_route(
    name: str, maps: Maps, schemes: Sequence[str], each_run: Sequence[SendOptions], frames: int, models: Sequence[Path]
) -> Results:
    schemes = schemes or [TRACK, *RIVALS]
    for scheme in set(schemes) - OWN_SCHEMES.keys():
        rival(scheme)  # refuses an unknown one before any work
    use_threads()
    draws, rows = math.ceil(frames / len(maps.requested)), []
    with progress_bar() as bar:
        for options, scheme in bar.track(list(itertools.product(each_run, schemes)), description="tuning and running"):
            row = compare(scheme, maps.requested, maps.surface, options, draws, models)
            rows.append(row | {"maps": name, "draws": draws} | {key: getattr(options, key) for key in SHOWN_OPTIONS})
    return Results(tables={"tracking": rows})


def print_comparison(results: Results) -> None:
    columns = {
        "scheme": "{series}",
        "link": "{channel} {fading} {snr_db:g} dB",
        "target dB": "{max_loss_db:g}",
        "symbols a map": "{symbols:.2f}",
        "loss dB": "{gain_loss_db:.2f}",
        "over 3 x target": "{outage_share:.1%}",
    }
    print_table(
        list(columns), ([cell.format(**row) for cell in columns.values()] for row in results.tables["tracking"])
    )
