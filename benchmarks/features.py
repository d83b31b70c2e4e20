"""Times each feature through each interface, on few and many maps and on small and large surfaces.

`psilink bench` times one workload closely. This looks for gaps: a row whose time a map, or whose
memory, grows with its count. It prints Markdown tables.
"""

import argparse
import http.client
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

import psilink
from psi_codecs.cpu import use_threads
from psilink.files.writers import WRITERS
from psilink.testbed import free_ports, running_nodes
from shared.delivery import MAX_REQUEST_MAPS
from shared.maps.routes import Motion, route
from shared.maps.scenarios import generate
from shared.surface import Surface

BITS = 3
SHAPES = [(4, 4), (13, 19), (1, 1000), (50, 70), (128, 128)]
STREAM_SHAPES = {(13, 19): 200, (50, 70): 50}  # with the maps of each
SENDS = {
    "`auto`": {},
    "`beam`, 52 symbols": {"codec": "beam", "symbols": 52},
    "`packed`, rate 1": {"codec": "packed", "rate": 1},
    "`prompt`, 52 symbols": {"codec": "prompt", "symbols": 52},
    "packets": {"channel": "digital"},
    "lossless packets": {"channel": "digital", "lossless": True},
}
# Runs a command, then prints its peak memory in KiB. A child of this large process would inherit its peak.
MEASURED = (
    "import resource, subprocess, sys; status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode;"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
)


def maps(count, shape=(16, 16), seed=99):
    distinct = generate("twohop", min(count, 2000), Surface(*shape, BITS), np.random.default_rng(seed))
    return np.resize(distinct, (count, *shape))


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*header):
    print()
    row(*header)
    row(*["---"] * len(header))


def ms_a_map(send, count, shape=(16, 16)):
    """Single maps go one a call. The first call, which makes the shape's tables, is left out."""
    send(maps(1, shape, seed=98))
    if count == 1:
        return f"{1e3 * np.median([seconds(partial(send, one[None])) for one in maps(31, shape)]):.3g}"
    return f"{1e3 * seconds(partial(send, maps(count, shape))) / count:.3g}"


def command(words):
    """Its time and its peak memory."""
    start = time.perf_counter()
    run = [sys.executable, "-S", "-c", MEASURED, sys.executable, "-m", "psilink", *words.split()]
    done = subprocess.run(run, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"psilink {words}: {done.stderr}")
    return f"{time.perf_counter() - start:.1f} s, {int(done.stdout) / 1024:.0f} MiB"


def post(port, states, **options):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for start in range(0, len(states), MAX_REQUEST_MAPS):
        body = json.dumps({"maps": states[start : start + MAX_REQUEST_MAPS].tolist(), "bits": BITS} | options)
        connection.request("POST", "/v1/send", body, {"Content-Type": "application/json"})
        assert "states" in json.load(connection.getresponse())


def start_up(counts, bs, http_port):
    table("start-up", "ms")
    for name, words in (("psilink --help", ["-m", "psilink", "--help"]), ("import numpy", ["-c", "import numpy"])):
        run = partial(subprocess.run, [sys.executable, *words], capture_output=True, check=True)
        row(f"`{name}`", f"{1e3 * min(seconds(run) for _ in range(9)):.0f}")


