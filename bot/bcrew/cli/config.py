"""`bcrew config`. The questions of `init` are in `config_init.py`."""

import os
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Annotated

from rich.text import Text
from typer import Argument, Context, Exit, Option, Typer

from bcrew.cli.console import ask, print_json, print_table
from bcrew.cli.context import CliContext
from bcrew.cli.options import Array, Model, config_keys
from bcrew.i18n import error_text, tr
from bcrew.settings import Settings, Sources
from bcrew.settings.entries import Entry, display, mask_keys
from bcrew.settings.files import change_config, config_has
from bcrew.settings.model import (
    BID_MODEL,
    MODEL,
    PROVIDER,
    SETTINGS,
    Setting,
    closest_setting,
    find_setting,
    first_provider_with_key,
    normalize,
)
from bcrew.wiring import DEFAULT_PACE_WPM
from bcrew_adapters.llm.catalog import PROVIDERS, ModelRef, cheap_model, parse_model, split_model
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line

app = Typer(rich_markup_mode=None)

Key = Annotated[
    str,
    Argument(
        metavar="KEY", help="A key of config.json, or its variable.", autocompletion=config_keys
    ),
]


@app.command(epilog="Example: bcrew config init --model anthropic < key.txt")
def init(
    context: Context,
    model: Model = None,
    no_check: Annotated[bool, Option("--no-check", help="Save without calling the model.")] = False,
) -> None:
    """Choose a provider, key and model, and check them.

    Without a terminal, each answer is a line of standard input. With --model, the only question is
    the key, or Ollama's address.
    """
    from bcrew.cli import config_init

    raise Exit(config_init.init(context.obj, model, check=not no_check))


