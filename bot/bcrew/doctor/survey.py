"""Reading the settings past their mistakes, so that all of them are found in one go."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from bcrew.config.entries import Entry
from bcrew.config.table import SETTINGS
from bcrew.config.values import read
from bcrew.sources import Sources
from bcrew_engine.errors import BadInput

T = TypeVar("T")


class Survey(Sources):
    """Sources as `serve` sees them, except that a setting found wrong counts as unset."""

    def __init__(self, environ: Mapping[str, str], env_file: Path | None) -> None:
        self.errors: list[BadInput] = []
        self.wrong: set[str] = set()
        self.has_config = True
        try:
            super().__init__({}, environ, env_file=env_file, serving=True)
        except (BadInput, PermissionError) as error:
            if not hasattr(self, "home"):
                raise
            # Only `config.json` is read after the home is known, and no token or store is in it.
            self.errors.append(_unreadable(error) if isinstance(error, OSError) else error)
            self.has_config = False

    def entries(self, name: str) -> list[Entry]:
        return [] if name in self.wrong else super().entries(name)

    def find_mistakes(self) -> None:
        for name in SETTINGS:
            try:
                read(self, name)
            except BadInput as error:
                self.errors.append(error)
                self.wrong.add(name)

    def attempt(self, reader: Callable[[Sources], T]) -> T | None:
        try:
            return reader(self)
        except BadInput as error:
            if error.facts.get("missing") not in self.wrong:
                self.errors.append(error)
            return None


def _unreadable(error: OSError) -> BadInput:
    return BadInput("input.unreadable", file=error.filename, detail=error.strerror)
