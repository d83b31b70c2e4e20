"""The ratios that `psilink bench` reports. Each stage is set against a baseline that took turns with it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from psilink.bench.timing import Times

# Name -> the stages above and below the line.
OF_MEDIANS = {
    "paper_encoder_over_rate_control": ("encoder_paper_torch", "encoder_rate_control"),
    "paper_decoder_over_decoder": ("decoder_paper_onnx", "decoder"),
    "paper_decoder_over_tracking_step": ("decoder_paper_onnx", "tracking_step"),
    "paper_decoder_over_prompt_4x4": ("decoder_paper_onnx", "decoder_prompt_4x4"),
    "irs_round_trip_over_echo": ("irs_round_trip", "echo_stream"),
    "whole_path_over_unary_echo": ("whole_path", "echo_unary"),
    "tracked_path_over_echo": ("tracked_path", "echo_beside_tracking"),
    "file_sent_over_simulated": ("file_sent", "file_simulated"),
}


class Ratio(NamedTuple):
    value: float  # over the whole run
    least: float  # of its rounds
    most: float


def ratios_of(times: Times) -> dict[str, Ratio]:
    rounds = min(len(each) for each in times.values())  # the stages with more rounds have theirs merged
    parts = [_ratios({name: np.array_split(x, rounds)[at] for name, x in times.items()}) for at in range(rounds)]
    return {
        name: Ratio(value, min(part[name] for part in parts), max(part[name] for part in parts))
        for name, value in _ratios(times).items()
    }


def _ratios(times: Times) -> Mapping[str, float]:
    p50 = {name: float(np.median(each)) for name, each in times.items()}
    return {name: p50[above] / p50[below] for name, (above, below) in OF_MEDIANS.items()} | {
        "irs_round_trip_p99_over_p50": float(np.percentile(times["irs_round_trip"], 99)) / p50["irs_round_trip"],
        "whole_path_over_encoder_and_3_echoes": p50["whole_path"] / (p50["encoder"] + 3 * p50["echo_unary"]),
        "streamed_over_single_maps": float(times["whole_path"].mean()) / p50["file_sent"],
    }
