"""Makes tracking.json: what `psilink evaluate --track` gives on each route, with every rival tuned only once.

python tracking.py ROUTES [SCHEME...]    ROUTES is the folder that docs/tracking.md describes
"""

import itertools
import sys
from pathlib import Path

import numpy as np

from psi_codecs.cpu import use_threads
from psilink.lab.results import Results
from psilink.lab.tracking.comparison import compare
from shared.options import SendOptions
from shared.scores import CommonPhase
from shared.surface import Surface

OUT = Path(__file__).with_suffix(".json")
DRAWS = {
    "track": 5,
    "track-no-forecast": 1,
    "track-hand-set": 1,
    "differential": 10,
    "stale-kronecker": 1,
    "stale-beam": 2,
}


def main(folder: str, *schemes: str) -> None:
    use_threads()
    files = sorted(each for each in Path(folder).glob("*bit.npy") if not each.name.startswith("search"))
    for scheme, common_phase, file in itertools.product(schemes or DRAWS, CommonPhase, files):
        states, options = np.load(file), SendOptions(feedback="none", common_phase=common_phase, seed=0)
        surface = Surface(*states.shape[1:], int(file.stem.removesuffix("bit")[-1]))
        key = {"scheme": scheme, "maps": file.stem, "common_phase": common_phase}
        row = key | compare(scheme, states, surface, options, DRAWS[scheme]) | {"draws": DRAWS[scheme]}
        print(*row.values(), flush=True)
        rows = Results.read(OUT).tables["tracking"] if OUT.exists() else []
        rows = [*(each for each in rows if not key.items() <= each.items()), row]
        Results(command="results/make.sh tracking", tables={"tracking": rows}).write(OUT)


if __name__ == "__main__":
    main(*sys.argv[1:])
