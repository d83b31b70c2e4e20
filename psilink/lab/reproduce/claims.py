"""The papers' claims, each as a comparison that the runs can decide.

A comparison's lead is how much lower the first network's NMSE is than the second's, in dB, averaged
over its conditions, for one seed. The claim holds if every seed, of at least two, leads by the
margin. It does not hold if none of at least three does and both networks had converged: the runs
were long, and with half the steps each came within 0.1 dB. Anything else is undecided at this budget.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from psilink.lab.reproduce.plan import BOOSTED
from psilink.lab.results import Point

HOLDS, FAILS, UNDECIDED = "holds", "does not hold", "undecided"
BETTER_DB = 0.05  # the least lead that counts as better
AS_GOOD_DB = -0.2  # the least that counts as about equal
CONVERGED_DB = 0.1

Where = Callable[[Point], bool]


def half_rate(point: Point) -> bool:
    return point.rate == 0.5


def figure_7(point: Point) -> bool:
    return point.snr_db == 15  # the paper gives no SNR for it


def figure_9(point: Point) -> bool:
    return (point.channel, point.snr_db) in (("rayleigh", 20), ("rician", 15))


def figure_10(point: Point) -> bool:
    return (point.channel, point.snr_db) in (("rayleigh", 10), ("rician", 20))


def _matched(point: Point) -> bool:
    return half_rate(point) and (point.channel, point.snr_db) == ("rayleigh", 15)


def _mismatched(point: Point) -> bool:
    return half_rate(point) and not _matched(point)


def _as_trained(point: Point) -> bool:
    return point.snr_db == 20


@dataclass(frozen=True)
class Comparison:
    figure: str
    claim: str
    first: str
    second: str
    where: Where
    margin_db: float = BETTER_DB

    def judge(self, points: Sequence[Point], halves: Sequence[Point]) -> dict[str, Any] | None:
        first, second = (self._by_seed(points, series) for series in (self.first, self.second))
        if not first:
            return None
        leads = [second[seed] - first[seed] for seed in sorted(first)]
        changes = [
            abs(half[0] - full[0]) if (half := self._by_seed(halves, series)) else None
            for series, full in ((self.first, first), (self.second, second))
        ]
        converged = all(change is not None and change <= CONVERGED_DB for change in changes)
        passed = [lead >= self.margin_db for lead in leads]
        verdict = UNDECIDED
        if all(passed) and len(leads) >= 2:
            verdict = HOLDS
        elif not any(passed) and len(leads) >= 3 and converged:
            verdict = FAILS
        shown = ", ".join(f"{lead:+.2f}" for lead in leads)
        measured = f"lead {shown} dB; {'converged' if converged else 'not shown converged'}"
        return _row(self.figure, self.claim, verdict, measured)

    def _by_seed(self, points: Sequence[Point], series: str) -> dict[int, float]:
        values = defaultdict(list)
        for point in points:
            if point.series == series and self.where(point):
                values[point.seed].append(point.scores["nmse_db"].value)
        return {seed: float(np.mean(each)) for seed, each in values.items()}


def _row(figure: str, claim: str, verdict: str, measured: str) -> dict[str, Any]:
    return {"figure": figure, "claim": claim, "verdict": verdict, "measured": measured}


COMPARISONS = [
    Comparison("6", "The prompt beats no prompt across SNRs and channels", "prompt", "no prompt", half_rate),
    Comparison(
        "6", "A fixed-channel model is slightly better on its own channel", "fixed channel", "prompt", _matched, 0
    ),
    Comparison("6", "The prompt beats a fixed-channel model off that channel", "prompt", "fixed channel", _mismatched),
    *(
        Comparison("7", claim + reading, "prompt" + reading, rival + reading, figure_7, margin_db)
        for reading in ("", BOOSTED)
        for claim, rival, margin_db in (
            ("One model is nearly as good as one for each rate", "fixed rate", AS_GOOD_DB),
            ("The prompt beats no prompt across rates", "no prompt", BETTER_DB),
        )
    ),
    Comparison("9", "FiLM improves on soft prompts alone", "prompt", "soft prompt only", figure_9),
    Comparison(
        "9", "Prompting the decoder too adds little", "prompt", "encoder and decoder prompts", figure_9, AS_GOOD_DB
    ),
    *(
        Comparison("10", f"DWCG is as good as the {rival}", "prompt", rival, figure_10, AS_GOOD_DB)
        for rival in ("attention decoder", "convolutional decoder", "gated residual decoder")
    ),
    *(
        Comparison("attention", f"Global attention beats {rival}", "GAPSCN", rival, _as_trained)
        for rival in ("no global branch", "SE", "TSE", "CBAM", "triplet")
    ),
    Comparison("attention", "GDN and IGDN help", "GAPSCN", "no GDN", _as_trained),
    *(
        Comparison("networks", f"GAPSCN beats {rival}", "GAPSCN", rival, _as_trained)
        for rival in ("PSCDN", "Attention-CsiNet (approximation)", "SALDR")
    ),
    Comparison("networks", "S-GAPSCN is within 1 dB of GAPSCN", "S-GAPSCN", "GAPSCN", _as_trained, -1),
    Comparison("denoiser", "JAAMSN helps", "S-GAPSCN", "S-GAPSCN without JAAMSN", _as_trained),
    Comparison("denoiser", "JAAMSN beats AGSN", "S-GAPSCN", "S-GAPSCN with AGSN", _as_trained),
]


def judge_scaling(points: Sequence[Point]) -> dict[str, Any]:
    """The five sizes are five independent runs, so their agreement can show that the claim holds."""
    by_size = defaultdict(list)
    for point in points:
        by_size[point.elements].append(point.scores["nmse_db"].value)
    means = [float(np.mean(each)) for each in by_size.values()]
    verdict = HOLDS if max(means) - min(means) <= -AS_GOOD_DB * 2.5 else UNDECIDED
    measured = f"mean NMSE {', '.join(f'{mean:.2f}' for mean in means)} dB from 64 to 576 elements"
    return _row("8", "NMSE stays nearly constant (within 0.5 dB) as the surface grows", verdict, measured)


def judge_prompt_table(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Counts and times need no training, so they decide at any budget."""
    plain, _, prompted, attention, dwcg = rows
    added = [prompted[name] / plain[name] - 1 for name in ("parameters", "macs")]
    saved = [1 - dwcg[name] / attention[name] for name in ("parameters", "macs")]
    speed_up = attention["ms"] / dwcg["ms"]
    return [
        _row(
            "Table I",
            "Prompts add under 5% to parameters and MACs",
            _fact(max(added) < 0.05),
            "{:.1%} and {:.1%}".format(*added),
        ),
        _row(
            "Table I",
            "DWCG saves over 85% of parameters and about 90% of MACs",
            _fact(min(saved) > 0.85),
            "{:.1%} and {:.1%}".format(*saved),
        ),
        _row(
            "Table I",
            "DWCG decodes at least 3.6 times faster than attention",
            _fact(speed_up >= 3.6),
            f"{speed_up:.1f} times",
        ),
    ]


def judge_gapscn_table(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    decoders = [row for row in rows if row["module"] == "decoder" and "AGSN" not in row["series"]]
    ours = next(row for row in decoders if row["series"] == "S-GAPSCN")
    claims = []
    for name, claim in (("parameters", "has the fewest parameters"), ("ms", "is the fastest")):
        rival = min((row for row in decoders if row is not ours), key=lambda row: row[name])
        # The rivals' layers are partly our reading, so losing to one refutes nothing.
        verdict = HOLDS if ours[name] < rival[name] else UNDECIDED
        claims.append(
            _row(
                "size table",
                f"The S-GAPSCN decoder {claim}",
                verdict,
                f"{ours[name]} {name}; {rival['series']} {rival[name]}",
            )
        )
    return claims


def _fact(true: bool) -> str:
    return HOLDS if true else FAILS
