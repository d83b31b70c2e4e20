"""The live page, and the view of the base station that it polls."""

from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import FastAPI, Query, Request
from fastapi.responses import FileResponse, JSONResponse

from bs_encoder.api.http_errors import REFUSALS
from bs_encoder.monitor import LastMap, Monitor
from bs_encoder.scheduler import Scheduler
from shared import scores
from shared.arrays import States
from shared.maps.routes import ROUTES
from shared.maps.scenarios import SCENARIOS
from shared.surface import Surface

PAGE = Path(__file__).with_name("page")
PATTERN_POINTS = 96


def add_live_page(app: FastAPI, scheduler: Scheduler, monitor: Monitor) -> None:
    @app.get("/v1/live", responses=REFUSALS)
    def live(
        irs: Annotated[str | None, Query(description="The surface to show. Default: the first.")] = None,
        seen: Annotated[float | None, Query(description="The `time_s` of a last map whose pictures you have.")] = None,
    ) -> JSONResponse:
        """Every surface's state; and one surface's history, last map and beam patterns."""
        name = scheduler.route(irs or next(iter(scheduler.routes))).name
        record = monitor.records[name]
        view = {"irs": name, "surfaces": describe_surfaces(scheduler, monitor), "scenarios": [*SCENARIOS, *ROUTES]}
        last, history = record.last, [sample._asdict() for sample in record.history.copy()]
        return JSONResponse(view | {"history": history, "last": last and _describe(last, last.time_s != seen)})

    files = {"/": PAGE / "index.html", "/page.js": PAGE / "page.js", "/charts.js": PAGE / "charts.js"}
    files["/plotly.js"] = Path(str(resources.files("plotly") / "package_data/plotly.min.js"))

    def page_file(request: Request) -> FileResponse:
        path = files[request.url.path]
        # Windows' registry may call a script plain text, which a browser will not run as a module.
        return FileResponse(path, media_type="text/javascript" if path.suffix == ".js" else "text/html")

    for route in files:
        app.add_route(route, page_file, include_in_schema=False)


def describe_surfaces(scheduler: Scheduler, monitor: Monitor) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "address": route.connection.target,
            "problem": route.connection.problem,
            "surface": route.surface and str(route.surface),
            "maps": dict(monitor.records[name].outcomes),
        }
        for name, route in scheduler.routes.items()
    ]


def _describe(last: LastMap, with_pictures: bool) -> dict[str, Any]:
    facts: dict[str, Any] = {"time_s": last.time_s, "surface": str(last.surface), "levels": last.surface.levels}
    facts["phases_deg"] = np.degrees(last.surface.phases_rad(np.arange(last.surface.levels))).tolist()
    facts |= {"gain_loss_db": last.gain_loss_db, **last.receipt._asdict()}
    if with_pictures:
        for name, states in (("sent", last.requested), ("applied", last.applied)):
            facts |= {name: states.tolist(), f"{name}_pattern_db": _pattern_db(states, last.surface)}
    return facts


def _pattern_db(states: States, surface: Surface) -> list[list[int]]:
    """At most [PATTERN_POINTS, PATTERN_POINTS]. Each point is the peak of its cell, so no narrow beam is lost."""
    pattern_db = scores.beam_pattern_db(states, surface, PATTERN_POINTS)
    for axis, size in enumerate(pattern_db.shape):
        starts = np.unique(np.arange(PATTERN_POINTS) * size // PATTERN_POINTS)
        pattern_db = np.maximum.reduceat(pattern_db, starts, axis)
    rows: list[list[int]] = np.rint(pattern_db).astype(int).tolist()
    return rows
