"""The base station's HTTP errors: how they are answered, and how its API page lists them."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from shared.errors import InputError, without_flags
from shared.link.outcomes import NotApplied, Outcome, Overloaded


class Refusal(BaseModel):
    detail: str = Field(description="The cause.")


class Failure(Refusal):
    outcome: str = Field(description="What became of the map that failed. No later map was sent.")
    surface_moved: bool = Field(description="False only if the surface is sure to be as it was before the request.")


Responses = dict[int | str, dict[str, Any]]
REFUSALS: Responses = {
    400: {"model": Refusal, "description": "A map or an option cannot be used."},
    403: {"model": Refusal, "description": "The request is from another site's page, or for an unknown host name."},
}
SEND_ERRORS: Responses = REFUSALS | {
    409: {"model": Failure, "description": "A newer live map took this one's place."},
    411: {"model": Refusal, "description": "The request does not state its Content-Length."},
    413: {"model": Refusal, "description": "The body is over 8 MiB."},
    429: {"model": Refusal, "description": "The surface's queue is full."},
    503: {"model": Failure, "description": "A map was not applied."},
}


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def bad_input(request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": ascii(without_flags(error))[1:-1][:1000]}, 400)

    @app.exception_handler(RequestValidationError)
    async def bad_body(request: Request, error: RequestValidationError) -> JSONResponse:
        fault = error.errors()[0]
        hint = " (send it as application/json)" * isinstance(fault.get("input"), bytes)
        return await bad_input(request, InputError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}{hint}"))

    @app.exception_handler(Overloaded)
    async def overloaded(request: Request, error: Overloaded) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 429)

    @app.exception_handler(NotApplied)
    async def not_applied(request: Request, error: NotApplied) -> JSONResponse:
        failure = Failure(detail=str(error), outcome=error.outcome, surface_moved=error.surface_moved)
        return JSONResponse(failure.model_dump(), 409 if error.outcome == Outcome.OVERTAKEN else 503)

    generated = app.openapi

    def without_422() -> dict[str, Any]:
        """FastAPI lists its own status for a bad body, which `bad_body` answers with 400."""
        schema = generated()
        for operation in (each for path in schema["paths"].values() for each in path.values()):
            operation["responses"].pop("422", None)
        for name in ("HTTPValidationError", "ValidationError"):
            schema["components"]["schemas"].pop(name, None)
        return schema

    app.openapi = without_422  # type: ignore[method-assign]
