import os
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from psilink import Client
from psilink.testbed import free_ports, node, wait_until_ready

ROOT = Path(__file__).parent.parent
COMPOSE_COMMANDS = [each for each in os.environ.get("COMPOSE_COMMANDS", "").split(",") if each]


def compose_config(command, *overrides, **variables):
    files = [word for name in ("docker-compose.yml", *overrides) for word in ("-f", name)]
    words = [*command.split(), *files, "--profile", "bench", "config"]
    return yaml.safe_load(subprocess.check_output(words, cwd=ROOT, env=os.environ | variables))


def published(service):
    """Compose 1.29 writes a port as text, and Compose 2 as its fields."""
    return [x if isinstance(x, str) else "{host_ip}:{published}:{target}/tcp".format(**x) for x in service["ports"]]


@pytest.mark.parametrize("command", COMPOSE_COMMANDS)
def test_compose_keeps_the_nodes_private_and_the_irs_limited(command):
    compose = compose_config(command, PSILINK_HOST_PORT="6000")
    irs, bs = compose["services"]["irs"], compose["services"]["bs"]
    assert published(bs) == ["127.0.0.1:6000:50051/tcp", "127.0.0.1:50052:50052/tcp"]
    assert "ports" not in irs
    assert all(compose["networks"][name]["internal"] for name in irs["networks"])
    assert {"cpus", "mem_limit"} <= irs.keys()
    assert (irs["user"], irs["environment"]["OWN_MODELS"]) == ("10001:10001", "")
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    assert bs["build"]["args"] == dict(re.findall(r'ARG (\w+)="?([^"\n]*)', dockerfile))
    assert not re.search(r"--mount|--chmod|<<", dockerfile)  # which need BuildKit


@pytest.mark.parametrize("command", COMPOSE_COMMANDS)
def test_compose_takes_tls_a_board_and_your_own_models(command):
    overrides = "deploy/compose.tls.yml", "deploy/compose.serial.yml", "deploy/compose.board.yml"
    irs = compose_config(command, *overrides, PSILINK_USER="1234:56", PSILINK_MODELS="./mine")["services"]["irs"]
    mounts = {each["target"]: each["source"] for each in irs["volumes"]}
    assert mounts == {"/models": f"{ROOT}/mine", "/tls": f"{ROOT}/certs/irs", "/board": f"{ROOT}/board"}
    assert (irs["user"], irs["environment"]["PSILINK_TLS"]) == ("1234:56", "/tls")
    assert "/dev/ttyUSB0" in str(irs["devices"])


def test_the_irs_requirements_are_among_the_packages_own():
    lines = {line for line in (ROOT / "deploy/irs-requirements.txt").read_text().splitlines() if line[0] != "#"}
    assert lines < set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])


@pytest.mark.skipif("IRS_COMMAND" not in os.environ, reason=".ci/run builds the environment that this needs")
def test_an_irs_installed_without_torch_decodes_every_codec(tmp_path, maps, simulator):
    """IRS_COMMAND starts the node, which may be on an emulated CPU."""
    ports, states = free_ports(4), maps(count=3)
    command = [*shlex.split(os.environ["IRS_COMMAND"]), f"--port={ports[2]}", f"--http-port={ports[3]}"]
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
