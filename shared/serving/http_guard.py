"""Keeps web pages in the operator's browser away from a node, and bounds what a request may hold."""

import ipaddress
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 8 << 20
PAGE_POLICY = "default-src 'self' 'unsafe-inline' data:; frame-ancestors 'none'"


class HttpGuard:
    def __init__(self, app: ASGIApp, names: Collection[str] | None) -> None:
        """`names` are the host names allowed beside localhost; None allows any, where TLS checks them."""
        self._app, self._names = app, names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = PAGE_POLICY
            await send(message)

        if refusal := self._refusal(Headers(scope=scope), scope["scheme"]):
            await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send)
        else:
            await self._app(scope, receive, send_with_policy)

    def _refusal(self, headers: Headers, scheme: str) -> tuple[int, str] | None:
        host = headers.get("host", "")
        if not self._is_ours(host):
            return 403, "this host name is not allowed: start the node with --http-name"
        if headers.get("origin", f"{scheme}://{host}") != f"{scheme}://{host}":
            return 403, "requests from other sites' pages are refused"
        if "transfer-encoding" in headers:
            return 411, "a request must state its Content-Length"
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"a request holds at most {MAX_BODY_BYTES >> 20} MiB"
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point a name of its own at this machine, but not an address."""
        name = (host if host.endswith("]") else host.rsplit(":", 1)[0]).strip("[]").lower()
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return self._names is None or name == "localhost" or name in self._names
        return True
