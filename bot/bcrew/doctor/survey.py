"""Reading the settings past their mistakes, so that all of them are found in one go."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from bcrew.sources import Sources
from bcrew_engine.errors import BadInput

T = TypeVar("T")


class Survey(Sources):
    """Sources as `serve` sees them, except that a setting found wrong counts as unset."""

    def __init__(self, environ: Mapping[str, str], env_file: Path | None) -> None:
        self.errors: list[BadInput] = []
        self.wrong: set[str] = set()
        self._asked: set[str] = set()
        self.has_config = True
        try:
            super().__init__({}, environ, env_file=env_file, serving=True)
        except BadInput as error:
            if not hasattr(self, "home"):
                raise
            # Only `config.json` is read after the home is known, and no token or store is in it.
            self.errors.append(error)
            self.has_config = False

    def text(self, name: str) -> str | None:
        self._asked.add(name)
        return None if name in self.wrong else super().text(name)

    def secret(self, name: str, urls: Iterable[str]) -> str | None:
        self._asked.add(name)
        return None if name in self.wrong else super().secret(name, urls)

    def read(self, reader: Callable[[Sources], T]) -> T | None:
        """None if `reader` fails even without the settings that it names as wrong."""
        while True:
            try:
                return reader(self)
            except BadInput as error:
                named = error.facts.get("setting")
                wrong = {name for name in self._asked - self.wrong if self.describe(name) == named}
                if error.facts.get("missing") not in self.wrong:
                    self.errors.append(error)
                if not wrong:
                    return None
                self.wrong |= wrong
