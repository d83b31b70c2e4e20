"""A rival that follows the beams digitally: a quantised beam list, then differences from a prediction.

Its sender finds the beams with psilink's own filter. Both ends predict each phase with an alpha-beta filter. A value is
sent modulo the range that its bits span, and unwrapped at the prediction. That costs no more than a plain difference,
and a lost frame does no lasting harm. Each map gets the cheapest kind of frame that keeps it within the threshold.
"""

import math
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from psi_codecs.beam.aperture import aperture_on
from psi_codecs.beam.beams import Beams
from psi_codecs.beam.fields import field_of
from psi_codecs.track.angle_code import wrapped
from psi_codecs.track.common_phase import CommonPhaseSplit
from psi_codecs.track.follower import Follower
from psi_codecs.track.frames import ignores_common_phase
from psi_codecs.track.state import AMPLITUDE, COMMON_TOKENS, PHASE, SLOPES, TURN, beams_of
from psilink.lab.tracking.scheme import REFRESH_MAPS, RouteScheme, Run, Setting, Staleness
from shared.arrays import Floats, Integers, Requested, States
from shared.link.feedback import Feedback
from shared.link.rate import MIN_CHOICE_SYMBOLS
from shared.options import SendOptions
from shared.surface import Surface

TURN_BITS, LEVEL_BITS, SLOPE_STEP_BITS, CURVATURE_BITS, COUNT_BITS = 6, 3, 3, 36, 4
LEVEL_STEP = 0.3  # in the logarithm of an amplitude
LOST_LIMIT = 2.0  # of the target: beyond it, the sender's filter starts afresh


class Kind(IntEnum):
    SILENCE = 0
    COMMON_PHASE = 1
    ONE_BEAM = 2  # the common phase, and all of the beam that is furthest off
    SHIFT = 3  # the common phase, and a step in the slopes of all beams alike
    PHASES = 4
    ALL_VALUES = 5
    LIST = 6  # whole values, with the turns, which need no prediction


class Fitted(NamedTuple):
    """The sender's beams for one map."""

    beams: Floats  # [L, 8], as in `psi_codecs.track.state`
    curvature: Floats  # [1, 7]
    common_rad: float
    drift_rad: float
    is_jumpy: bool
    kept: Integers | None  # which beams of the map before these begin with; None for a fresh start


class Held(NamedTuple):
    """The receiver's state. Row 0 is the common phase, and the others are beams."""

    phases: Floats  # [1 + L]
    turns: Floats  # [1 + L]
    amplitudes: Floats  # [L]
    slopes: Floats  # [L, 2]
    curvature: Floats  # [1, 7]
    ages: Floats  # [1 + L]: maps since each phase was sent

    def advanced(self) -> "Held":
        return self._replace(phases=self.phases + self.turns, ages=self.ages + 1)


