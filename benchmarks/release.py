"""Times this checkout against an earlier release, in turns and on the same maps. It prints a Markdown table.

Each runs in a process of its own, on one thread, through the Python interface that both have.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
BITS, ROUNDS = 4, 5
# Name -> side, maps, maps a call, and whether they go as lossless packets.
CASES = {
    "`auto`, 16x16, one map a call": (16, 100, 1, False),
    "`auto`, 16x16, 500 maps a call": (16, 500, 500, False),
    "`auto`, 128x128, one map a call": (128, 20, 1, False),
    "lossless packets, 128x128": (128, 10, 1, True),
}


def serve():
    """For each line on standard input, run that case, and answer with its seconds, cost and gain loss a map."""
    import psilink
    from psi_codecs.cpu import use_threads

    use_threads()
    simulator = psilink.Simulator()
    for line in sys.stdin:
        path, per_call, lossless = json.loads(line)
        maps, start = np.load(path), time.perf_counter()
        calls = [(first, maps[first : first + per_call]) for first in range(0, len(maps), per_call)]
        if lossless:
            packets = [each for _, part in calls for each in psilink.compress(part, bits=BITS, lossless=True)]
        else:
            sent = [simulator.send(part, bits=BITS, seed=0, first_index=first) for first, part in calls]
        seconds = (time.perf_counter() - start) / len(maps)
        if lossless:
            cost, loss_db = np.mean(list(map(len, packets))), 0.0
            assert (psilink.decompress(packets) == maps).all()
        else:
            cost = np.concatenate([each.symbols for each in sent]).mean()
            loss_db = -10 * np.log10(np.concatenate([each.gains for each in sent]).mean())
        print(json.dumps([seconds, cost, loss_db]), flush=True)


def started(tree):
    command, environment = [sys.executable, __file__, "--serve"], os.environ | {"PYTHONPATH": str(tree)}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)


def ask(process, *case):
    print(json.dumps(case), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def compare(commit, scenario, scratch):
    from shared.maps.scenarios import generate
    from shared.surface import Surface

    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
    print("| case | ms a map, then and now | times faster (range) | symbols or bytes | gain loss (dB) |")
    print("|---|---|---|---|---|")
    with started(scratch) as then, started(ROOT) as now:
        for name, (side, count, per_call, lossless) in CASES.items():
            path = f"{scratch}/maps.npy"
            np.save(path, generate(scenario, count, Surface(side, side, BITS), np.random.default_rng(2027)))
            rounds = [[ask(each, path, per_call, lossless) for each in (then, now)] for _ in range(ROUNDS + 1)]
            seconds, costs, losses_db = np.moveaxis(rounds[1:], 2, 0)  # the first round makes the tables
            ratios = seconds[:, 0] / seconds[:, 1]
            cells = [
                "{:.3g}, {:.3g}".format(*1e3 * np.median(seconds, axis=0)),
                f"{np.median(ratios):.1f} ({ratios.min():.1f} to {ratios.max():.1f})",
                "{:.1f}, {:.1f}".format(*costs[0]),
                "{:.2f}, {:.2f}".format(*losses_db[0]),
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default="e0e12a8", help="of the earlier release; the default is 0.1.0")
    parser.add_argument("--scenario", default="multipath")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve()
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(arguments.commit, arguments.scenario, scratch)


if __name__ == "__main__":
    main()
