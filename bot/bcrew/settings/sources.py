"""Finds each setting: a flag wins over the environment, then `.env`, then `config.json`.

pydantic-settings merges the sources and validates the result. We read the sources ourselves,
because its readers expand `${NAME}` in `.env`, know fewer spellings and lose where a value was.

`./.env` may be another project's. So an address in it is never sent a secret from anywhere else,
and its `REDIS_URL` counts only for the server, or when the user names the file.
"""

import re
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import InitSettingsSource

from bcrew.i18n import error_text
from bcrew.settings.entries import Entry, mask_keys
from bcrew.settings.files import read_config, read_env_file
from bcrew.settings.model import (
    ALIASES,
    BID_MODEL,
    DEFAULT_HOME,
    MODEL,
    PROVIDER,
    SETTINGS,
    Settings,
    first_provider_with_key,
)
from bcrew.settings.types import home_folder
from bcrew_adapters.llm.catalog import PROVIDERS, split_model
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line

Layer = dict[str, Entry]
"""What one source sets, by the name of the setting."""

_NAME_OF_FIELD = {setting.field: name for name, setting in SETTINGS.items()}


class Sources:
    """What the user has set, and where. Settings are named as in `SETTINGS`."""

    def __init__(
        self,
        flags: Mapping[str, object],
        environ: Mapping[str, str],
        *,
        env_file: Path | None = None,
        serving: bool = False,
        allow_broken_config: bool = False,
    ) -> None:
        self._serving = serving
        self._warnings: list[BadInput] = []
        self._layers = [_from_flags(flags), _from_environment(environ)]
        self._layers.append(self._from_env_file(env_file))
        self.home = self._find_home()
        self.config_file = self.home / "config.json"
        self.config_error: BadInput | None = None
        try:
            self._layers.append(self._from_config_file())
        except BadInput as error:
            if not allow_broken_config:
                raise
            self.config_error = error
        self._layers += [_take_aliases(layer) for layer in self._layers]

    def entries(self, name: str) -> list[Entry]:
        """Every entry for a setting that may be used, the winner first."""
        return [it[name] for it in self._layers if name in it and self._is_usable(name, it[name])]

    def entry(self, name: str) -> Entry | None:
        return next(iter(self.entries(name)), None)

    def text(self, name: str) -> str | None:
        entry = self.entry(name)
        return entry.text if entry else None

    def load(self) -> tuple[Settings, dict[str, BadInput]]:
        """The settings, in which a bad value gives way to the default, and each such problem."""
        winners = self._winners()
        problems = {}
        for name, entry in winners.items():
            try:
                self._text_to_validate(name, entry)
            except BadInput as error:
                problems[name] = error
        try:
            return self._validate(skipping=problems), problems
        except ValidationError as error:
            for details in error.errors():
                name = _NAME_OF_FIELD[str(details["loc"][0])]
                problems[name] = _explain(details, winners[name])
        in_order = {name: problems[name] for name in SETTINGS if name in problems}
        return self._validate(skipping=problems), in_order

    def parse(self, name: str, entry: Entry) -> Any:
        """The value that `entry` would give a setting. Raises `BadInput` if it is not valid."""
        values: dict[str, Any] = {SETTINGS[name].field: self._text_to_validate(name, entry)}
        try:
            return Settings(**values).value_of(name)
        except ValidationError as error:
            raise _explain(error.errors()[0], entry) from None

    def only(self, entries: Layer) -> Self:
        """The same home with nothing else set but `entries`, to try them before they are saved."""
        home = self.entry("BCREW_HOME")
        trial = copy(self)
        trial._layers, trial._warnings = [entries, {"BCREW_HOME": home} if home else {}], []
        return trial

    def secrets(self) -> set[str]:
        """Every value that must not be printed, whether it is in use or not."""
        entries = (item for layer in self._layers for item in layer.items())
        found = {entry.text for name, entry in entries if SETTINGS[name].secret}
        if password := re.search(r"://[^:]*:(.+)@|password=([^&]+)", self.text("REDIS_URL") or ""):
            found |= {form for part in password.groups() if part for form in (part, unquote(part))}
        return found - {""}

    def warn(self, code: str, /, **facts: object) -> None:
        self._warnings.append(BadInput(code, **facts))

    @property
    def warnings(self) -> list[str]:
        """Put into words only now, because the language is itself a setting."""
        withheld = [
            BadInput("settings.secret_withheld", secret=entry, url=self._untrusted_address(name))
            for layer in self._layers
            for name, entry in layer.items()
            if not self.entries(name) and (self._serving or not SETTINGS[name].platform)
        ]
        return list(dict.fromkeys(map(error_text, self._warnings + withheld)))

    def _winners(self) -> Layer:
        return {name: entry for name in SETTINGS if (entry := self.entry(name))}

    def _validate(self, *, skipping: Collection[str]) -> Settings:
        """Give pydantic-settings one source for each layer, the strongest first."""
        sources = tuple(
            InitSettingsSource(
                Settings,
                {
                    SETTINGS[name].field: (
                        self._text_to_validate(name, entry)
                        if entry is self.entry(name)
                        else entry.text
                    )
                    for name, entry in layer.items()
                    if name not in skipping and self._is_usable(name, entry)
                },
            )
            for layer in self._layers
        )
        winners = self._winners()
        about = {
            "untrusted": {name for name, entry in winners.items() if entry.untrusted},
            "unreadable": {name: winners[name].spelling for name in skipping},
        }
        sources += (InitSettingsSource(Settings, about),)
        return Settings(_build_sources=(sources, {}))  # type: ignore[call-arg]

    def _text_to_validate(self, name: str, entry: Entry) -> str:
        """`config.json` may name a model without its provider. This adds the provider in use."""
        if entry.problem:
            raise entry.problem
        is_model = name in (MODEL, BID_MODEL)
        if not (is_model and entry.in_config) or split_model(entry.text)[0] in PROVIDERS:
            return entry.text
        if name == BID_MODEL and (speaker := self.entry(MODEL)):
            provider = self.parse(MODEL, speaker).provider
        elif default := self.entry(PROVIDER):
            provider = self.parse(PROVIDER, default)
        else:
            provider = first_provider_with_key(self.text) or ("local" if name == BID_MODEL else "")
        return f"{provider}:{entry.text}" if provider else entry.text

    def _is_usable(self, name: str, entry: Entry) -> bool:
        return entry.untrusted or not self._untrusted_address(name)

    def _untrusted_address(self, name: str) -> Entry | None:
        addresses = map(self.entry, SETTINGS[name].sent_to)
        return next((address for address in addresses if address and address.untrusted), None)

    def _find_home(self) -> Path:
        entry = self.entry("BCREW_HOME")
        if entry and entry.problem:
            raise entry.problem
        return home_folder(entry.text if entry else DEFAULT_HOME)

    def _from_env_file(self, named: Path | None) -> Layer:
        # A virtual environment's folder is often called .env too.
        if not named and not Path(".env").is_file():
            return {}
        layer, warnings = read_env_file(named or Path(".env"))
        self._warnings += warnings
        if not named and not self._serving:
            layer.pop("REDIS_URL", None)
        return layer

    def _from_config_file(self) -> Layer:
        layer, warnings = read_config(self.config_file)
        self._warnings += warnings
        # If `.env` chose the home folder, it also chose this file.
        home = self.entry("BCREW_HOME")
        untrusted = bool(home and home.untrusted)
        return {name: replace(entry, untrusted=untrusted) for name, entry in layer.items()}


