"""The work of `bcrew config show`."""

import os
from collections.abc import Collection

from rich.text import Text

from bcrew.cli.invocation import Invocation
from bcrew.cli.printing import print_json, print_table
from bcrew.i18n import error_text, tr
from bcrew.settings import Settings, Sources
from bcrew.settings.entries import Entry, display
from bcrew.settings.model import BID_MODEL, MODEL, PROVIDER, SETTINGS, Setting
from bcrew.wiring import DEFAULT_PACE_WPM
from bcrew_adapters.llm.catalog import PROVIDERS
from bcrew_engine.text import one_line


def show(run: Invocation, *, as_json: bool) -> int:
    sources = run.sources(as_server=True)
    settings, problems = sources.load()
    defaults = _computed_defaults(settings, problems)
    rows = []
    for name, setting in SETTINGS.items():
        entry, value = sources.entry(name), settings.value_of(name)
        if name in problems:
            text = tr("config.unusable")
        elif entry and value is not None:
            text = run.diagnostics.safe(display(setting, value))
        else:
            value = defaults.get(name, value)
            text = display(setting, value) if value or value == 0 else tr(setting.if_unset)
        rows.append(
            {
                "name": setting.label,
                "variable": setting.variable or None,
                "value": one_line(text, 300),
                "from": one_line(_source_text(run, setting, entry), 300),
                "problem": error_text(problems[name]) if name in problems else None,
            }
        )
    if as_json:
        print_json(rows)
    else:
        cells = ([Text(str(row[it])) for it in ("name", "value", "from")] for row in rows)
        print_table(tr("config.columns"), cells, wrapped=2)
    if _is_exposed(sources):
        sources.warn("config.exposed", file=sources.config_file)
    run.warn(sources)
    for problem in dict.fromkeys(map(error_text, problems.values())):
        run.diagnostics.say(problem, "red")
    return 2 if problems else 0


def _source_text(run: Invocation, setting: Setting, entry: Entry | None) -> str:
    if not entry:
        return tr("config.default")
    if entry.in_config:
        return "config.json"
    place = entry.where if entry.spelling == setting.label else str(entry)
    if setting.name == "REDIS_URL" and entry.untrusted and not run.env_file:
        return tr("config.serving_only", place=place)
    return place


def _computed_defaults(settings: Settings, wrong: Collection[str]) -> dict[str, object]:
    """The defaults that `Settings` does not hold, as they depend on the provider or the command."""
    defaults: dict[str, object] = {it.url_setting: it.base_url for it in PROVIDERS.values()}
    defaults["BCREW_PACE"] = DEFAULT_PACE_WPM
    if MODEL in wrong or (PROVIDER in wrong and not settings.named_model):
        return defaults
    model = settings.model
    provider = PROVIDERS[model.provider]
    defaults |= {PROVIDER: model.provider, MODEL: model, BID_MODEL: model}
    if provider.api == "local":
        return defaults
    address = settings.value_of(provider.url_setting) or provider.base_url
    if provider.bid_model and address.rstrip("/") == provider.base_url:
        defaults[BID_MODEL] = f"{model.provider}:{provider.bid_model}"
    defaults["BCREW_CONTEXT_TOKENS"] = provider.context_tokens
    defaults["BCREW_TIMEOUT_S"] = provider.timeout_s
    return defaults


def _is_exposed(sources: Sources) -> bool:
    secrets = (setting.name for setting in SETTINGS.values() if setting.secret)
    holds_one = any(entry.in_config for name in secrets for entry in sources.entries(name))
    return holds_one and os.name == "posix" and bool(sources.config_file.stat().st_mode & 0o044)
