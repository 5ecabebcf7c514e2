"""Where each setting's text comes from.

`./.env` may be another project's. So an address in it is never sent a secret from anywhere else,
and its `REDIS_URL` counts only where the caller says so.
"""

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from bcrew.config.entries import Entry
from bcrew.config.env_file import read_env_file
from bcrew.config.json_file import read_config
from bcrew.config.table import SETTINGS
from bcrew.i18n import error_text
from bcrew_engine.errors import BadInput


class Sources:
    def __init__(
        self,
        flags: Mapping[str, object],
        environ: Mapping[str, str],
        *,
        env_file: Path | None = None,
        serving: bool = False,
    ) -> None:
        self._warnings: list[BadInput] = []
        self._layers = [_from_flags(flags), _from_environment(environ)]
        # A virtual environment is often called .env too.
        if env_file or Path(".env").is_file():
            dotenv, self._warnings = read_env_file(env_file or Path(".env"))
            if not env_file and not serving:
                dotenv.pop("REDIS_URL", None)
            self._layers.append(dotenv)
        self.home = self._find_home()
        self.config_file = self.home / "config.json"
        config, warnings = read_config(self.config_file)
        foreign = self._is_foreign("BCREW_HOME")
        self._layers.append({name: replace(it, foreign=foreign) for name, it in config.items()})
        self._warnings += warnings

    @property
    def warnings(self) -> list[str]:
        """Worded late, since the language is itself a setting."""
        return list(dict.fromkeys(map(error_text, self._warnings)))

    def warn(self, code: str, /, **facts: object) -> None:
        self._warnings.append(BadInput(code, **facts))

    def entries(self, name: str) -> list[Entry]:
        """Each that counts, the winner first. A secret counts only if it may go to its address."""
        found = [layer[name] for layer in self._layers if name in layer]
        url = next(filter(self._is_foreign, SETTINGS[name].sent_to), None)
        allowed = [entry for entry in found if entry.foreign or not url]
        if url and found and not allowed:
            self.warn("settings.secret_withheld", secret=found[0], url=self.entry(url))
        return allowed

    def entry(self, name: str) -> Entry | None:
        return next(iter(self.entries(name)), None)

    def text(self, name: str) -> str | None:
        entry = self.entry(name)
        return entry.text if entry else None

    def describe(self, name: str) -> str:
        """The setting as the user wrote it, and where."""
        return str(self.entry(name) or name)

    def only(self, entries: Mapping[str, Entry]) -> Self:
        """The same home with nothing set but these, to try them before they are saved."""
        trial = copy(self)
        trial._layers, trial._warnings = [dict(entries)], []
        return trial

    def secrets(self) -> set[str]:
        """Every value that must stay out of the output."""
        entries = (item for layer in self._layers for item in layer.items())
        found = {entry.text for name, entry in entries if SETTINGS[name].is_secret}
        if password := re.search(r"://[^:]*:(.+)@|password=([^&]+)", self.text("REDIS_URL") or ""):
            found |= {form for part in password.groups() if part for form in (part, unquote(part))}
        return found - {""}

    def _find_home(self) -> Path:
        entry = self.entry("BCREW_HOME")
        if entry and entry.problem:
            raise entry.problem
        try:
            return Path(entry.text if entry else "~/.brainstorm-crew").expanduser()
        except RuntimeError:
            raise BadInput("settings.no_home") from None

    def _is_foreign(self, name: str) -> bool:
        entry = self.entry(name)
        return bool(entry and entry.foreign)


def _from_flags(flags: Mapping[str, object]) -> dict[str, Entry]:
    return {
        name: Entry(text, SETTINGS[name].flag or name, "command_line")
        for name, value in flags.items()
        if value is not None and (text := str(value).strip())
    }


def _from_environment(environ: Mapping[str, str]) -> dict[str, Entry]:
    return {
        name: Entry(text, name, "environment")
        for name, setting in SETTINGS.items()
        if setting.variable and (text := environ.get(name, "").strip())
    }
