"""The work of `bcrew config show`."""

import os
from contextlib import suppress

from rich.text import Text

from bcrew.cli.invocation import Invocation
from bcrew.cli.printing import print_json, print_table
from bcrew.config.table import BID_MODEL, MODEL, PROVIDER, SETTINGS, Setting
from bcrew.config.values import chosen_model, read, shown
from bcrew.i18n import error_text, tr
from bcrew.sources import Sources
from bcrew.wiring import DEFAULT_PACE_WPM
from bcrew_adapters.llm.catalog import PROVIDERS, parse_model
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line


def show(run: Invocation, *, as_json: bool) -> int:
    sources = run.sources(as_served=True)
    implied = _implied(sources)
    rows = [_row(run, sources, setting, implied) for setting in SETTINGS.values()]
    if as_json:
        print_json(rows)
    else:
        cells = ([Text(str(row[it])) for it in ("name", "value", "from")] for row in rows)
        print_table(tr("config.columns"), cells, wrapped=2)
    if _is_exposed(sources):
        sources.warn("config.exposed", file=sources.config_file)
    run.warn(sources)
    problems = dict.fromkeys(row["problem"] for row in rows if row["problem"])
    for problem in problems:
        run.diagnostics.say(problem, "red")
    return 2 if problems else 0


def _row(
    run: Invocation, sources: Sources, setting: Setting, implied: dict[str, object]
) -> dict[str, str | None]:
    entry, problem = sources.entry(setting.name), None
    try:
        value = read(sources, setting.name)
        if not entry and setting.name in implied:
            text = str(implied[setting.name])
        else:
            text = tr("config.unset") if value is None else shown(setting, value)
    except BadInput as error:
        text, problem = tr("config.unusable"), error_text(error)
    place = tr("config.default")
    if entry:
        renamed = not entry.in_config and entry.spelling != setting.label
        place = "config.json" if entry.in_config else str(entry) if renamed else entry.where
        if setting.name == "REDIS_URL" and entry.foreign and not run.env_file:
            place = tr("config.serving_only", place=place)
    return {
        "name": setting.label,
        "variable": setting.variable or None,
        "value": one_line(run.diagnostics.safe(text) if entry else text, 300),
        "from": one_line(place, 300),
        "problem": problem,
    }


def _implied(sources: Sources) -> dict[str, object]:
    """What is in effect where the table has no default to show."""
    implied: dict[str, object] = {
        "BCREW_HOME": sources.home,
        "BCREW_PACE": DEFAULT_PACE_WPM,
        "BCREW_LANGUAGE": tr("config.by_topic"),
        "BCREW_ALLOWED_CHANNELS": tr("config.every_channel"),
        "BCREW_RETENTION_DAYS": tr("config.forever"),
        "BCREW_HEALTH_PORT": tr("config.off"),
        "REDIS_URL": tr("config.sqlite"),
    }
    for name in ("SLACK_API_URL", "DISCORD_API_URL", "DISCORD_GATEWAY_URL"):
        implied[name] = tr("config.platform")
    for name in ("BCREW_CONTEXT_TOKENS", "BCREW_TIMEOUT_S"):
        implied[name] = tr("config.by_model")
    implied |= {provider.url_setting: provider.base_url for provider in PROVIDERS.values()}
    with suppress(BadInput):  # The row that is at fault says so.
        implied |= _implied_by_model(sources)
    return implied


def _implied_by_model(sources: Sources) -> dict[str, object]:
    model = chosen_model(sources) or parse_model("local")
    provider, speaker = PROVIDERS[model.provider], shown(SETTINGS[MODEL], model)
    implied: dict[str, object] = {PROVIDER: model.provider, MODEL: speaker, BID_MODEL: speaker}
    if provider.api == "local":
        return implied
    address = sources.text(provider.url_setting) or provider.base_url
    if provider.bid_model and address.rstrip("/") == provider.base_url:
        implied[BID_MODEL] = f"{model.provider}:{provider.bid_model}"
    limits = {
        "BCREW_CONTEXT_TOKENS": provider.context_tokens,
        "BCREW_TIMEOUT_S": provider.timeout_s,
    }
    return implied | limits


def _is_exposed(sources: Sources) -> bool:
    secrets = (setting.name for setting in SETTINGS.values() if setting.is_secret)
    holds_one = any(entry.in_config for name in secrets for entry in sources.entries(name))
    return holds_one and os.name == "posix" and bool(sources.config_file.stat().st_mode & 0o044)
