"""The papers' claims, each as a comparison that the runs can decide.

A comparison's lead is how much lower the first network's NMSE is than the second's, in dB, averaged over its
conditions, for one seed. A claim holds if every seed meets its margin, and does not hold if none does. Either verdict
needs three seeds and networks that have converged, as `why_undecided` checks.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from psilink.lab.reproduce.plan import BOOSTED, SCALING, SEEDS_TO_DECIDE
from psilink.lab.reproduce.runs import TRAINED_ON
from psilink.lab.reproduce.uncoded import UNCODED
from psilink.lab.results import Point

HOLDS, FAILS, UNDECIDED = "holds", "does not hold", "undecided"
BETTER_DB = 0.05  # the least lead that counts as better
AS_GOOD_DB = -0.2  # the least that counts as about equal
NEARLY_CONSTANT_DB = 0.5
CONVERGED_DB = 0.1  # the most that more training may gain, and the least that a network must gain over no code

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


class Evidence(NamedTuple):
    """One network, as a mean over some conditions."""

    nmse_db: dict[int, float]  # by seed
    drift_db: float | None  # how much lower the NMSE is after more training, if that was tried
    coding_gain_db: float  # how much lower it is than with no code

    @classmethod
    def of(cls, points: Sequence[Point], uncoded: Sequence[Point]) -> "Evidence":
        full, plateau = _by_seed(points), _by_seed(uncoded)
        checked = (point.scores for point in points if TRAINED_ON in point.scores)
        drifts_db = [scores["nmse_db"].value - scores[TRAINED_ON].value for scores in checked]
        gains_db = [level - value for level in plateau.values() for value in full.values()]
        return cls(full, fmean(drifts_db) if drifts_db else None, fmean(gains_db or [0]))


def _by_seed(points: Sequence[Point]) -> dict[int, float]:
    values = defaultdict(list)
    for point in points:
        values[point.seed].append(point.scores["nmse_db"].value)
    return {seed: fmean(each) for seed, each in values.items()}


def why_undecided(networks: Sequence[Evidence], least_coding_gain_db: float) -> str | None:
    """A network that sends the maps uncoded stops improving too, so a small drift alone shows nothing."""
    if any(len(each.nmse_db) < SEEDS_TO_DECIDE for each in networks):
        return f"fewer than {SEEDS_TO_DECIDE} seeds"
    if any(each.drift_db is None or abs(each.drift_db) > CONVERGED_DB for each in networks):
        return "not converged"
    if max(each.coding_gain_db for each in networks) < least_coding_gain_db:
        return "too close to uncoded to tell apart"
    return None


@dataclass(frozen=True)
class Comparison:
    figure: str
    claim: str
    first: str
    second: str
    where: Where
    margin_db: float = BETTER_DB

    def judge(self, points: Sequence[Point]) -> dict[str, Any] | None:
        first, second = (self._evidence(points, series) for series in (self.first, self.second))
        if not (first.nmse_db and second.nmse_db):
            return None
        leads = [second.nmse_db[seed] - first.nmse_db[seed] for seed in sorted(first.nmse_db.keys() & second.nmse_db)]
        # Two networks can be as good as each other by more than chance only if a network with no code is not.
        doubt = why_undecided([first, second], least_coding_gain_db=max(CONVERGED_DB, -self.margin_db))
        passed = [lead >= self.margin_db for lead in leads]
        measured = f"lead {', '.join(f'{lead:+.2f}' for lead in leads)} dB"
        return _judged(self.figure, self.claim, measured, passed, doubt, [first, second])

    def _evidence(self, points: Sequence[Point], series: str) -> Evidence:
        uncoded = UNCODED + BOOSTED * series.endswith(BOOSTED)
        return Evidence.of(*([x for x in points if x.series == name and self.where(x)] for name in (series, uncoded)))


def _judged(
    figure: str, claim: str, measured: str, passed: Sequence[bool], doubt: str | None, networks: Sequence[Evidence]
) -> dict[str, Any]:
    if not doubt and any(passed) != all(passed):
        doubt = "the seeds disagree"
    row = _row(figure, claim, UNDECIDED if doubt else _fact(all(passed)), f"{measured}; {doubt}" if doubt else measured)
    return row | {
        "drift_db": [None if each.drift_db is None else round(each.drift_db, 3) for each in networks],
        "coding_gain_db": [round(each.coding_gain_db, 3) for each in networks],
    }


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
    """Figure 8: each seed's spread of NMSE over the sizes."""

    def of(series: str, elements: int) -> list[Point]:
        return [point for point in points if (point.series, point.elements) == (series, elements)]

    sizes = sorted({point.elements for point in points if point.series == SCALING})
    networks = [Evidence.of(of(SCALING, x), of(UNCODED, x)) for x in sizes]
    by_seed = [[each.nmse_db[seed] for each in networks] for seed in networks[0].nmse_db]
    passed = [max(each) - min(each) <= NEARLY_CONSTANT_DB for each in by_seed]
    means = ", ".join(f"{fmean(each.nmse_db.values()):.2f}" for each in networks)
    return _judged(
        "8",
        f"NMSE stays nearly constant (within {NEARLY_CONSTANT_DB} dB) as the surface grows",
        f"mean NMSE {means} dB from {sizes[0]} to {sizes[-1]} elements",
        passed,
        why_undecided(networks, CONVERGED_DB),
        networks,
    )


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
        claims.append(
            _row(
                "size table",
                f"The S-GAPSCN decoder {claim}",
                _fact(ours[name] < rival[name]),
                f"{ours[name]} {name}; {rival['series']} {rival[name]}",
            )
        )
    return claims


def _fact(true: bool) -> str:
    return HOLDS if true else FAILS
