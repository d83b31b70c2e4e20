"""Every interface takes the options of `SendOptions`, with its defaults."""

import typer
from helpers import http_call

from psilink.cli.commands import app
from shared.options import OPTION_FIELDS
from shared.serving.rpc import base_station_pb2

DEFAULTS = {name: each.default for name, each in OPTION_FIELDS.items()}


def test_the_proto_has_every_option_and_no_other():
    assert set(base_station_pb2.SendOptions.DESCRIPTOR.fields_by_name) == set(DEFAULTS)


def test_the_http_body_has_every_option_with_a_description(ports):
    body = http_call(ports.bs_http, "/openapi.json")[1]["components"]["schemas"]["SendBody"]["properties"]
    assert {name: body[name].get("default") for name in DEFAULTS} == DEFAULTS
    assert all(body[name]["description"] for name in DEFAULTS)


def test_the_command_line_has_every_option_for_a_file_and_is_seeded():
    parameters = typer.main.get_command(app).commands["send"].params
    for_a_file = {
        name: default
        for name, default in DEFAULTS.items()
        if name not in ("live", "max_age_ms", "virtual_only", "stream", "record_writes")
    }
    assert {each.name: each.default for each in parameters if each.name in DEFAULTS} == for_a_file | {"seed": 0}
