"""Keeps what is costly to work out from a text, within a size and for a short while.

A cache cannot know that a debate was deleted, perhaps by another replica. So whatever goes unused
for `keep_s` is dropped, even if the process is idle.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")

_KEEP_S = 300.0
_ENTRY_BYTES = 500


@dataclass
class _Entry(Generic[T]):
    value: T | None = None
    size: int = 0
    used_at: float = 0
    making: threading.Lock = field(default_factory=threading.Lock)


class Cache(Generic[T]):
    """Safe across threads: one makes a missing value, while others that want it wait."""

    def __init__(
        self, megabytes: float, size_of: Callable[[T], int], keep_s: float | None = _KEEP_S
    ) -> None:
        self._room = megabytes * 2**20
        self._size_of = size_of
        self._keep_s = keep_s
        self._entries: OrderedDict[Hashable, _Entry[T]] = OrderedDict()
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            entry = self._entries.get(key) or self._entries.setdefault(key, _Entry())
            entry.used_at = time.monotonic()
            self._entries.move_to_end(key)
            self._schedule_sweep()
        with entry.making:
            if entry.value is None:
                try:
                    entry.value = make()
                finally:
                    self._count(key, entry)
            return entry.value

    def _count(self, key: Hashable, entry: _Entry[T]) -> None:
        with self._lock:
            if self._entries.get(key) is not entry:
                return
            if entry.value is None:
                del self._entries[key]
                return
            entry.size = self._size_of(entry.value) + _ENTRY_BYTES
            self._room -= entry.size
            self._drop_while(lambda _: self._room < 0)

    def _drop_while(self, unwanted: Callable[[_Entry[T]], bool]) -> None:
        while self._entries and unwanted(next(iter(self._entries.values()))):
            self._room += self._entries.popitem(last=False)[1].size

    def _schedule_sweep(self) -> None:
        if self._keep_s and self._entries and not self._timer:
            self._timer = threading.Timer(self._keep_s / 5, self._sweep, [self._keep_s])
            self._timer.daemon = True
            self._timer.start()

    def _sweep(self, keep_s: float) -> None:
        with self._lock:
            self._drop_while(lambda entry: entry.used_at < time.monotonic() - keep_s)
            self._timer = None
            self._schedule_sweep()


def fingerprint(text: str) -> tuple[int, int]:
    """A key that does not hold `text`. Python salts a string's hash, and computes it only once."""
    return len(text), hash(text)