class DifferentialBeamList(RouteScheme):
    label = "differential beam list + 5G short codes"
    choices = {  # noqa: RUF012
        "aim": (0.92, 0.98, 0.85),
        "most": (2.2, 1.6, 2.8),
        "fit": (0.6, 0.45, 0.75),  # of the target
        "phase_step_rad": (0.5, 0.3, 0.75),  # times the beam's amplitude
        "slope_step_rad": (0.55, 0.35, 0.8),  # the same, in radians rms
        "beta": (1.0, 0.6, 1.3),
        "error_limit": (0.01, 0.003, 0.03),
    }

    def __init__(self, requested: Requested, surface: Surface, options: SendOptions) -> None:
        super().__init__(requested, surface, options)
        surface = self.settings.surface
        self._aperture, self._fitted = aperture_on(surface.grid), cache(self._fit)
        self._has_common = not ignores_common_phase(self.settings) and surface.bits > 1

    def run(self, setting: Setting, rng: np.random.Generator) -> Run:
        staleness, self._setting = Staleness(self.target_db, setting["aim"], setting["most"]), setting
        symbols, gains = np.zeros(len(self.states), int), np.zeros(len(self.states))
        believed: Held | None = None  # by the sender
        held: Held | None = None  # by the receiver, which may have lost frames
        standing, listed_at = Kind.COMMON_PHASE, 0
        for index, fitted in enumerate(self._fitted(setting["fit"])):
            believed, held = (each and each.advanced() for each in (believed, held))
            is_due = self.options.feedback == Feedback.NONE and index - listed_at >= REFRESH_MAPS
            news_bits = 0
            if believed is None or fitted.kept is None or is_due:
                kinds, listed_at = [Kind.LIST], index
            else:
                kinds = [*Kind]
                if not np.array_equal(fitted.kept, np.arange(len(fitted.beams))) or len(believed.slopes) != len(
                    fitted.kept
                ):
                    (believed, news_bits), held = (
                        self._with_news(believed, fitted),
                        held and self._with_news(held, fitted)[0],
                    )
            kind, beam, bits, believed, expected = self._choose(
                kinds, believed, fitted, index, staleness.least_gain, standing
            )
            listed_at, arrives = index if kind == Kind.LIST else listed_at, True
            if bits + news_bits:
                cost = MIN_CHOICE_SYMBOLS * (kind != standing or bool(news_bits))
                # A lost list spoils many maps, so it gets the strongest protection.
                limit = min(self.choices["error_limit"]) if kind == Kind.LIST or news_bits else setting["error_limit"]
                symbols[index], arrives = self.send_bits(bits + news_bits, cost, limit, rng)
                standing = kind if Kind.SILENCE < kind < Kind.LIST else standing
            if not arrives and (kind == Kind.LIST or news_bits):
                held = held if held and fitted.kept is not None and not news_bits else None
            elif arrives and (held or kind == Kind.LIST):
                held = self._updated(kind, beam, held, fitted)[0]
            staleness.record(expected)
            gains[index] = self.gain(index, self._made(held)) if held else 0
        return Run(symbols, gains)

    def _choose(
        self, kinds: list[Kind], believed: Held | None, fitted: Fitted, index: int, least_gain: float, standing: Kind
    ) -> tuple[Kind, int, int, Held, float]:
        """The cheapest kind that is enough, or else the cheapest that comes near the best."""
        beam, tried = self._furthest_off(believed, fitted) if len(kinds) > 1 and believed else 0, []
        for kind in kinds:
            state, bits = self._updated(kind, beam, believed, fitted)
            tried.append(
                (
                    bits + 3 * (kind not in (standing, Kind.SILENCE)),
                    kind,
                    bits,
                    state,
                    self.gain(index, self._made(state)),
                )
            )
            if kind == Kind.SILENCE and tried[0][-1] >= least_gain:
                break
        enough = min(least_gain, max(each[-1] for each in tried) - 0.04)
        _, kind, bits, state, gain = min((each for each in tried if each[-1] >= enough), key=lambda each: each[0])
        return kind, beam, bits, state, gain

    def _updated(self, kind: Kind, beam: int, held: Held | None, fitted: Fitted) -> tuple[Held, int]:
        """The state after a frame of this kind, and the frame's bits."""
        if kind == Kind.LIST or held is None:
            return self._listed(fitted, fitted.beams)
        if kind == Kind.SILENCE:
            return held, 0
        held, count = Held(*(each.copy() for each in held)), len(fitted.beams)
        beams = {Kind.ONE_BEAM: [beam], Kind.PHASES: range(count), Kind.ALL_VALUES: range(count)}.get(kind, [])
        # Where every beam's phase is sent, the strongest one's stands for the common phase.
        strongest = int(held.amplitudes.argmax())
        wanted = np.append(fitted.common_rad, fitted.beams[:, PHASE])
        if len(beams) == count and self.settings.surface.bits > 1:
            offset = wanted[1 + strongest] - held.phases[1 + strongest]
            wanted += offset * np.append(1, -np.ones(count))
            rows = [1 + each for each in beams if each != strongest]
        else:
            rows = [1 + each for each in beams]
        bits = (count - 1).bit_length() * (kind == Kind.ONE_BEAM)
        for row in [0] * self._has_common + rows:
            width = self._phase_bits(held.amplitudes[row - 1] if row else 1.0)
            error = wrapped(_rounded(wanted[row], math.tau / 2**width) - held.phases[row])
            held.phases[row] += error
            held.turns[row] += (row > 0 or not fitted.is_jumpy) * self._setting["beta"] * error / max(held.ages[row], 1)
            held.ages[row], bits = 0, bits + width
        if kind == Kind.SHIFT:
            step, powers = self._setting["slope_step_rad"] / 2, held.amplitudes**2
            held.slopes[:] += _near(powers @ (fitted.beams[:, SLOPES] - held.slopes) / powers.sum(), 0, step)
            bits += 2 * SLOPE_STEP_BITS
        for each in beams if kind != Kind.PHASES else []:
            step = self._slope_step(held.amplitudes[each])
            held.slopes[each] = _near(fitted.beams[each, SLOPES], held.slopes[each], step)
            held.amplitudes[each] = _level(fitted.beams[each, AMPLITUDE])
            bits += 2 * SLOPE_STEP_BITS + LEVEL_BITS
        if kind == Kind.ALL_VALUES and fitted.curvature.any():
            held.curvature[:], bits = _near(fitted.curvature, held.curvature, 0.2), bits + 7 * SLOPE_STEP_BITS
        return held, bits

    def _listed(self, fitted: Fitted, beams: Floats) -> tuple[Held, int]:
        amplitudes = _level(beams[:, AMPLITUDE])
        widths = np.array([self._phase_bits(each) for each in (1.0, *amplitudes)])
        steps = np.array([self._slope_step(each) for each in amplitudes])[:, None]
        state = Held(
            _rounded(np.append(fitted.common_rad, beams[:, PHASE]), math.tau / 2**widths),
            _rounded(np.append(fitted.drift_rad, beams[:, TURN]), math.tau / 2**TURN_BITS),
            amplitudes,
            _rounded(beams[:, SLOPES], steps),
            _rounded(fitted.curvature, 0.2),
            np.zeros(1 + len(beams)),
        )
        slope_bits = np.ceil(np.log2(math.tau * self._aperture.slope_scale / steps + 1)).sum()
        bits = COUNT_BITS + slope_bits + widths[1:].sum() + (LEVEL_BITS + TURN_BITS) * len(beams)
        return state, int(bits) + CURVATURE_BITS * bool(fitted.curvature.any())

    def _with_news(self, held: Held, fitted: Fitted) -> tuple[Held, int]:
        """Less the beams that have gone, and with any that is new."""
        assert fitted.kept is not None
        new, bits = self._listed(fitted, fitted.beams[len(fitted.kept) :])
        rows = np.append(0, 1 + fitted.kept)
        phases, turns, ages = (
            np.append(getattr(held, x)[rows], getattr(new, x)[1:]) for x in ("phases", "turns", "ages")
        )
        amplitudes, slopes = (
            np.append(held.amplitudes[fitted.kept], new.amplitudes),
            np.vstack([held.slopes[fitted.kept], new.slopes]),
        )
        return Held(phases, turns, amplitudes, slopes, held.curvature, ages), bits - CURVATURE_BITS * bool(
            fitted.curvature.any()
        )

    def _furthest_off(self, held: Held, fitted: Fitted) -> int:
        wanted = fitted.beams[:, AMPLITUDE] * np.exp(1j * fitted.beams[:, PHASE])
        errors = np.abs(wanted - held.amplitudes * np.exp(1j * held.phases[1:])) ** 2
        return int((errors + np.abs(wanted) ** 2 * ((fitted.beams[:, SLOPES] - held.slopes) ** 2).sum(axis=1)).argmax())

    def _made(self, held: Held) -> States:
        plane = np.column_stack([held.phases[1:] + held.phases[0], held.slopes])
        beams = Beams(*(np.asarray(x, np.float32) for x in (held.amplitudes[None], plane[None], held.curvature)))
        return self.settings.surface.nearest_states(np.angle(field_of(beams, self._aperture.basis))).reshape(
            self._aperture.shape
        )

    def _phase_bits(self, amplitude: float) -> int:
        return max(round(math.log2(math.tau * amplitude / self._setting["phase_step_rad"])), 2)

    def _slope_step(self, amplitude: float) -> float:
        return min(self._setting["slope_step_rad"] / amplitude, 1.0)

    def _fit(self, target_share: float) -> list[Fitted]:
        follower, fits = Follower(self.settings.surface, target_share * self.target_db), []
        common = CommonPhaseSplit(0.0)
        for index, states in enumerate(self.states):
            if index > 1:
                follower.follow(states)
                has_turned = common.take(follower.common_step_rad)
            is_fresh = index < 2 or follower.loss_db > LOST_LIMIT * self.target_db
            if is_fresh:
                follower.start(self.states[max(index - 1, 0)], states)
                common = CommonPhaseSplit(follower.common_step_rad)
            mean, kept = (
                follower.estimate.mean,
                None if is_fresh or (has_turned and self._has_common) else follower.kept,
            )
            turning = self._has_common * follower.common_rad, self._has_common * common.drift.step_rad
            fits.append(
                Fitted(mean[COMMON_TOKENS:].copy(), beams_of(mean).curvature.copy(), *turning, common.has_jumped, kept)
            )
        return fits


def _rounded(values: Floats, step: Floats | float) -> Floats:
    rounded: Floats = np.rint(values / step) * step
    return rounded


def _near(values: Floats, predicted: Floats | float, step: float) -> Floats:
    """Rounded, and at most half the range of `SLOPE_STEP_BITS` from the prediction."""
    reach = (2 ** (SLOPE_STEP_BITS - 1) - 0.5) * step
    return _rounded(np.clip(values, predicted - reach, predicted + reach), step)


def _level(amplitudes: Floats) -> Floats:
    levels: Floats = np.exp(_rounded(np.log(amplitudes + 1e-3), LEVEL_STEP).clip(-LEVEL_STEP * (2**LEVEL_BITS - 1), 0))
    return levels
