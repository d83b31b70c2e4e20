"""A training run's state in one safetensors file, so that it can go on after an interruption."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import nn
from torch.optim import Optimizer

from shared.errors import InputError
from shared.files import replacing

CHECKPOINT_FILE = "checkpoint.safetensors"
VERSION = "1"


def save_checkpoint(
    path: Path, model: nn.Module, optimiser: Optimizer, run: dict[str, Any], step: int, seconds: float
) -> None:
    """`run` is whatever must be equal for the run to be the same one."""
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
    metadata = {"version": VERSION, "run": json.dumps(run), "step": str(step), "seconds": str(seconds)}
    with replacing(path) as stream:
        stream.write(safetensors.torch.save({k: v.contiguous().clone() for k, v in tensors.items()}, metadata))


def restore_checkpoint(path: Path, model: nn.Module, optimiser: Optimizer, run: dict[str, Any]) -> tuple[int, float]:
    """Load the state into `model` and `optimiser`. Returns the steps done and the seconds they took."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if metadata.get("version") != VERSION:
        raise InputError(f"{path} is not a checkpoint that this release reads")
    stored = json.loads(metadata["run"])
    if changed := [name for name, value in json.loads(json.dumps(run)).items() if stored.get(name) != value]:
        raise InputError(
            f"{path.parent} holds an unfinished run with other settings ({', '.join(changed)}): "
            "repeat its command to resume it, or choose another --out"
        )
    model.load_state_dict(_under("model", tensors))
    state: dict[int, dict[str, Any]] = {}
    for key, value in _under("optimiser", tensors).items():
        index, name = key.split("/")
        state.setdefault(int(index), {})[name] = value
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return int(metadata["step"]), float(metadata["seconds"])


def _under(prefix: str, tensors: dict[str, Any]) -> dict[str, Any]:
    return {k.removeprefix(f"{prefix}/"): v for k, v in tensors.items() if k.startswith(f"{prefix}/")}
