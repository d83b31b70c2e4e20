"""The errors that psilink reports to its users as one line."""


class InputError(ValueError):
    """A map, option, file or model cannot be used. The message names the cause."""


class NodeError(RuntimeError):
    """A node could not be started or reached, or failed while it worked."""
