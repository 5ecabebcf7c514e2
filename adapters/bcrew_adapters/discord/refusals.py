"""Refused requests count towards a ban, yet a permission granted later should take effect."""

import time

_ASK_AGAIN_S = 300


class Refusals:
    """The channels that lately refused one kind of request."""

    def __init__(self) -> None:
        self._until: dict[int, float] = {}

    def add(self, channel: int) -> None:
        self._until[channel] = time.monotonic() + _ASK_AGAIN_S

    def __contains__(self, channel: int) -> bool:
        return time.monotonic() < self._until.get(channel, 0)
