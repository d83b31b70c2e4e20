"""Requests from any transport to the right surface: admission, turns, and the newest live map winning."""

import threading
from collections.abc import Callable, Mapping

from bs_encoder.irs_connection import IrsConnection
from bs_encoder.menu import menu_for
from bs_encoder.monitor import Monitor
from bs_encoder.pipeline import EncoderSessions, Pipeline, Request
from psi_codecs.registry import Codecs
from shared.arrays import States
from shared.delivery import Delivery, StageTimes
from shared.errors import InputError
from shared.link.outcomes import NotApplied, Outcome, Overloaded
from shared.options import SendOptions
from shared.surface import Surface

MAX_REQUESTS_PER_SURFACE = 12  # one being sent, and the others waiting


class Route:
    """One named IRS. Each has its own turn and its own queue, so a slow one delays no other."""

    def __init__(self, name: str, connection: IrsConnection) -> None:
        self.name, self.connection = name, connection
        self.turn, self.places = threading.Lock(), threading.Semaphore(MAX_REQUESTS_PER_SURFACE)
        self.sessions = EncoderSessions()
        self.newest_live: Request | None = None


class Scheduler:
    def __init__(self, codecs: Codecs, connections: Mapping[str, IrsConnection], monitor: Monitor) -> None:
        self.routes = {name: Route(name, each) for name, each in connections.items()}
        self._codecs, self._monitor = codecs, monitor

    def route(self, name: str | None) -> Route:
        if name is None and len(self.routes) == 1:
            return next(iter(self.routes.values()))
        if name not in self.routes:
            problem = "say which IRS" if name is None else f"unknown IRS {name[:64]!r}"
            raise InputError(f"{problem}: this base station has {', '.join(self.routes)}")
        return self.routes[name]

    def accept(self, states: States, surface: Surface, options: SendOptions, first_index: int) -> Request:
        """Check a request as it arrives. From now on, if it is live, it is its surface's newest."""
        route = self.route(options.irs)
        if route.connection.surface not in (None, surface):
            raise InputError(f"the surface {route.name} is {route.connection.surface}, and these maps are {surface}")
        if options.virtual_only and route.connection.physical is not False:
            raise InputError(f"the surface {route.name} may be real hardware: `psilink bench` needs --move-surface")
        if options.live and len(states) > 1:
            raise InputError("a live request holds one map")
        request = Request(states, surface, options, menu_for(self._codecs, surface, options), first_index)
        if options.live:
            route.newest_live = request
        return request

    def deliver(self, request: Request, is_wanted: Callable[[], bool] = lambda: True) -> Delivery:
        """Wait for the surface's turn, and send. Sending stops once `is_wanted` is false."""
        route, states = self.route(request.options.irs), request.states
        if not route.places.acquire(blocking=False):
            self._monitor.count_overload(route.name)
            raise Overloaded(f"{MAX_REQUESTS_PER_SURFACE} requests for {route.name} are waiting already")
        try:
            with route.turn:
                if request.options.live and route.newest_live is not request:
                    failure = NotApplied(Outcome.OVERTAKEN, "a newer live map took its place")
                    delivery = Delivery(request.surface, states[:0], states[:0], [], StageTimes(), failure)
                else:
                    delivery = Pipeline(request, route.sessions, route.connection).run(is_wanted)
                self._monitor.record(route.name, delivery, len(states))
        finally:
            route.places.release()
        return delivery
