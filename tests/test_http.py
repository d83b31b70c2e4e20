"""The base station's HTTP port, its guard and its page, and mutual TLS on every port."""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import eventually, http_call

from psilink import Client, NodeError
from psilink.testbed import free_ports, node
from shared.maps.layout import from_lists

MAP = [[0, 1, 2, 3], [1, 2, 3, 0]]


def test_posted_maps_give_what_the_simulator_gives(ports, simulator, maps):
    states = maps(count=3)
    status, body = http_call(ports.bs_http, "/v1/send", {"maps": (states * 22.5).tolist(), "seed": 4, "snr_db": 10})
    assert (status, body["bits"]) == (200, 4)
    assert body["states"] == simulator.send(states, bits=4, seed=4, snr_db=10).states.tolist()
    assert (
        http_call(ports.bs_http, "/v1/send", {"maps": MAP, "bits": 2, "channel": "digital", "lossless": True})[1][
            "states"
        ]
        == MAP
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"maps": MAP}, "`bits`"),
        ({"maps": [[0, 1], [1]]}, "differ in length"),
        ({"maps": [["a", "b"], ["c", "d"]]}, "numbers"),
        ({"maps": MAP, "bits": 2, "snr": 3}, "snr"),
        (b'{"maps": [[NaN, 0], [0, 0]]}', "NaN"),
        (b"{", "JSON"),
    ],
)
def test_bad_posts_get_400_with_the_cause(ports, body, cause):
    status, answer = http_call(ports.bs_http, "/v1/send", body)
    assert status == 400
    assert cause in answer["detail"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Content-Length": str(2**30)}, 413),
    ],
)
def test_another_sites_page_cannot_move_the_surface(ports, headers, status):
    before = http_call(ports.irs_http, "/status")[1]["frames"]
    assert http_call(ports.bs_http, "/v1/send", {"maps": MAP, "bits": 2}, headers)[0] == status
    assert http_call(ports.irs_http, "/status")[1]["frames"] == before


def test_pages_load_nothing_from_elsewhere(ports):
    for page in ("/", "/docs"):
        links = re.findall(r'(?:src|href)="([^"]*)"', http_call(ports.bs_http, page)[1])
        assert links
        for link in links:
            assert "//" not in link
            assert (
                link.startswith("data:")
                or link.endswith(".png")
                or http_call(ports.bs_http, "/" + link.lstrip("/"))[0] == 200
            )
    assert "/v1/send" in http_call(ports.bs_http, "/openapi.json")[1]["paths"]


def test_the_api_page_tells_the_truth(ports):
    api = http_call(ports.bs_http, "/openapi.json")[1]
    for path, name in (("/v1/send", "SendBody"), ("/v1/play", "PlayBody")):
        (example,) = api["components"]["schemas"][name]["examples"]
        assert http_call(ports.bs_http, path, example)[0] == 200
        assert set(api["paths"][path]["post"]["responses"]) == {"200", "400", "403", "409", "411", "413", "429", "503"}
    assert all(x["description"] for each in api["components"]["schemas"].values() for x in each["properties"].values())


@pytest.mark.parametrize(
    "body", [{"maps": MAP}, {"maps": [[0, 0.5], [1, 1.5]]}, {"maps": MAP, "bits": 2, "codec": "x"}]
)
def test_http_errors_name_no_command_line_flag(ports, body):
    assert "--" not in http_call(ports.bs_http, "/v1/send", body)[1]["detail"]


def test_one_long_word_does_not_multiply_a_bodys_size(ports):
    body = {"maps": [["a" * 20_000] + [0] * 20_000]}
    assert http_call(ports.bs_http, "/v1/send", body)[0] == 400
    assert from_lists(body["maps"], "maps").nbytes < 200_000


def test_the_live_view_of_a_long_thin_map_is_small(ports):
    body = {"maps": [[0, 1] * 8192], "codec": "packed", "symbols": 100}
    assert http_call(ports.bs_http, "/v1/send", body)[0] == 200
    view = http_call(ports.bs_http, "/v1/live")[1]
    assert len(json.dumps(view)) < 200_000
    assert max(view["last"]["sent_pattern_db"][0]) == 0


def test_only_a_client_with_a_certificate_gets_in(psilink, tmp_path):
    assert [psilink("certs --out", folder).returncode for folder in ("ours", "theirs", "ours")] == [0, 0, 2]
    ours, stranger, ports = tmp_path / "ours", tmp_path / "theirs/client", free_ports(4)
    assert (ours / "bs/key.pem").stat().st_mode & 0o077 == 0
    shutil.copy(ours / "client/ca.pem", stranger)
    anonymous, known = (ssl.create_default_context(cafile=ours / "client/ca.pem") for _ in range(2))
    known.load_cert_chain(ours / "client/cert.pem", ours / "client/key.pem")
    with (
        node("irs", ports[2:], "--tls", ours / "irs") as irs,
        node("bs", ports, "--irs", irs.target, "--tls", ours / "bs") as bs,
    ):
        eventually(lambda: http_call(ports[1], "/readyz", context=known)[0] == 200)
        variables = {"PSILINK_HTTP_PORT": str(ports[3]), "PSILINK_TLS": str(ours / "irs")}
        health_check = [sys.executable, Path(__file__).parent.parent / "deploy/healthcheck.py"]
        assert subprocess.run(health_check, env=os.environ | variables).returncode == 0
        for folder in (None, stranger):
            with Client(bs.target, folder) as client, pytest.raises(NodeError):
                client.send(MAP, bits=2)
        for context in (None, anonymous):
            assert http_call(ports[1], "/v1/send", {"maps": MAP, "bits": 2}, context=context) == (None, None)
            assert http_call(ports[3], "/status", context=context) == (None, None)
        assert http_call(ports[3], "/status", context=known)[1]["frames"] == {"applied": 0}
        with Client(bs.target, ours / "client") as client:
            assert client.send(MAP, bits=2).states.shape == (1, 2, 4)
