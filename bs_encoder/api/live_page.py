"""The live page, and the view of the base station that it polls."""

from pathlib import Path
from typing import Any

import numpy as np
from fastapi import FastAPI
from fastapi.responses import FileResponse, JSONResponse

from bs_encoder.monitor import Monitor
from bs_encoder.scheduler import Dispatcher
from shared import scores
from shared.arrays import States
from shared.maps.scenarios import SCENARIOS
from shared.surface import Surface

PAGE = Path(__file__).with_name("page")
PATTERN_POINTS = 96


def add_live_page(app: FastAPI, dispatcher: Dispatcher, monitor: Monitor) -> None:
    @app.get("/v1/live")
    def live(irs: str | None = None) -> JSONResponse:
        """Every surface's state; and one surface's history, last map and beam patterns."""
        record = monitor.records[dispatcher.route(irs or next(iter(dispatcher.routes))).name]
        view = {"surfaces": describe_surfaces(dispatcher, monitor), "scenarios": list(SCENARIOS)}
        history = [sample._asdict() for sample in record.history.copy()]
        return JSONResponse(view | {"history": history, "last": record.last and _pictures(*record.last)})

    @app.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    @app.get("/page.js", include_in_schema=False)
    def script() -> FileResponse:
        return FileResponse(PAGE / "page.js")


def describe_surfaces(dispatcher: Dispatcher, monitor: Monitor) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "address": route.link.target,
            "problem": route.link.problem,
            "surface": route.link.surface and str(route.link.surface),
            "maps": dict(monitor.records[name].outcomes),
        }
        for name, route in dispatcher.routes.items()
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
