"""The ONNX graphs of a node's bundles, within a memory budget."""

import math
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from cachetools import LRUCache

from irs_decoder.budgets import SPARE_MIB, graph_mib
from irs_decoder.memory import memory_mib, return_free_memory, unmap_start_up_code
from irs_decoder.onnx_graph import BoundGraph, OnnxGraph
from psi_codecs.base import Codec, Decoded
from psi_codecs.bundled import BundledCodec, GraphInputs
from shared.link.frames import Frame, StreamSettings
from shared.link.outcomes import NotApplied, Outcome
from shared.models.bundle import Bundle

PRELOADED_FILE_BYTES = 100_000
MAX_SIZES_A_GRAPH = 64  # then it is loaded afresh, which frees what it kept for each
TABLE_CACHE_BYTES = 8 << 20  # holds the largest surface's tables for its longest frame

GraphKey = tuple[str, str]  # a bundle's digest, and one of its files
Stream = tuple[str, StreamSettings]  # with a codec's id


def _size_bytes(tables: GraphInputs) -> int:
    return min(1000 + sum(table.nbytes for table in tables.values()), TABLE_CACHE_BYTES)


class Runtime:
    """A graph is loaded when it is first needed. Tables, and then graphs, are let go when a frame needs the room."""

    def __init__(self, budget_mib: float = math.inf) -> None:
        self._budget_mib = budget_mib
        self._graphs: dict[GraphKey, OnnxGraph] = {}  # the one that was used last comes last
        self._tables: LRUCache[Stream, GraphInputs] = LRUCache(TABLE_CACHE_BYTES, _size_bytes)
        self._bound: dict[Stream, BoundGraph] = {}  # the last one used
        self._lock = threading.RLock()

    def warm_up(self, codecs: Iterable[Codec]) -> None:
        """Load the small graphs, which serve the usual frames. Raises NotApplied if any graph could never fit."""
        for bundle in (codec.bundle for codec in codecs if isinstance(codec, BundledCodec)):
            for name in (each.file for each in bundle.manifest.decoders):
                if self._make_room_to_load(bundle, name) < PRELOADED_FILE_BYTES:
                    self._graphs[bundle.digest, name] = OnnxGraph(bundle.read(name))
        unmap_start_up_code()

    def decode(self, codec: BundledCodec, frame: Frame, state: Any) -> Decoded:
        with self._lock:
            if (bound := self._bound.get(stream := (codec.id, frame.settings))) is None:
                self._bound.clear()
                bound = self._bound[stream] = self._bind(codec, frame.settings)
            return bound.decode(codec.frame_inputs(frame), state)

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
        self._bound.clear()
        self._tables.clear()

    def _forget_graph(self, key: GraphKey) -> None:
        del self._graphs[key]

    def _bind(self, codec: BundledCodec, settings: StreamSettings) -> BoundGraph:
        bundle = codec.bundle
        name = [each.file for each in bundle.manifest.decoders if each.min_symbols <= settings.symbols][-1]
        graph = self._graphs.pop((bundle.digest, name), None)  # out of the list, so that making room spares it
        if is_new := graph is None or len(graph.sizes_seen) > MAX_SIZES_A_GRAPH:
            del graph
            self._make_room_to_load(bundle, name)
            graph = OnnxGraph(bundle.read(name))
        assert graph
        try:
            if self._budget_mib < math.inf:
                self.make_room(settings.surface, codec.frame_mib(settings))
                if is_new:
                    unmap_start_up_code()  # loading a graph runs 5 MiB of it
        finally:
            self._graphs[bundle.digest, name] = graph
        graph.sizes_seen.add((settings.surface, settings.symbols))
        if (codec.id, settings) not in self._tables:
            self._tables[codec.id, settings] = codec.tables(settings, bundle.read)
        return BoundGraph(graph, settings.surface, self._tables[codec.id, settings])

    def _make_room_to_load(self, bundle: Bundle, name: str) -> int:
        """Returns the file's size in bytes."""
        size_bytes = (bundle.folder / name).stat().st_size
        self.make_room(bundle.label, graph_mib(size_bytes))
        return size_bytes
