"""What becomes of a map. Every map that is sent gets exactly one of these."""

from enum import StrEnum

from shared.errors import NodeError


class Outcome(StrEnum):
    APPLIED = "applied"
    # The surface keeps its last good map in all other cases. After these two, the request goes on.
    UNSURE = "unsure"  # the decoder probably failed
    DROPPED = "dropped"  # the link lost it, and no feedback said so
    SENT = "sent"  # over a radio, with no IRS to confirm it. The request goes on
    # The IRS decides these.
    LATE = "late"
    EXPIRED = "expired"  # a live map passed its greatest age, there or at the base station
    OVERTAKEN = "overtaken"  # by a newer frame; or, at the base station, by a newer live map
    REPEATED = "repeated"
    SKIPPED = "skipped"  # it was to follow a frame that was not applied, and is offered again
    MALFORMED = "malformed"
    WRONG_MODEL = "wrong_model"
    WRONG_SURFACE = "wrong_surface"
    TOO_LARGE = "too_large"
    SURFACE_FAULT = "surface_fault"
    # The base station decides these.
    UNREACHABLE = "unreachable"
    NOT_SENT = "not_sent"  # an earlier map of the request failed, or its client has gone


SCORED_OUTCOMES = (Outcome.APPLIED, Outcome.UNSURE, Outcome.DROPPED, Outcome.SENT)


class NotApplied(NodeError):
    def __init__(self, outcome: str, detail: str, surface_moved: bool = False) -> None:
        """`surface_moved` is false only if the surface is sure to be as it was before the request."""
        super().__init__(detail)
        self.outcome, self.surface_moved = outcome, surface_moved


class Overloaded(NodeError):
    """A node has all the work that it will queue. Nothing was sent."""
