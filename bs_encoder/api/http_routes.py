"""The base station's HTTP routes: maps as JSON."""

import asyncio
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from fastapi.telemetry import TelemetryConfig
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, Field, create_model

from bs_encoder.api.http_errors import SEND_ERRORS, explain_errors
from bs_encoder.api.live_page import add_live_page
from bs_encoder.api.playlist import Playlist
from bs_encoder.monitor import Monitor
from bs_encoder.scheduler import Scheduler
from shared.arrays import Complexes
from shared.boards.board import Board
from shared.delivery import check_request_size, describe_failure
from shared.errors import InputError
from shared.link.outcomes import NotApplied
from shared.maps.interpret import Maps, Reading, interpret
from shared.maps.layout import from_lists
from shared.maps.routes import ROUTES
from shared.maps.scenarios import SCENARIOS
from shared.maps.units import Unit
from shared.nulls import checked_protected
from shared.options import OPTION_FIELDS, SendOptions
from shared.surface import Surface

PLAY_SURFACE = Surface(16, 16, 4)
SEND_EXAMPLE = {"maps": [[0, 1, 2, 3], [1, 2, 3, 0]], "bits": 2, "snr_db": 15}
# FastAPI would otherwise export to whatever collector the OTEL_* variables name.
NO_TELEMETRY: TelemetryConfig = {"auto_configure": False, "tracing": False, "metrics": False, "logs": False}


_OPTIONS: dict[str, Any] = {
    name: (each.type | None, Field(each.default, description=each.metadata["description"]))  # type: ignore[operator]
    for name, each in OPTION_FIELDS.items()
}


class Settings(create_model("Options", **_OPTIONS), extra="forbid"):  # type: ignore[misc, call-arg]
    def options(self) -> SendOptions:
        return SendOptions.given(**self.model_dump(include=set(OPTION_FIELDS)))


class SendBody(Settings):
    model_config = {"json_schema_extra": {"examples": [SEND_EXAMPLE]}}  # noqa: RUF012

    maps: list[Any] = Field(description="One map as a list of rows, or a list of such maps.")
    bits: int | None = Field(None, description="Bits per element, 1 to 8. States other than 0 and 1 need it.")
    unit: str | None = Field(None, description="state, value, rad, deg, pi, turn or phasor; inferred if safe.")
    board: dict[str, Any] | None = Field(None, description="A board file's keys. Default: the surface's own board.")
    protect: list[Any] | None = Field(
        None, description="Channels to protect, [V, H, W, 2] or [N, V, H, W, 2]: each value as [real, imaginary]."
    )
    first_index: int = Field(0, ge=0, lt=2**63, description="With a seed, map i meets the draw of first_index + i.")


class PlayBody(Settings):
    model_config = {"json_schema_extra": {"examples": [{"scenario": "multipath", "snr_db": 15}]}}  # noqa: RUF012

    scenario: str = Field("multipath", description=f"The kind of map to generate: {', '.join([*SCENARIOS, *ROUTES])}.")


class SendResult(BaseModel, extra="allow"):
    """Beside these, it has the other fields of the command line's JSON summary."""

    states: list[Any] = Field(description="What the surface took, nested as `maps` was.")
    symbols: float = Field(description="The mean per map, with every frame and the cost of its choice.")
    gain_loss_db: float = Field(description="The power lost against the requested maps.")
    nmse_db: float | None = Field(description="The error in raw phases; null if every map is all zeros.")
    target_missed_maps: int = Field(description="How many maps could not be brought within the loss target.")


def _protected(pairs: list[Any] | None, maps: Maps) -> Complexes | None:
    if pairs is None:
        return None
    parts = from_lists(pairs, "protect")
    if parts.shape[-1] != 2 or parts.dtype.kind not in "fi":
        raise InputError("each value of protect is a pair: [real, imaginary]")
    return checked_protected(parts[..., 0] + 1j * parts[..., 1], maps.requested.shape)


def http_app(scheduler: Scheduler, monitor: Monitor) -> FastAPI:
    app: FastAPI = FastAPIOffline(  # its docs page is served from the package, not from a CDN
        title="psilink base station",
        description="Sends phase maps to a reflecting surface. Also: /healthz, /readyz, /status and /metrics.",
        version="1",
        redoc_url=None,
        telemetry=NO_TELEMETRY,
        swagger_ui_parameters={"validatorUrl": None},
    )
    explain_errors(app)
    # The scheduler bounds each surface's requests. A bounded pool would let some surfaces' queues starve the others.
    threads, playlist = CapacityLimiter(math.inf), Playlist()

    async def while_connected(request: Request, work: Callable[[Callable[[], bool]], dict[str, Any]]) -> JSONResponse:
        """Runs `work` in a thread, and tells it whether the client is still there."""
        gone = asyncio.ensure_future(request.receive())  # the body has been read, so only a disconnection can follow
        try:
            return JSONResponse(await to_thread.run_sync(work, lambda: not gone.done(), limiter=threads))
        finally:
            gone.cancel()

    def deliver(
        maps: Maps,
        options: SendOptions,
        first_index: int,
        is_wanted: Callable[[], bool],
        protected: Complexes | None = None,
    ) -> dict[str, Any]:
        check_request_size(len(maps.requested), maps.surface)
        request = scheduler.accept(maps.requested, maps.surface, options, first_index, protected)
        delivery = scheduler.deliver(request, is_wanted)
        if failure := delivery.failure:
            detail = describe_failure(failure, len(delivery.receipts), len(maps.requested))
            raise NotApplied(failure.outcome, detail, failure.surface_moved)
        writes = {"writes": [write.as_json() for write in delivery.writes]} if options.record_writes else {}
        return delivery.summary() | {"states": delivery.states.tolist()} | writes

    @app.post("/v1/send", response_model=SendResult, responses=SEND_ERRORS)
    async def send(body: SendBody, request: Request) -> JSONResponse:
        """Deliver maps to the surface, in order."""

        def work(is_wanted: Callable[[], bool]) -> dict[str, Any]:
            values = from_lists(body.maps, "maps")
            board = scheduler.route(body.irs).board() if body.board is None else Board.of(body.board)
            maps = interpret(values, Reading(body.bits, body.unit, board=board))
            result = deliver(maps, body.options(), body.first_index, is_wanted, _protected(body.protect, maps))
            return result | {"states": result["states"][0]} if values.ndim < 3 and len(maps.requested) == 1 else result

        return await while_connected(request, work)

    @app.post("/v1/play", response_model=SendResult, responses=SEND_ERRORS)
    async def play(body: PlayBody, request: Request) -> JSONResponse:
        """Generate one map of a scenario, or the next one of a route, and deliver it."""
        route = scheduler.route(body.irs)
        surface = route.surface or PLAY_SURFACE
        states = await to_thread.run_sync(playlist.next_map, route.name, body.scenario, surface, limiter=threads)
        maps = Maps(states, surface, Unit.STATE)
        return await while_connected(request, partial(deliver, maps, body.options(), 0))

    add_live_page(app, scheduler, monitor)
    return app
