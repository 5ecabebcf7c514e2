"""Everything for standard error passes through here, so that no key or escape reaches it."""

import logging
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from bcrew_engine.text import printable

_SHORTEST_SECRET = 6


class Diagnostics(logging.Formatter):
    def __init__(self, *, debug: bool) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        self.debug = debug
        self._secrets: list[str] = []

    def hide(self, secrets: Iterable[str]) -> None:
        # Masking a placeholder such as "x" would shred every sentence.
        real = (secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)
        self._secrets = sorted({*self._secrets, *real}, key=len, reverse=True)

    def say(self, text: str, style: str = "") -> None:
        Console(stderr=True, soft_wrap=True).print(Text(self._safe(text), style))

    def start_logging(self, *, serving: bool) -> None:
        """Libraries never log below a warning: their debug lines hold people's messages."""
        handler = logging.StreamHandler() if serving or self.debug else logging.NullHandler()
        handler.setFormatter(self)
        logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
        logging.getLogger("bcrew").setLevel(logging.DEBUG if self.debug else logging.INFO)

    def format(self, record: logging.LogRecord) -> str:
        if record.exc_info and not self.debug:
            record.exc_text, record.exc_info = repr(record.exc_info[1]), None
        return self._safe(super().format(record))

    def _safe(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return printable(text)