def calls(counts, bs, http_port):
    counts = [1, counts[1] // 10, counts[1]]
    table("ms a map", *(f"{count:,} a call" for count in counts))
    with psilink.Client(bs) as client:
        for interface, sender in (("Python", psilink.Simulator()), ("gRPC", client)):
            for name, options in SENDS.items():
                send = partial(sender.send, bits=BITS, **options)
                row(f"{interface}, {name}", *(ms_a_map(send, count) for count in counts))
    row("HTTP, `auto`", *(ms_a_map(partial(post, http_port), count) for count in counts))


def shapes(counts, bs, http_port):
    table("ms a map, over gRPC", *(f"{rows}x{cols}" for rows, cols in SHAPES))
    with psilink.Client(bs) as client:
        for name, options in SENDS.items():
            if options.get("codec") != "prompt":  # which needs a model for each shape
                send = partial(client.send, bits=BITS, **options)
                row(name, *(ms_a_map(send, 32, shape) for shape in SHAPES))


def streams(counts, bs, http_port):
    """Tracking, boards, your own PHY and `evaluate`: each map in a call of its own, and all in one."""
    table("ms a map", *(f"{rows}x{cols}, {each}" for rows, cols in STREAM_SHAPES for each in ("1 a call", "all")))
    with psilink.Client(bs) as client:
        senders = {"Python": psilink.Simulator().send, "gRPC": client.send}
        senders["HTTP"] = lambda states, **options: post(http_port, states, **options)
        rows = defaultdict(list)
        for shape, count in STREAM_SHAPES.items():
            for name, work, states in _stream_cases(senders, shape, count):
                work(states[:2])
                singly = seconds(lambda: [work(one[None]) for one in states])  # noqa: B023
                rows[name] += [f"{1e3 * each / count:.2g}" for each in (singly, seconds(partial(work, states)))]
    for name, cells in rows.items():
        row(name, *cells)


def _stream_cases(senders, shape, count):
    rng, states = np.random.default_rng(99), maps(count, shape)
    walk = route("street", count, Surface(*shape, BITS), Motion(), rng)
    keys = {"version": 1, "shape": shape, "phases_deg": [0, 55, 130, 250], "dead": (rng.random(shape) < 0.05).tolist()}
    for interface, send in senders.items():
        board = keys if interface == "HTTP" else psilink.Board.of(keys)
        yield f"{interface}, tracking", partial(send, bits=BITS, track=True), walk
        yield f"{interface}, a board", partial(send, bits=None, board=board, unit="rad"), states * math.tau / 2**BITS

    def over_own_phy(states):
        for symbols, header in psilink.encode(states, bits=BITS):
            psilink.decode(symbols, 0.99, header, shape=shape, bits=BITS)

    yield "Python, `encode` and `decode`", over_own_phy, states
    yield (
        "Python, `evaluate`, `beam`",
        partial(psilink.evaluate, codecs=["beam"], bits=BITS, symbols=52, frames=1),
        states,
    )


def commands(counts, bs, http_port):
    Path("board.toml").write_text("version = 1\nshape = [16, 16]\nphases_deg = [0, 55, 130, 250]\n")
    for count in counts:
        np.save(f"{count}-rad.npy", maps(count) * math.tau / 2**BITS)
    table("command", *(f"N = {count:,}" for count in counts))
    for words in (
        f"generate twohop --bits {BITS} --count {{n}} --out {{n}}.npy",
        f"simulate {{n}}.npy --bits {BITS} --out out.npy",
        f"send {{n}}.npy --bits {BITS} --codec beam --symbols 52 --out out.npy --bs {bs}",
        f"generate street --bits {BITS} --count {{n}} --out {{n}}-walk.npy",
        f"simulate --track {{n}}-walk.npy --bits {BITS}",
        f"send --track {{n}}-walk.npy --bits {BITS} --bs {bs}",
        "simulate --board=board.toml {n}-rad.npy --unit rad",
        f"modulate {{n}}.npy {{n}}.cf32 --bits {BITS} --codec beam --symbols 52",
        f"demodulate {{n}}.cf32 out.npy --bits {BITS} --shape 16x16",
        f"compress {{n}}.npy {{n}}.psi --bits {BITS}",
        "decompress {n}.psi out.npy",
        "evaluate --scenario twohop --count {n} --frames 1 --codec beam --symbols 52",
    ):
        name = " ".join(word for word in words.split()[:2] if "{" not in word and word != "--scenario")
        row(f"`{name}`", *(command(words.format(n=count)) for count in counts))


def files(counts, bs, http_port):
    table("`convert`", *(f"N = {count:,}" for count in counts))
    for count in counts:
        np.save(f"{count}.npy", maps(count))
        np.save(f"{count}-1bit.npy", maps(count) >> (BITS - 1))
    for suffix in WRITERS:
        source, bits = ("-1bit", 1) if suffix == ".hex" else ("", BITS)
        row(f"to {suffix}", *(command(f"convert {n}{source}.npy {n}-copy{suffix} --bits {bits}") for n in counts))
        row(f"from {suffix}", *(command(f"convert {n}-copy{suffix} out.npy --bits {bits}") for n in counts))


def lab(counts, bs, http_port):
    table("`train`, with the export", "10 steps", "100 steps")
    for options in (
        "prompt --shape 4x4",
        "prompt --shape 13x19",
        "prompt --shape 50x70",
        "s-gapscn --shape 8x8",
        "beam",
    ):
        runs = (f"train --codec {options} --steps {steps} --out {tempfile.mkdtemp(dir='.')}" for steps in (10, 100))
        row(f"`--codec {options}`", *map(command, runs))
    table("`evaluate`, one point", "100 frames", "1,000 frames")
    for codec, symbols in (("beam", 52), ("packed", 256), ("beam-list", 52), ("kronecker", 128), ("per-element", 320)):
        runs = (f"evaluate --codec {codec} --symbols {symbols} --count {n} --frames {n}" for n in (100, 1000))
        row(f"`{codec}`, {symbols} symbols", *map(command, runs))


def main():
    parts = {part.__name__: part for part in (start_up, calls, shapes, streams, commands, files, lab)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts, help="run this part; repeatable")
    parser.add_argument("--most", type=int, default=10_000, help="maps in the longest file; at least 1,000")
    arguments = parser.parse_args()
    use_threads()
    counts, ports = [1, arguments.most // 10, arguments.most], free_ports(4)
    with tempfile.TemporaryDirectory() as scratch, running_nodes(ports) as (bs, _):
        os.chdir(scratch)
        for name in arguments.only or parts:
            parts[name](counts, bs.target, ports[1])


if __name__ == "__main__":
    main()
