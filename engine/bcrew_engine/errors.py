"""Errors say whose problem it is. They carry data; each entry point turns that into a message."""

from bcrew_engine.types import Fault


class BcrewError(Exception):
    """`code` names a sentence in the locale files, and `facts` fill it in."""

    def __init__(self, code: str, /, **facts: object) -> None:
        super().__init__(code, facts)
        self.code = code
        self.facts = facts


class BadInput(BcrewError):
    """Something that the user typed, saved or set is wrong."""


class Unavailable(BcrewError):
    """Something outside, such as Redis or a chat platform, is down or refuses us."""


class PostRejected(Unavailable):
    """A platform will never take this post, such as for a moderation rule, but may take others."""


class ThreadGone(Exception):
    """Nobody can see what we post there any more, so trying again is pointless."""


class ModelError(Exception):
    def __init__(self, fault: Fault, *, retry_after_s: float = 0) -> None:
        super().__init__(fault)
        self.fault = fault
        self.retry_after_s = retry_after_s


class InvalidReply(ValueError):
    """A model's text cannot be read as what was asked for."""


class StaleLog(Exception):
    """The log has grown since the writer last read it."""


class Fenced(Exception):
    """A newer runner has claimed the debate."""
