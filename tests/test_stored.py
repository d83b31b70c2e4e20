"""What was stored opens, and decodes as it did. Release 0.1.0 made every file in stored/release-0.1.0."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from irs_decoder.runtime import Runtime
from psi_codecs.registry import Codecs
from psilink import Board, decompress
from psilink.lab.results import Results
from shared.link.channel import LinkModel
from shared.link.frames import StreamSettings
from shared.surface import Surface

STORED = Path(__file__).parent / "stored/release-0.1.0"
CASES = json.loads((STORED / "frames.json").read_text())


@pytest.mark.parametrize("number", range(len(CASES)), ids=[f"{x['bundle']}-{x['symbols']}" for x in CASES])
def test_a_stored_bundle_encodes_and_decodes_as_it_did(number):
    case, surface = CASES[number], Surface(*CASES[number]["surface"])
    with np.load(STORED / "frames.npz") as arrays:
        maps, sent, received, reliability, decoded = (
            arrays[f"{number}/{name}"] for name in ("maps", "sent", "received", "reliability", "decoded")
        )
    (codec,) = Codecs(Runtime(), [STORED / "bundles" / case["bundle"]]).find(case["codec"], surface)
    settings = StreamSettings(surface, case["symbols"], LinkModel(case["snr_db"]), case["objective"])
    # Another CPU may round an element on a boundary the other way.
    assert np.count_nonzero(codec.decode(received, reliability, settings) != decoded) <= max(decoded.size // 200, 1)
    assert np.median(np.abs(codec.encode(maps, settings) - sent)) < 1e-3


@pytest.mark.parametrize(
    "file",
    [STORED / "packets.json", *(STORED.parent / f"packets-version-{n}.json" for n in (2, 3))],
    ids=["1", "2", "3"],
)
def test_stored_packets_decode_to_the_same_states_without_torch(file):
    for packet, digest in json.loads(file.read_text()).items():
        assert hashlib.sha256(decompress(bytes.fromhex(packet))).hexdigest()[:16] == digest
    code = f"import sys, psilink; psilink.decompress(bytes.fromhex('{packet}')); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_format_page_s_vectors_decode_as_it_says():
    versions = set()
    for vector in json.loads((STORED.parents[2] / "docs/packet-vectors.json").read_text()):
        packets, board = list(map(bytes.fromhex, vector["packets"])), vector.get("board") and Board.of(vector["board"])
        assert decompress(packets, board=board).tolist() == vector["states"]
        assert not board or board.id == vector["board_id"]
        versions |= {packet[0] >> 5 for packet in packets}
    assert versions == {1, 2, 3, 4, 5, 6}


def test_a_stored_result_file_opens_whole(psilink):
    path = STORED / "results.json"
    assert Results.read(path).model_dump(mode="json", exclude_none=True) == json.loads(path.read_text())
    assert psilink("plot", path, "--out stored.png").returncode == 0
