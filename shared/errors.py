"""The errors that psilink reports to its users as one line."""

import re


class InputError(ValueError):
    """A map, option, file or model cannot be used. The message names the cause."""


class NodeError(RuntimeError):
    """A node could not be started or reached, or failed while it worked."""


def without_flags(error: InputError) -> str:
    """The message for those who use no command line: `--bits` becomes `bits`, and `--unit rad` becomes `unit rad`."""
    return re.sub(r"--(bits|unit|shape|board)\b", r"`\1`", str(error))
