"""Where each setting's text comes from.

`./.env` may be another project's. So an address in it is never sent a secret from anywhere else,
and its `REDIS_URL` counts only where the caller says so.
"""

import io
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dotenv.parser import parse_stream

from bcrew.wording import word
from bcrew_adapters.llm.catalog import PROVIDERS, split_model
from bcrew_engine.errors import BadInput
from bcrew_engine.text import decode

_FLAGS = {"BCREW_MODEL": "--model", "BCREW_MAX_TURNS": "--turns", "BCREW_PACE": "--pace"}
_CONFIG_KEYS = {
    "BCREW_MODEL": "defaultModel",
    "BCREW_BID_MODEL": "bidModel",
    "BCREW_MAX_TURNS": "maxTurns",
    "BCREW_PACE": "pace",
    "BCREW_OPENING": "opening",
    "BCREW_LANGUAGE": "language",
    "BCREW_CONTEXT_TOKENS": "contextTokens",
    "BCREW_TIMEOUT_S": "timeoutS",
    "BCREW_DEBATE_TOKENS": "debateTokens",
    "BCREW_WORKSPACE_TOKENS": "workspaceTokens",
    "BCREW_DAILY_TOKENS": "dailyTokens",
    **{p.key_setting: f"providers.{name}.apiKey" for name, p in PROVIDERS.items() if p.key_setting},
    **{
        p.url_setting: f"providers.{name}.baseUrl" for name, p in PROVIDERS.items() if p.url_setting
    },
}
_SECRETS = (
    *(provider.key_setting for provider in PROVIDERS.values()),
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "DISCORD_BOT_TOKEN",
)
_OURS = re.compile(
    r"\s*(?:export\s+)?((?:BCREW|SLACK|DISCORD)_\w+|REDIS_URL|(?:OPENAI|ANTHROPIC|GEMINI|OLLAMA)_(?:API_KEY|BASE_URL))\b"
)


@dataclass(frozen=True)
class _Layer:
    place: str
    values: Mapping[str, object]
    names: Mapping[str, str]
    """What a setting is called here, if not by its variable."""
    foreign: bool = False

    def text(self, name: str) -> str | None:
        value = self.values.get(name)
        return None if value is None else str(value).strip() or None


class Sources:
    def __init__(
        self,
        flags: Mapping[str, object],
        environ: Mapping[str, str],
        *,
        env_file: Path | None = None,
        serving: bool = False,
    ) -> None:
        self.warnings: list[str] = []
        dotenv = _read_dotenv(env_file)
        if not env_file and not serving:
            dotenv.pop("REDIS_URL", None)
        self._layers = [
            _Layer(word("settings.command_line"), flags, _FLAGS),
            _Layer(word("settings.environment"), environ, {}),
            _Layer(str(env_file or ".env"), dotenv, {}, foreign=True),
        ]
        self.home = self._find_home()
        config = self.home / "config.json"
        foreign = self._is_foreign("BCREW_HOME")
        self._layers.append(_Layer(str(config), _read_config(config), _CONFIG_KEYS, foreign))

    def text(self, name: str) -> str | None:
        layer = self._layer(name)
        return layer.text(name) if layer else None

    def describe(self, name: str) -> str:
        """The setting as the user wrote it, and where."""
        layer = self._layer(name)
        return f"{layer.names.get(name, name)} ({layer.place})" if layer else name

    def in_config(self, name: str) -> bool:
        return self._layer(name) is self._layers[-1]

    def secret(self, name: str, urls: Iterable[str]) -> str | None:
        """The secret that may be sent to the addresses that the settings `urls` hold."""
        url = next(filter(self._is_foreign, urls), None)
        if not url:
            return self.text(name)
        beside = next(filter(None, (it.text(name) for it in self._layers if it.foreign)), None)
        if self.text(name) and not beside:
            facts = {"secret": self.describe(name), "url": self.describe(url)}
            self.warnings.append(word("settings.secret_withheld", **facts))
        return beside

    def secrets(self) -> set[str]:
        """Every value that must stay out of the output."""
        found = {layer.text(name) for layer in self._layers for name in _SECRETS}
        if password := re.search(r"://[^:]*:(.+)@|password=([^&]+)", self.text("REDIS_URL") or ""):
            found |= {form for part in password.groups() if part for form in (part, unquote(part))}
        return set(filter(None, found))

    def _find_home(self) -> Path:
        try:
            return Path(self.text("BCREW_HOME") or "~/.brainstorm-crew").expanduser()
        except RuntimeError:
            raise BadInput("settings.no_home") from None

    def _layer(self, name: str) -> _Layer | None:
        return next((layer for layer in self._layers if layer.text(name)), None)

    def _is_foreign(self, name: str) -> bool:
        layer = self._layer(name)
        return bool(layer and layer.foreign)


def _read_dotenv(named: Path | None) -> dict[str, str | None]:
    path = named or Path(".env")
    if not named and not path.is_file():  # A virtual environment is often called .env too.
        return {}
    values = {}
    # Nothing is interpolated: `${OPENAI_API_KEY}` would carry a key in from the environment.
    for line in parse_stream(io.StringIO(_read(path, lenient=True))):
        if line.error and (ours := _OURS.match(line.original.string)):
            raise BadInput("settings.bad_line", file=path, name=ours[1])
        if line.key:
            values[line.key] = line.value
    return values


def _read_config(path: Path) -> dict[str, object]:
    text = _read(path).strip() if path.is_file() else ""
    try:
        config = json.loads(text or "{}")
    except json.JSONDecodeError as error:
        raise BadInput(
            "settings.bad_json", file=path, line=error.lineno, detail=error.msg
        ) from None
    except (RecursionError, ValueError):
        config = None
    if not isinstance(config, dict):
        raise BadInput("settings.not_an_object", file=path)
    values = {name: _dig(config, key, path) for name, key in _CONFIG_KEYS.items()}
    provider, model = _dig(config, "defaultProvider", path), values["BCREW_MODEL"]
    if provider and split_model(str(model))[0] not in PROVIDERS:
        values["BCREW_MODEL"] = f"{provider}:{model or ''}"
    return values


def _dig(config: dict[str, Any], key: str, path: Path) -> object:
    value: Any = config
    for part in key.split("."):
        if value is not None and not isinstance(value, dict):
            raise BadInput("settings.bad_shape", file=path, key=key)
        value = (value or {}).get(part)
    if isinstance(value, dict | list):
        raise BadInput("settings.bad_shape", file=path, key=key)
    return value


def _read(path: Path, *, lenient: bool = False) -> str:
    try:
        data = path.read_bytes()
        return decode(data)
    except OSError as error:
        raise BadInput("input.unreadable", file=path, detail=error.strerror) from None
    except UnicodeDecodeError:
        # Another program's comment in a legacy encoding is no reason to stop.
        ours = [line for line in data.decode("latin-1").splitlines() if _OURS.match(line)]
        if lenient and all(line.isascii() for line in ours):
            return "\n".join(ours)
        raise BadInput("input.not_utf8", file=path) from None
