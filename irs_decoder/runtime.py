"""Frames to states, with the right graph of the right model, within a memory budget."""

import math
import threading
from collections.abc import Callable
from functools import partial

from irs_decoder.budgets import SPARE_MIB, graph_mib
from irs_decoder.memory import memory_mib, return_free_memory, unmap_start_up_code
from irs_decoder.onnx_graph import BoundGraph, OnnxGraph
from psi_codecs.decoder_inputs import forget_tables
from shared.arrays import States
from shared.errors import InputError
from shared.link.frames import Frame, Header
from shared.link.outcomes import NotApplied, Outcome
from shared.models.catalog import Catalog

PRELOADED_FILE_BYTES = 100_000
MAX_SIZES_A_GRAPH = 64  # then it is loaded afresh, which frees what it kept for each

GraphKey = tuple[str, str]  # a model's id, and one of its files


class Decoders:
    """The decoders of every model in a catalog, within a memory budget.

    A graph is loaded when it is first needed. Tables, and then graphs, are let go when a frame needs the room.
    """

    def __init__(self, catalog: Catalog, budget_mib: float = math.inf) -> None:
        self._bundles, self._budget_mib = {bundle.id: bundle for bundle in catalog.bundles}, budget_mib
        self._file_bytes = {
            (bundle.id, each.file): (bundle.folder / each.file).stat().st_size
            for bundle in catalog.bundles
            for each in bundle.manifest.decoders
        }
        self._graphs: dict[GraphKey, OnnxGraph] = {}  # the one that was used last comes last
        self._bound: BoundGraph | None = None
        self._lock = threading.RLock()

    def warm_up(self) -> None:
        """Load the small graphs, which serve the usual frames. Raises NotApplied if any graph could never fit."""
        for key in sorted(self._file_bytes, key=self._file_bytes.__getitem__):
            self._make_room_to_load(key)
            if self._file_bytes[key] < PRELOADED_FILE_BYTES:
                self._graphs[key] = self._load(key)
        unmap_start_up_code()

    def decode(self, frame: Frame) -> States:
        with self._lock:
            if self._bound is None or self._bound.header != frame.header:
                self._bound = None
                self._bound = self._bind(frame.header)
            return self._bound.decode(frame)

    def make_room(self, what: object, needed_mib: float) -> None:
        """Let go of as little as will do, or else raise NotApplied."""
        if self._budget_mib == math.inf:
            return
        with self._lock:
            for release in self._releases():
                if memory_mib() + needed_mib + SPARE_MIB <= self._budget_mib:
                    return
                release()
                return_free_memory()
            if (total_mib := memory_mib() + needed_mib + SPARE_MIB) > self._budget_mib:
                problem = f"{what} would take the IRS to {total_mib:.0f} MiB"
                raise NotApplied(Outcome.TOO_LARGE, f"{problem}, over its memory budget of {self._budget_mib:g} MiB")

    def _releases(self) -> list[Callable[[], object]]:
        """Ways to free memory, the quickest to undo first. Code goes last, since some comes back at once."""
        graphs = (partial(self._forget_graph, key) for key in self._graphs)
        return [return_free_memory, self._forget_tables, *graphs, unmap_start_up_code]

    def _forget_tables(self) -> None:
        self._bound = None
        forget_tables()

    def _forget_graph(self, key: GraphKey) -> None:
        del self._graphs[key]

    def _bind(self, header: Header) -> BoundGraph:
        key = self._graph_key(header)
        if key in self._graphs and len(self._graphs[key].sizes_seen) > MAX_SIZES_A_GRAPH:
            self._forget_graph(key)
        if is_new := key not in self._graphs:
            self._make_room_to_load(key)
        graph = self._load(key) if is_new else self._graphs.pop(key)  # out of the list, so that making room spares it
        try:
            if self._budget_mib < math.inf:
                self.make_room(header.surface, graph.frame_mib(header))
                if is_new:
                    unmap_start_up_code()  # loading a graph runs 5 MiB of it
        finally:
            self._graphs[key] = graph
        return graph.bind(header)

    def _make_room_to_load(self, key: GraphKey) -> None:
        self.make_room(self._bundles[key[0]].label, graph_mib(self._file_bytes[key]))

    def _graph_key(self, header: Header) -> GraphKey:
        bundle = self._bundles.get(header.model_id)
        if bundle is None:
            raise NotApplied(Outcome.WRONG_MODEL, f"this IRS does not hold model {header.model_id[:32]!r}")
        if not bundle.fits(header.surface) or header.symbols not in bundle.lengths(header.surface):
            raise InputError(f"{bundle.label} cannot decode {header.symbols} symbols for a {header.surface} surface")
        return bundle.id, [each for each in bundle.manifest.decoders if each.min_symbols <= header.symbols][-1].file

    def _load(self, key: GraphKey) -> OnnxGraph:
        bundle = self._bundles[key[0]]
        return OnnxGraph(bundle.read(key[1]), bundle.read)
