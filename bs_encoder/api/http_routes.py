"""The base station's HTTP routes: maps as JSON."""

from typing import Any

import numpy as np
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, Field, create_model

from bs_encoder.api.live_page import add_live_page
from bs_encoder.monitor import Monitor
from bs_encoder.scheduler import Scheduler
from shared.arrays import States
from shared.delivery import check_request_size, describe_failure
from shared.errors import InputError
from shared.link.outcomes import NotApplied, Outcome, Overloaded
from shared.maps.interpret import Reading, interpret
from shared.maps.layout import from_lists
from shared.maps.scenarios import generate
from shared.options import OPTION_FIELDS, SendOptions
from shared.serving.node import NO_TELEMETRY
from shared.surface import Surface

PLAY_SURFACE = Surface(16, 16, 4)


_OPTIONS: dict[str, Any] = {
    name: (each.type | None, Field(each.default, description=each.metadata["description"]))  # type: ignore[operator]
    for name, each in OPTION_FIELDS.items()
}


class Settings(create_model("Options", **_OPTIONS), extra="forbid"):  # type: ignore[misc, call-arg]
    def options(self) -> SendOptions:
        return SendOptions.given(**self.model_dump(include=set(OPTION_FIELDS)))


class SendBody(Settings):
    model_config = {  # noqa: RUF012
        "json_schema_extra": {"examples": [{"maps": [[0, 1, 2, 3], [1, 2, 3, 0]], "bits": 2, "snr_db": 15}]}
    }

    maps: list[Any] = Field(description="One map as a list of rows, or a list of such maps.")
    bits: int | None = None
    unit: str | None = Field(None, description="state, rad, deg, pi, turn or phasor; inferred if that is safe.")
    first_index: int = Field(0, ge=0, lt=2**63)


class PlayBody(Settings):
    scenario: str = "multipath"


class SendResult(BaseModel, extra="allow"):
    """Beside these, the fields of `psilink send --json`."""

    states: list[Any] = Field(description="What the surface took, nested as `maps` was.")
    symbols: float
    gain_loss_db: float
    nmse_db: float | None


def http_app(scheduler: Scheduler, monitor: Monitor) -> FastAPI:
    app: FastAPI = FastAPIOffline(  # its docs page is served from the package, not from a CDN
        title="psilink base station",
        version="1",
        redoc_url=None,
        telemetry=NO_TELEMETRY,
        swagger_ui_parameters={"validatorUrl": None},
    )
    _explain_errors(app)

    def send_states(states: States, surface: Surface, options: SendOptions, first_index: int = 0) -> dict[str, Any]:
        check_request_size(len(states), surface)
        delivery = scheduler.deliver(scheduler.accept(states, surface, options, first_index))
        if failure := delivery.failure:
            detail = describe_failure(failure, len(delivery.receipts), len(states))
            raise NotApplied(failure.outcome, detail, failure.surface_moved)
        return delivery.summary() | {"states": delivery.states.tolist()}

    @app.post("/v1/send", response_model=SendResult)
    def send(body: SendBody) -> JSONResponse:
        """Deliver maps to the surface, in order."""
        values = from_lists(body.maps, "maps")
        maps = interpret(values, Reading(body.bits, body.unit))
        result = send_states(maps.states, maps.surface, body.options(), body.first_index)
        return JSONResponse(result | {"states": result["states"][0]} if values.ndim == 2 else result)

    @app.post("/v1/play", response_model=SendResult)
    def play(body: PlayBody) -> JSONResponse:
        """Generate one map of a scenario, and deliver it."""
        surface = scheduler.route(body.irs).connection.surface or PLAY_SURFACE
        return JSONResponse(
            send_states(generate(body.scenario, 1, surface, np.random.default_rng()), surface, body.options())
        )

    add_live_page(app, scheduler, monitor)
    return app


def _explain_errors(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    def bad_input(request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": ascii(str(error))[1:-1][:1000]}, 400)

    @app.exception_handler(RequestValidationError)
    def bad_body(request: Request, error: RequestValidationError) -> JSONResponse:
        fault = error.errors()[0]
        hint = " (send it as application/json)" * isinstance(fault.get("input"), bytes)
        return bad_input(request, InputError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}{hint}"))

    @app.exception_handler(Overloaded)
    def overloaded(request: Request, error: Overloaded) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 429)

    @app.exception_handler(NotApplied)
    def not_applied(request: Request, error: NotApplied) -> JSONResponse:
        return JSONResponse(
            {"detail": str(error), "outcome": error.outcome, "surface_moved": error.surface_moved},
            409 if error.outcome == Outcome.OVERTAKEN else 503,
        )
