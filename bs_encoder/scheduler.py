"""Requests from any transport to the right surface: admission, turns, and the newest live map winning."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack

import numpy as np

from bs_encoder.irs_connection import IrsConnection
from bs_encoder.menu import menu_for
from bs_encoder.monitor import Monitor
from bs_encoder.pipeline import Request, SurfaceMemory
from bs_encoder.radio_port import RadioPort, for_radio
from bs_encoder.tracked_pipeline import pipeline_for
from bs_encoder.turns import SharedPort, Turns
from psi_codecs.registry import Codecs
from shared.arrays import Complexes, Requested
from shared.boards.board import Board
from shared.delivery import Delivery, StageTimes
from shared.errors import InputError
from shared.link.outcomes import NotApplied, Outcome, Overloaded
from shared.options import SendOptions
from shared.surface import Surface, are_states

MAX_REQUESTS_PER_SURFACE = 12  # bulk ones: one being sent, and the others waiting
WAITING_CHECK_S = 0.01  # how often a waiting request looks whether it is still wanted


class Route:
    """One named IRS. Each has its own queues, so a slow one delays no other."""

    def __init__(self, name: str, connection: IrsConnection, board: Board | None, radio: RadioPort | None) -> None:
        """`board` stands in where the IRS has no board file."""
        self._board = board
        self.name, self.connection, self.radio = name, connection, radio
        self.turns, self.memory = Turns(radio or connection), SurfaceMemory()
        self.bulk_lane, self.live_lane = threading.Lock(), threading.Lock()
        self.places = threading.Semaphore(MAX_REQUESTS_PER_SURFACE)
        self.newest_live: Request | None = None

    @property
    def surface(self) -> Surface | None:
        """The one that it takes maps for, unless it takes any."""
        return self.connection.board or self._board or self.connection.surface

    def board(self) -> Board | None:
        self.connection.wait_for_first_answer()
        return self.connection.board or self._board


class Scheduler:
    def __init__(
        self,
        codecs: Codecs,
        connections: Mapping[str, IrsConnection],
        monitor: Monitor,
        board: Board | None = None,
        radio: RadioPort | None = None,
    ) -> None:
        self.routes = {name: Route(name, each, board, radio) for name, each in connections.items()}
        self._codecs, self._monitor = codecs, monitor

    def route(self, name: str | None) -> Route:
        if name is None and len(self.routes) == 1:
            return next(iter(self.routes.values()))
        if name not in self.routes:
            problem = "say which IRS" if name is None else f"unknown IRS {name[:64]!r}"
            raise InputError(f"{problem}: this base station has {', '.join(self.routes)}")
        return self.routes[name]

    def accept(
        self,
        requested: Requested,
        surface: Surface,
        options: SendOptions,
        first_index: int,
        protected: Complexes | None = None,
    ) -> Request:
        """Check a request as it arrives. From now on, if it is live, it is its surface's newest."""
        arrival_s, route = time.perf_counter(), self.route(options.irs)
        if route.surface and not route.surface.can_take(surface):
            raise InputError(f"the surface {route.name} is {route.surface}, and these maps are {surface}")
        if options.virtual_only and route.connection.physical is not False:
            raise InputError(f"the surface {route.name} may be real hardware, and the request is virtual_only")
        if options.live and len(requested) > 1:
            raise InputError("a live request holds one map")
        if route.radio:
            options = for_radio(options, route.radio.connection is not None)
        expiry_s = arrival_s + options.max_age_ms / 1e3 if options.live else math.inf
        menu = menu_for(self._codecs, surface, options, are_states(requested))
        request = Request(requested, surface, options, menu, first_index, expiry_s, protected)
        if options.live:
            route.newest_live = request
        return request

    def deliver(self, request: Request, is_wanted: Callable[[], bool]) -> Delivery:
        """Wait for the surface, and send. Both stop once `is_wanted` is false.

        A live map takes no place in the queue, since only the newest waits. So it is never refused as overload.
        """
        route, live = self.route(request.options.irs), request.options.live
        with ExitStack() as held:
            if not live:
                if not route.places.acquire(blocking=False):
                    self._monitor.count_overload(route.name)
                    raise Overloaded(f"{MAX_REQUESTS_PER_SURFACE} requests for {route.name} are waiting already")
                held.callback(route.places.release)
            # A codec that keeps state must encode its maps in the order in which they are applied.
            goes_ahead = (
                live and not request.options.track and not any(codec.keeps_state for codec in request.menu.codecs)
            )
            lane = route.live_lane if goes_ahead else route.bulk_lane
            try:
                while not lane.acquire(timeout=WAITING_CHECK_S):
                    _check_due(request, route, is_wanted)
                held.callback(lane.release)
                _check_due(request, route, is_wanted)
                delivery = pipeline_for(request)(
                    request, route.memory, SharedPort(route.turns, goes_ahead), is_wanted
                ).run()
            except NotApplied as failure:
                nothing = np.zeros((0, *request.surface.shape), np.uint8)
                delivery = Delivery(request.surface, nothing, nothing, [], StageTimes(), failure)
            self._monitor.record(route.name, delivery, len(request.requested))
        return delivery


def _check_due(request: Request, route: Route, is_wanted: Callable[[], bool]) -> None:
    if request.options.live and route.newest_live is not request:
        raise NotApplied(Outcome.OVERTAKEN, "a newer live map took its place")
    request.check_due(is_wanted)