@app.command(epilog="Example: bcrew config show --env-file production.env")
def show(context: Context, as_json: Array = False) -> None:
    """List each setting and where it comes from. Secrets are masked."""
    cli: CliContext = context.obj
    sources = cli.sources(as_server=True)
    settings, problems = sources.load()
    defaults = _computed_defaults(sources, settings, problems)
    rows = []
    for name, setting in SETTINGS.items():
        entry, value = sources.entry(name), settings.value_of(name)
        if setting.shared and not entry:
            continue
        if name in problems:
            text = tr("config.unusable")
        elif entry and value is not None:
            text = cli.diagnostics.safe(display(setting, value))
        else:
            value = defaults.get(name, value)
            text = display(setting, value) if value or value == 0 else tr(setting.if_unset)
        rows.append(
            {
                "name": setting.label,
                "variable": setting.variable or None,
                "value": one_line(text, 300),
                "from": one_line(_source_text(cli, setting, entry), 300),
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
    cli.print_warnings(sources)
    for problem in dict.fromkeys(map(error_text, problems.values())):
        cli.diagnostics.say(problem, "red")
    raise Exit(2 if problems else 0)


@app.command(
    "set",
    epilog="Example: bcrew config set maxTurns 8",
    # A secret may begin with a dash, and the error for an unknown option would print it.
    context_settings={"ignore_unknown_options": True},
)
def set_value(
    context: Context,
    key: Key,
    value: Annotated[
        list[str] | None,
        Argument(metavar="VALUE", help="Leave it out to be asked, as is best for a secret."),
    ] = None,
) -> None:
    """Check a value and save it in config.json."""
    cli: CliContext = context.obj
    sources = cli.sources()
    text = " ".join(value) if value else None
    name, equals, rest = key.partition("=")
    if equals:
        text = f"{rest} {text or ''}"
    setting = _setting(name)
    if text is None:
        text = ask(tr("config.ask_value", name=setting.key), hidden=setting.secret)
        if not text:
            raise BadInput("config.no_value", name=setting.key)
    # In an ASCII locale, UTF-8 arguments arrive as escaped bytes.
    if text := text.encode(errors="surrogateescape").decode(errors="replace").strip():
        _set(cli, sources, setting, text, whole_model=_means_whole_model(name))
    else:
        unset(context, name)


@app.command(epilog="Example: bcrew config unset maxTurns")
def unset(context: Context, key: Key) -> None:
    """Remove a setting from config.json."""
    cli: CliContext = context.obj
    sources = cli.sources()
    file = sources.config_file
    setting = find_setting(key)
    if config_has(file, key) and not (setting and normalize(setting.key) == normalize(key)):
        keys = [key]  # A misspelt key can be removed too.
    elif _means_whole_model(key):
        keys = [SETTINGS[MODEL].key, PROVIDER]
    else:
        keys = [_setting(key).key]
    removed = file.is_file() and change_config(file, dict.fromkeys(keys))
    done = tr("config.removed" if removed else "config.absent", name=keys[0], file=file)
    print(cli.diagnostics.safe(done))


def _source_text(cli: CliContext, setting: Setting, entry: Entry | None) -> str:
    if not entry:
        return tr("config.default")
    if entry.in_config:
        return "config.json"
    place = entry.where if entry.spelling == setting.label else str(entry)
    if setting.name == "REDIS_URL" and entry.untrusted and not cli.env_file:
        return tr("config.serving_only", place=place)
    return place


def _computed_defaults(
    sources: Sources, settings: Settings, wrong: Collection[str]
) -> dict[str, object]:
    """The defaults that `Settings` does not hold, as they depend on the provider or the command."""
    defaults: dict[str, object] = {it.url_setting: it.base_url for it in PROVIDERS.values()}
    defaults["BCREW_PACE"] = DEFAULT_PACE_WPM
    if MODEL in wrong or (PROVIDER in wrong and not settings.named_model):
        return defaults
    model = settings.model
    if not (settings.named_model or settings.default_provider):
        # A malformed key counts too: once it is mended, its provider is the one in use.
        model = parse_model(first_provider_with_key(sources.text) or "local")
    provider = PROVIDERS[model.provider]
    cheap = cheap_model(model, settings.access[model.provider])
    defaults |= {PROVIDER: model.provider, MODEL: model, BID_MODEL: cheap}
    if provider.api != "local":
        defaults["BCREW_CONTEXT_TOKENS"] = provider.context_tokens
        defaults["BCREW_TIMEOUT_S"] = provider.timeout_s
    return defaults


def _is_exposed(sources: Sources) -> bool:
    """Whether `config.json` holds a secret and other users can read it."""
    secrets = (setting.name for setting in SETTINGS.values() if setting.secret)
    holds_one = any(entry.in_config for name in secrets for entry in sources.entries(name))
    return holds_one and os.name == "posix" and bool(sources.config_file.stat().st_mode & 0o044)


def _set(
    cli: CliContext, sources: Sources, setting: Setting, text: str, *, whole_model: bool
) -> None:
    if setting.secret:
        cli.diagnostics.hide([text])
    entry = Entry(text, setting.key, "command_line", in_config=not whole_model)
    value = sources.parse(setting.name, entry)
    changes: dict[str, object] = {setting.name: text if isinstance(value, frozenset) else value}
    if isinstance(value, ModelRef):
        _refuse_misspelt_provider(value)
        changes = model_changes(text) if whole_model else {setting.name: text}
    save(cli, sources, changes)
    facts = {"name": setting.key, "value": display(setting, value), "file": sources.config_file}
    print(cli.diagnostics.safe(tr("config.saved", **facts)))


def _refuse_misspelt_provider(ref: ModelRef) -> None:
    """`opnai:gpt` could be taken for a model's name, as Ollama's have a colon: `llama3:8b`."""
    prefix, rest = split_model(ref.model)
    if (
        rest
        and ref.provider != "ollama"
        and (close := get_close_matches(prefix, PROVIDERS, 1, 0.75))
    ):
        raise BadInput("models.misspelt_provider", name=prefix, guess=f"{close[0]}:{rest}")


def model_changes(text: str) -> dict[str, object]:
    """Split `provider:model` into two settings. With no model, the provider's default applies."""
    provider, model = split_model(text)
    looks_whole = split_model(model)[0] in PROVIDERS
    return {PROVIDER: provider, MODEL: text if looks_whole else model or None}


def save(cli: CliContext, sources: Sources, changes: Mapping[str, object]) -> None:
    """Write the values of these settings, and warn if something overrides them."""
    change_config(sources.config_file, {SETTINGS[name].key: it for name, it in changes.items()})
    saved = cli.sources()
    for name in changes:
        winner = saved.entry(MODEL if name == PROVIDER else name)
        if winner and not winner.in_config:
            saved.warn("config.overridden", winner=winner, file=saved.config_file)
    if PROVIDER in changes and changes[PROVIDER] != sources.text(PROVIDER):
        for name in (MODEL, BID_MODEL):
            if name not in changes and (entry := saved.entry(name)) and entry.in_config:
                value = one_line(mask_keys(entry.text), 60)
                facts = {"name": SETTINGS[name].key, "value": value, "provider": changes[PROVIDER]}
                saved.warn("config.left_over", **facts)
    cli.print_warnings(saved)


def _means_whole_model(name: str) -> bool:
    """`BCREW_MODEL` sets `defaultProvider` and `defaultModel` together."""
    return find_setting(name) is SETTINGS[MODEL] and normalize(name) != normalize(
        SETTINGS[MODEL].key
    )


def _setting(name: str) -> Setting:
    setting = find_setting(name)
    if setting and not setting.key:
        raise BadInput("config.no_key", name=setting.variable)
    if setting:
        return setting
    if meant := closest_setting(name, 0.65):
        raise BadInput("config.misspelt", name=one_line(mask_keys(name), 40), meant=meant.label)
    # Do not repeat what was typed: it may be a secret whose name was left out.
    raise BadInput("config.unknown")