def read_settings(sources: Sources) -> Settings:
    """Raises `BadInput` for a bad value, unless only one platform or one provider needs it."""
    settings, problems = sources.load()
    for name, problem in problems.items():
        is_alias = settings.unreadable[name].upper() in ALIASES
        is_overridden = name == PROVIDER and sources.entry(MODEL)
        if not (SETTINGS[name].platform or SETTINGS[name].shared or is_alias or is_overridden):
            raise problem
    return settings


def read_platform(sources: Sources, platform: str) -> dict[str, Any] | None:
    """The arguments for a chat platform's adapter, or None if it has no token."""
    own = [setting for setting in SETTINGS.values() if setting.platform == platform]
    tokens = [setting.name for setting in own if setting.secret]
    missing = [name for name in tokens if not sources.entry(name)]
    if missing == tokens:
        return None
    settings, problems = sources.load()
    for setting in own:
        if setting.name in problems:
            raise problems[setting.name]
    if missing:
        raise BadInput("settings.half_slack", missing=missing[0])
    return {it.field.removeprefix(f"{platform}_"): settings.value_of(it.name) for it in own}


def _from_flags(flags: Mapping[str, object]) -> Layer:
    return {
        name: Entry(text, SETTINGS[name].flag or name, "command_line")
        for name, value in flags.items()
        if value is not None and (text := str(value).strip())
    }


def _from_environment(environ: Mapping[str, str]) -> Layer:
    variables = [*(it.variable for it in SETTINGS.values() if it.variable), *ALIASES]
    return {
        name: Entry(text, name, "environment")
        for name in variables
        if (text := environ.get(name, "").strip())
    }


def _take_aliases(layer: Layer) -> Layer:
    """Move the entries that have an older name out of `layer`, into a layer of their own."""
    return {name: layer.pop(alias) for alias, name in ALIASES.items() if alias in layer}


def _explain(details: ErrorDetails, entry: Entry) -> BadInput:
    """Turn pydantic's error into one that names the setting, where it was written and the fix."""
    code, facts = details["type"], details.get("ctx", {})
    if "." not in code:  # One of pydantic's own, from a type that has no message of ours.
        code, facts = "settings.invalid", {"detail": details["msg"]}
    masked = {fact: mask_keys(str(value)) for fact, value in facts.items()}
    return BadInput(code, setting=str(entry), value=one_line(mask_keys(entry.text), 40), **masked)
