import os
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from psilink import Client
from psilink.testbed import free_ports, node, wait_until_ready

ROOT = Path(__file__).parent.parent


def test_compose_keeps_the_nodes_private_and_the_irs_limited():
    compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
    irs, bs = compose["services"]["irs"], compose["services"]["bs"]
    assert all(port.startswith("127.0.0.1:") for port in bs["ports"])
    assert "ports" not in irs
    assert all(compose["networks"][name]["internal"] for name in irs["networks"])
    assert {"cpus", "mem_limit"} <= irs.keys()


def test_the_irs_requirements_are_among_the_packages_own():
    lines = {line for line in (ROOT / "deploy/irs-requirements.txt").read_text().splitlines() if line[0] != "#"}
    assert lines < set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])


@pytest.mark.skipif("IRS_ONLY_VENV" not in os.environ, reason=".ci/run builds the environment that this needs")
def test_an_irs_installed_without_torch_decodes_every_codec(tmp_path, maps, simulator):
    ports, states = free_ports(4), maps(count=3)
    command = [f"{os.environ['IRS_ONLY_VENV']}/bin/psilink", "irs", f"--port={ports[2]}", f"--http-port={ports[3]}"]
    with subprocess.Popen(command, cwd=tmp_path) as irs, node("bs", ports, "--irs", f"127.0.0.1:{ports[2]}") as bs:
        try:
            wait_until_ready(bs)
            with Client(bs.target) as client:
                for options in [{"codec": codec, "rate": 0.2} for codec in ("prompt", "beam", "packed")] + [
                    {"channel": "digital"}
                ]:
                    got, expected = (
                        each.send(states, bits=4, seed=0, **options).states for each in (client, simulator)
                    )
                    assert (got == expected).all()
        finally:
            irs.terminate()
