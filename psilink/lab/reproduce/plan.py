"""Which networks the papers' figures need, and how long each budget trains them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from psi_codecs.model import ModelRequest, Recipe, Size
from psilink.lab.reproduce.runs import Curriculum, Run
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
VARYING = {"snr_db": (0.0, 20.0), "channels": FADING_CHANNELS, "rates": RATES, "receiver": Receiver.BLIND}
SEEDS_TO_DECIDE = 3
SCALING = "scaling"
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


MAIN_BIT_NETWORKS = ("GAPSCN", "S-GAPSCN", "PSCDN", "Attention-CsiNet (approximation)", "SALDR")
# The rivals are slow to find a code, so they get so many times GAPSCN's steps: the more, the cheaper a step is.
STEP_FACTORS = {"PSCDN": 4, "Attention-CsiNet (approximation)": 3, "SALDR": 2}


class Effort(NamedTuple):
    """All networks within a comparison get the same recipe, but for `STEP_FACTORS`."""

    recipe: Recipe
    seeds: int
    max_rounds: int = 0  # each seed is trained on until it has converged, for at most so many rounds


@dataclass(frozen=True)
class Budget:
    size: Size
    prompt: Effort  # Figures 6, 7, 9 and 10
    scaling: Effort  # Figure 8
    bits: Effort  # the GAPSCN paper's main comparison
    further_seeds: int  # for its ablations, and for Figure 7 with the other reading of alpha(r)
    bits_per_symbol: tuple[int, ...]
    test_maps: int


BUDGETS = {
    "quick": Budget(
        size=Size.COMPACT,
        prompt=Effort(Recipe(40, 64, 1e-2), 1),
        scaling=Effort(Recipe(20, 16, 6e-3), 1),
        bits=Effort(Recipe(20, 16, 4e-3), 1),
        further_seeds=1,
        bits_per_symbol=(2, 4, 8),
        test_maps=100,
    ),
    "standard": Budget(
        size=Size.COMPACT,
        prompt=Effort(Recipe(12_000, 64, 5e-3), 3),
        scaling=Effort(Recipe(1200, 32, 6e-3), 1),
        bits=Effort(Recipe(10_000, 32, 4e-3), 3, max_rounds=8),
        further_seeds=0,
        bits_per_symbol=(8,),
        test_maps=2000,
    ),
    # The papers' widths and learning rate. The prompt paper gives 10,000 epochs but no data set size,
    # so here an epoch is 10 batches; the GAPSCN paper gives 1,000 epochs of 128,000 maps.
    "paper": Budget(
        size=Size.PAPER,
        prompt=Effort(Recipe(100_000, 128, 1e-4), 3),
        scaling=Effort(Recipe(100_000, 128, 1e-4), 3),
        bits=Effort(Recipe(10**6, 128, 1e-4), 3),
        further_seeds=3,
        bits_per_symbol=(2, 4, 8),
        test_maps=8000,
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
        training = "prompt", request, budget.prompt.recipe, seed
        return Run(series + BOOSTED * boosted, *training, tests, budget.test_maps, changes, Curriculum())

    for series, (variant, prompts) in PROMPT_NETWORKS.items():
        yield run(series, variant, prompts)
    yield from (run("fixed rate", "no-prompt", {"rates": (rate,)}) for rate in RATES)
    if seed < budget.further_seeds:
        yield from (run(series, *PROMPT_NETWORKS[series], boosted=True) for series in ("prompt", "no prompt"))
        yield from (run("fixed rate", "no-prompt", {"rates": (rate,)}, boosted=True) for rate in RATES)


def scaling_runs(budget: Budget, seed: int) -> Iterator[Run]:
    """Figure 8. The linear expansion depends on the size, so each size has weights of its own."""
    for side in SIDES:
        surface = replace(SURFACE, rows=side, cols=side)
        tests = _blind_tests(surface, RATES, iter([(Channel.RAYLEIGH, 15.0), (Channel.RICIAN, 10.0)]))
        request = ModelRequest(surface, budget.size, Objective.NMSE, VARYING)
        yield Run(
            SCALING, "prompt", request, budget.scaling.recipe, seed, tests, budget.test_maps // 4, {}, Curriculum()
        )


def bit_runs(budget: Budget, seed: int) -> Iterator[Run]:
    """The GAPSCN paper's curves and ablations: trained on AWGN at 20 dB, tested across SNRs."""
    for (series, (codec, variant)), bits_per_symbol in itertools.product(BIT_NETWORKS.items(), budget.bits_per_symbol):
        if series not in MAIN_BIT_NETWORKS and seed >= budget.further_seeds:
            continue
        request = ModelRequest(
            SURFACE, budget.size, Objective.NMSE, {"receiver": Receiver.BLIND}, variant, bits_per_symbol
        )
        symbols = SURFACE.elements * SURFACE.bits // bits_per_symbol
        tests = tuple(
            StreamSettings(SURFACE, symbols, LinkModel(snr_db, Channel.AWGN, receiver=Receiver.BLIND))
            for snr_db in SNRS_DB
        )
        recipe = budget.bits.recipe._replace(steps=budget.bits.recipe.steps * STEP_FACTORS.get(series, 1))
        yield Run(series, codec, request, recipe, seed, tests, budget.test_maps // 2)


def all_runs(budget: Budget) -> list[Run]:
    """Where an effort has no rounds, the last seed that a verdict needs gets one, to check for convergence."""
    parts = (prompt_runs, budget.prompt), (scaling_runs, budget.scaling), (bit_runs, budget.bits)
    return [
        replace(run, max_rounds=effort.max_rounds or int(seed == SEEDS_TO_DECIDE - 1))
        for of_seed, effort in parts
        for seed in range(effort.seeds)
        for run in of_seed(budget, seed)
    ]
