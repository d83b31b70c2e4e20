"""The ONNX graphs of a node's bundles and their tables, within a memory budget."""

import math
import threading
from typing import Any

from cachetools import LRUCache
from numpy.typing import NDArray

from irs_decoder.budgets import LARGE_MEMORY_MIB, USUAL_ELEMENTS, USUAL_MEMORY_MIB, default_memory_mib
from irs_decoder.memory import MIB, keep_freed_arrays, memory_mib, return_free_memory
from irs_decoder.onnx_graph import BoundGraph, OnnxGraph
from psi_codecs.base import Decoded
from psi_codecs.bundled import BundledCodec, GraphInputs
from shared.link.frames import Frame, StreamSettings
from shared.link.outcomes import NotApplied, Outcome
from shared.models.bundle import Bundle
from shared.surface import Surface

SPARE_MIB = 3.0  # beside any estimate, for the servers
MAX_SIZES_A_GRAPH = 128  # then it is loaded afresh, which frees what it kept for each
BUDGETED_CACHE_BYTES, FREE_CACHE_BYTES = 4 * MIB, 128 * MIB  # of streams kept ready: under a memory budget; with none
LEAST_STREAM_BYTES = 64 * 1024

Stream = tuple[str, StreamSettings]  # with a codec's id


def _size_bytes(bound: BoundGraph) -> int:
    return min(max(bound.size_bytes, LEAST_STREAM_BYTES), BUDGETED_CACHE_BYTES)


class Runtime:
    """When a frame needs room, the streams with their tables go, and then the least recently used graphs."""

    def __init__(self, budget_mib: float | None = math.inf) -> None:
        """With None, the budget is the usual one until `allow_more` is called."""
        self.budget_mib, self._may_grow = budget_mib or USUAL_MEMORY_MIB, budget_mib is None
        self._graphs: dict[tuple[str, str], OnnxGraph] = {}  # by bundle and file; the one used last comes last
        cache_bytes = FREE_CACHE_BYTES if budget_mib == math.inf else BUDGETED_CACHE_BYTES
        self._bound: LRUCache[Stream, BoundGraph] = LRUCache(cache_bytes, _size_bytes)
        self._ready: tuple[Stream, BoundGraph] | None = None  # the stream that room was last made for
        self._lock = threading.RLock()

    def allow_more(self, budget_mib: float = LARGE_MEMORY_MIB) -> None:
        if self._may_grow:
            self.budget_mib = max(self.budget_mib, budget_mib)

    def decode(self, codec: BundledCodec, frame: Frame, state: Any) -> Decoded:
        with self._lock:
            stream = codec.id, frame.settings
            if not self._ready or self._ready[0] != stream:
                self._ready = None  # before the next takes any memory
                self._ready = stream, self._bind(codec, frame.settings)
            return self._ready[1].decode(codec.frame_inputs(frame), state)

    def run(
        self, codec: BundledCodec, settings: StreamSettings, inputs: GraphInputs, file: str | None = None
    ) -> list[NDArray[Any]]:
        with self._lock:
            return self._graph(codec, settings, tuple(each.shape for each in inputs.values()), file).run(inputs)

    def make_room(self, what: Surface | str, needed_mib: float) -> None:
        """Let go of as little as will do, or else raise NotApplied."""
        if isinstance(what, Surface) and (points := max(what.elements, math.prod(what.grid.shape))) > USUAL_ELEMENTS:
            self.allow_more(default_memory_mib(points))
            if LARGE_MEMORY_MIB <= self.budget_mib < math.inf:
                keep_freed_arrays(up_to_mib=12)  # fresh pages would add 5 ms to a frame of 128x128
        with self._lock:
            is_trimmed = False
            while self.budget_mib < math.inf and (total := memory_mib() + needed_mib + SPARE_MIB) > self.budget_mib:
                if is_trimmed and not self._let_go():
                    problem = f"{what} would take the IRS to {total:.0f} MiB"
                    raise NotApplied(Outcome.TOO_LARGE, f"{problem}, over its memory budget of {self.budget_mib:g} MiB")
                return_free_memory()
                is_trimmed = True

    def _let_go(self) -> bool:
        """Returns whether there was anything left."""
        if self._bound:
            self._drop_streams()
            return True
        return bool(self._graphs and self._graphs.pop(next(iter(self._graphs))))

    def _drop_streams(self) -> None:
        self._ready = None
        self._bound.clear()

    def _bind(self, codec: BundledCodec, settings: StreamSettings) -> BoundGraph:
        graph = self._graph(codec, settings, (settings.surface, settings.symbols))
        if (bound := self._bound.get(stream := (codec.id, settings))) is None:
            bound = self._bound[stream] = BoundGraph(graph, settings.surface, codec.tables(settings, codec.bundle.read))
        return bound

    def _graph(self, codec: BundledCodec, settings: StreamSettings, size: object, file: str | None = None) -> OnnxGraph:
        """The graph for these settings, with room for its frame."""
        bundle = codec.bundle
        name = file or [x.file for x in bundle.manifest.decoders if x.min_symbols <= max(settings.symbols, 1)][-1]
        graph = self._graphs.pop((bundle.digest, name), None)  # out of the list, so that making room spares it
        if graph is None or len(graph.sizes_seen) > MAX_SIZES_A_GRAPH:
            if graph:  # its bound streams would keep it alive
                self._drop_streams()
            graph = self._load(bundle, name)
        try:
            if self.budget_mib < math.inf:
                self.make_room(settings.surface, codec.frame_mib(settings))
        finally:
            self._graphs[bundle.digest, name] = graph
        graph.sizes_seen.add(size)
        return graph

    def _load(self, bundle: Bundle, name: str) -> OnnxGraph:
        file_mib = (bundle.folder / name).stat().st_size / MIB
        # ONNX Runtime's memory goes on the operators of a small graph, and on the weights of a large one.
        self.make_room(bundle.label, max(min(24 * file_mib, 6), 4 * file_mib))
        return OnnxGraph(bundle.read(name))
