"""Times each feature through each interface, at sizes ten times apart: python benchmarks/features.py [MOST_MAPS]

`psilink bench` times one workload closely. This looks for gaps: a row whose time a map grows with its count.
"""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import psilink
from bs_encoder.station import use_one_thread
from psilink.maps.files import WRITERS, read_map_file, write_map_file
from psilink.testbed import free_ports, running_nodes
from shared.maps.interpret import Reading
from shared.scenarios import generate
from shared.surface import Surface

SHAPES = [(4, 4), (13, 19), (1, 1000), (50, 70), (128, 128)]
SENDS = {
    "auto": {},
    "beam": {"codec": "beam", "symbols": 52},
    "packed": {"codec": "packed", "rate": 1},
    "packets": {"channel": "digital"},
    "lossless": {"channel": "digital", "lossless": True},
}


def maps(count, shape=(16, 16), bits=3):
    distinct = generate("twohop", min(count, 1000), Surface(*shape, bits), np.random.default_rng(99))
    return np.resize(distinct, (count, *shape))


def ms_a_map(work, count):
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start) / count


def report(name, columns):
    print(f"{name:28}" + "".join(f"{label:>10}: {ms:<9.3g}" for label, ms in columns), flush=True)


def by_count(name, send, counts, states=maps):
    send(states(1))
    report(name, [(count, ms_a_map(partial(send, states(count)), count)) for count in counts])


def by_shape(name, send):
    columns = []
    for shape in SHAPES:
        states = maps(8, shape)
        send(states[:2])
        columns.append(("{}x{}".format(*shape), ms_a_map(partial(send, states), len(states))))
    report(name, columns)


def post(port, states):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    body = json.dumps({"maps": states.tolist(), "bits": 3})
    connection.request("POST", "/v1/send", body, {"Content-Type": "application/json"})
    assert json.load(connection.getresponse())["maps"] == len(states)


def command(folder, words, states):
    np.save(folder / "in.npy", states)
    run = [sys.executable, "-m", "psilink", *words.split()]
    subprocess.run(run, cwd=folder, check=True, capture_output=True)


def write_and_read(path, bits, states):
    write_map_file(path, states, Surface(16, 16, bits))
    read_map_file(path, Reading(bits))


def main(most):
    use_one_thread()
    print("milliseconds a map, by the count of 16x16 maps or by shape")
    counts, simulator, ports = [1, most // 10, most], psilink.Simulator(), free_ports(4)
    few = [1, most // 100, most // 10]
    with tempfile.TemporaryDirectory() as scratch, running_nodes(ports) as (bs, _), psilink.Client(bs.target) as client:
        folder = Path(scratch)
        for name, options in (SENDS | {"prompt": {"codec": "prompt", "symbols": 52}}).items():
            by_count(f"Python, {name}", partial(simulator.send, bits=3, **options), few)
        for name, options in SENDS.items():
            by_shape(f"gRPC, {name}", partial(client.send, bits=3, **options))
        by_count("gRPC, auto", partial(client.send, bits=3), few)
        by_count("HTTP, auto", partial(post, ports[1]), [1, 100, 1000])
        for words in (
            "simulate in.npy --bits 3 --codec packed --rate 1",
            f"send in.npy --bits 3 --bs {bs.target} --codec packed --rate 1",
        ):
            by_count(f"command, {words.split()[0]} packed", partial(command, folder, words), counts)
        for suffix in WRITERS:
            bits = 1 if suffix == ".hex" else 3
            by_count(
                f"write and read {suffix}",
                partial(write_and_read, folder / f"a{suffix}", bits),
                counts,
                partial(maps, bits=bits),
            )
    starts = {"--help": ["-m", "psilink", "--help"], "numpy": ["-c", "import numpy"]}
    runs = {
        name: partial(subprocess.run, [sys.executable, *words], capture_output=True) for name, words in starts.items()
    }
    report("start-up (ms)", [(name, min(ms_a_map(run, 1) for _ in range(5))) for name, run in runs.items()])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
