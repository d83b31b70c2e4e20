"""Which networks the papers' figures need, and how long each budget trains them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from psi_codecs.model import ModelRequest, Recipe, Size
from psilink.lab.reproduce.runs import Run
from shared.link.channel import Channel, LinkModel, Receiver
from shared.link.frames import StreamSettings
from shared.link.rate import symbols_at_rate
from shared.scores import Objective
from shared.surface import Surface

SURFACE = Surface(4, 4, 8)
RATES = (0.1, 0.3, 0.5, 0.7, 0.9)
SNRS_DB = (0.0, 5.0, 10.0, 15.0, 20.0)
FADING_CHANNELS = (Channel.RAYLEIGH, Channel.RICIAN)
SIDES = (8, 12, 16, 20, 24)
BITS_PER_SYMBOL = (2, 4, 8)
VARYING = {"snr_db": (0.0, 20.0), "channels": FADING_CHANNELS, "rates": RATES, "receiver": Receiver.BLIND}
# A short run looks converged while it rests on the plateau of sending k of the phases as they are.
# The shipped 4x4 model, which is over 1 dB past that plateau, took this many steps.
MIN_STEPS_TO_CONVERGE = 16_000
BOOSTED = ", alpha raises power"

# Series name -> (variant, changes to the prompts that it is trained on).
PROMPT_NETWORKS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "prompt": (None, {}),
    "no prompt": ("no-prompt", {}),
    "fixed channel": ("no-prompt", {"snr_db": (15.0, 15.0), "channels": (Channel.RAYLEIGH,)}),
    "soft prompt only": ("soft-only", {}),
    "encoder and decoder prompts": ("prompted-decoder", {}),
    "attention decoder": ("attention-decoder", {}),
    "convolutional decoder": ("conv-decoder", {}),
    "gated residual decoder": ("gated-decoder", {}),
}
# Series name -> (codec, variant).
BIT_NETWORKS: dict[str, tuple[str, str | None]] = {
    "GAPSCN": ("gapscn", None),
    "no global branch": ("gapscn", "no-global-branch"),
    "no GDN": ("gapscn", "no-gdn"),
    "SE": ("gapscn", "se"),
    "TSE": ("gapscn", "tse"),
    "CBAM": ("gapscn", "cbam"),
    "triplet": ("gapscn", "triplet"),
    "S-GAPSCN": ("s-gapscn", None),
    "S-GAPSCN with AGSN": ("s-gapscn", "agsn"),
    "S-GAPSCN without JAAMSN": ("s-gapscn", "no-jaamsn"),
    "PSCDN": ("pscdn", None),
    "Attention-CsiNet (approximation)": ("attention-csinet", None),
    "SALDR": ("saldr", None),
}


@dataclass(frozen=True)
class Budget:
    """All networks within a comparison get the same recipe."""

    size: Size
    prompt: Recipe
    prompt_seeds: int
    scaling: Recipe  # Figure 8, one seed
    bits: Recipe
    bits_seeds: int
    test_maps: int


BUDGETS = {
    "quick": Budget(Size.COMPACT, Recipe(40, 64, 1e-2), 1, Recipe(20, 16, 6e-3), Recipe(20, 16, 4e-3), 1, 100),
    "standard": Budget(
        Size.COMPACT, Recipe(1500, 128, 1e-2), 3, Recipe(1200, 32, 6e-3), Recipe(1000, 32, 4e-3), 2, 2000
    ),
    # The papers' widths and learning rate. The prompt paper gives 10,000 epochs but no data set size,
    # so here an epoch is 10 batches; the GAPSCN paper gives 1,000 epochs of 128,000 maps.
    "paper": Budget(
        Size.PAPER, Recipe(100_000, 128, 1e-4), 3, Recipe(100_000, 128, 1e-4), Recipe(10**6, 128, 1e-4), 3, 8000
    ),
}


def _blind_tests(
    surface: Surface, rates: tuple[float, ...], links: Iterator[tuple[str, float]]
) -> tuple[StreamSettings, ...]:
    return tuple(
        StreamSettings(surface, symbols_at_rate(rate, surface), LinkModel(snr_db, channel, receiver=Receiver.BLIND))
        for (channel, snr_db), rate in itertools.product(links, rates)
    )


def prompt_runs(budget: Budget, seed: int) -> Iterator[Run]:
    """Figures 6, 7, 9 and 10."""

    def run(series: str, variant: str | None, prompts: dict[str, Any], boosted: bool = False) -> Run:
        request = ModelRequest(SURFACE, budget.size, Objective.NMSE, VARYING | prompts, variant)
        tests = _blind_tests(SURFACE, request.prompts["rates"], itertools.product(FADING_CHANNELS, SNRS_DB))
        changes = {"alpha_raises_power": boosted}
        return Run(series + BOOSTED * boosted, "prompt", request, budget.prompt, seed, tests, budget.test_maps, changes)

    for series, (variant, prompts) in PROMPT_NETWORKS.items():
        yield run(series, variant, prompts)
    for series in ("prompt", "no prompt"):
        yield run(series, *PROMPT_NETWORKS[series], boosted=True)
    for rate, boosted in itertools.product(RATES, (False, True)):
        yield run("fixed rate", "no-prompt", {"rates": (rate,)}, boosted)


def scaling_runs(budget: Budget) -> Iterator[Run]:
    """Figure 8. The linear expansion depends on the size, so each size has weights of its own."""
    for side in SIDES:
        surface = replace(SURFACE, rows=side, cols=side)
        tests = _blind_tests(surface, RATES, iter([(Channel.RAYLEIGH, 15.0), (Channel.RICIAN, 10.0)]))
        request = ModelRequest(surface, budget.size, Objective.NMSE, VARYING)
        yield Run("scaling", "prompt", request, budget.scaling, 0, tests, budget.test_maps // 4)


def bit_runs(budget: Budget, seed: int) -> Iterator[Run]:
    """The GAPSCN paper's curves and ablations: trained on AWGN at 20 dB, tested across SNRs."""
    for (series, (codec, variant)), bits_per_symbol in itertools.product(BIT_NETWORKS.items(), BITS_PER_SYMBOL):
        request = ModelRequest(
            SURFACE, budget.size, Objective.NMSE, {"receiver": Receiver.BLIND}, variant, bits_per_symbol
        )
        symbols = SURFACE.elements * SURFACE.bits // bits_per_symbol
        tests = tuple(
            StreamSettings(SURFACE, symbols, LinkModel(snr_db, Channel.AWGN, receiver=Receiver.BLIND))
            for snr_db in SNRS_DB
        )
        yield Run(series, codec, request, budget.bits, seed, tests, budget.test_maps // 2)


def all_runs(budget: Budget) -> tuple[list[Run], list[Run]]:
    """The runs, and those at half the budget that show whether they had converged."""
    runs = list(scaling_runs(budget))
    for seed in range(max(budget.prompt_seeds, budget.bits_seeds)):
        runs += prompt_runs(budget, seed) if seed < budget.prompt_seeds else ()
        runs += bit_runs(budget, seed) if seed < budget.bits_seeds else ()
    # Only long runs on three seeds can refute a claim, so only they need the check.
    checked = [run for run in runs if run.seed == 2 and run.recipe.steps >= MIN_STEPS_TO_CONVERGE]
    return runs, [replace(run, seed=0).at_half_budget() for run in checked]
