"""The live page, and the view of the base station that it polls."""

from pathlib import Path
from typing import Any

import numpy as np
from fastapi import FastAPI
from fastapi.responses import FileResponse, JSONResponse

from bs_encoder.monitor import Monitor
from bs_encoder.scheduler import Scheduler
from shared import scores
from shared.arrays import States
from shared.maps.scenarios import SCENARIOS
from shared.surface import Surface

PAGE = Path(__file__).with_name("page")
PATTERN_POINTS = 96


def add_live_page(app: FastAPI, scheduler: Scheduler, monitor: Monitor) -> None:
    @app.get("/v1/live")
    def live(irs: str | None = None) -> JSONResponse:
        """Every surface's state; and one surface's history, last map and beam patterns."""
        record = monitor.records[scheduler.route(irs or next(iter(scheduler.routes))).name]
        view = {"surfaces": describe_surfaces(scheduler, monitor), "scenarios": list(SCENARIOS)}
        history = [sample._asdict() for sample in record.history.copy()]
        return JSONResponse(view | {"history": history, "last": record.last and _pictures(*record.last)})

    @app.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    @app.get("/page.js", include_in_schema=False)
    def script() -> FileResponse:
        return FileResponse(PAGE / "page.js")


def describe_surfaces(scheduler: Scheduler, monitor: Monitor) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "address": route.connection.target,
            "problem": route.connection.problem,
            "surface": route.connection.surface and str(route.connection.surface),
            "maps": dict(monitor.records[name].outcomes),
        }
        for name, route in scheduler.routes.items()
    ]


def _pictures(surface: Surface, requested: States, applied: States) -> dict[str, Any]:
    def pattern(states: States) -> list[list[int]]:
        full = scores.beam_pattern_db(states, surface, PATTERN_POINTS)
        rows: list[list[int]] = np.rint(full).astype(int).tolist()
        return rows

    return {
        "levels": surface.levels,
        "sent": requested.tolist(),
        "applied": applied.tolist(),
        "sent_pattern_db": pattern(requested),
        "applied_pattern_db": pattern(applied),
    }
