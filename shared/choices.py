"""Turning a user's word into one of a fixed set of choices."""

import re
from enum import StrEnum
from typing import TypeVar

from shared.errors import InputError

Choice = TypeVar("Choice", bound=StrEnum)


def choose(choices: type[Choice], word: str) -> Choice:
    try:
        return choices(word)
    except ValueError:
        raise InputError(
            f"unknown {re.sub('(?<=.)(?=[A-Z])', ' ', choices.__name__).lower()} {word!r}: use {', '.join(choices)}"
        ) from None
