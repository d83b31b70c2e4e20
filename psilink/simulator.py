"""Both nodes' work in one process, with the same code and the same results, and no budgets."""

import copy
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import numpy as np

from bs_encoder.menu import menu_for
from bs_encoder.pipeline import Request, SurfaceMemory
from bs_encoder.tracked_pipeline import pipeline_for
from irs_decoder.controller import Controller
from irs_decoder.drivers.virtual import VirtualSurface
from irs_decoder.local import LocalIrs
from irs_decoder.runtime import Runtime
from psi_codecs.kernels import load_kernels
from psi_codecs.registry import Codecs
from psilink.files.boards import BoardLike, as_board
from psilink.sender import Sender, in_requests
from shared.boards.board import Board
from shared.delivery import Batch, Delivery
from shared.errors import InputError
from shared.link.interface import IrsPort
from shared.options import SendOptions
from shared.surface import Surface, are_states


class Simulator(Sender):
    def __init__(
        self,
        models: Iterable[Path | str] = (),
        codecs: Iterable[str] = (),
        board: BoardLike = None,
        seed: int | None = None,
    ) -> None:
        """`models` are bundle folders to use beside the shipped ones, and `codecs` your own, as `module:Class`.

        `board` is the simulated IRS's board file. With a `seed`, each call that names none meets new fading and noise,
        and the same calls give the same results in every run.
        """
        self._seeds = None if seed is None else np.random.default_rng(SendOptions(seed=seed).seed)
        self._runtime, folders, names = Runtime(), [Path(each) for each in models], list(codecs)
        # Each end has codecs of its own, so that nothing can pass between them but the link.
        self.codecs, self._irs_codecs = (Codecs(self._runtime, folders, names) for _ in range(2))
        self._start_nodes(as_board(board))
        load_kernels()
        for codec in self.codecs.own:  # so that a damaged model is refused now
            codec.warm_up()

    def restarted(self) -> Self:
        """Another simulator with the same loaded models, whose nodes have seen no map."""
        other = copy.copy(self)
        other._start_nodes(self.board())
        return other

    def _start_nodes(self, board: Board | None) -> None:
        self.driver, self._memory = VirtualSurface(), SurfaceMemory()
        self.irs = LocalIrs(Controller(self._irs_codecs, self._runtime, self.driver, board=board))
        self.port: IrsPort | None = None  # in place of the simulated link to `irs`

    def board(self, irs: str | None = None) -> Board | None:
        return self.irs.controller.board

    def stream(self, whole: Batch, surface: Surface, options: SendOptions) -> Iterator[Delivery]:
        if options.irs is not None:
            raise InputError("a simulation has one surface, with no name")
        if (board := self.board()) and surface != board:
            raise InputError(f"the surface is {board}, and these maps are {surface}")
        menu = menu_for(self.codecs, surface, options, are_states(whole.requested))
        for batch in in_requests(whole, options):
            request = Request(batch.requested, surface, options, menu, batch.first_index, protected=batch.protected)
            yield pipeline_for(request)(request, self._memory, self.port or self.irs).run()
