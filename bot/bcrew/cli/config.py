"""The work of `bcrew config set` and `unset`."""

from collections.abc import Mapping
from difflib import get_close_matches

from bcrew.cli.asking import ask
from bcrew.cli.invocation import Invocation
from bcrew.i18n import tr
from bcrew.settings import Sources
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
    normalize,
)
from bcrew_adapters.llm.catalog import PROVIDERS, ModelRef, split_model
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line


def set_value(run: Invocation, name: str, text: str | None) -> None:
    sources = run.sources()
    name, equals, rest = name.partition("=")
    if equals:
        text = f"{rest} {text or ''}"
    setting = _setting(name)
    if text is None:
        text = ask(tr("config.ask_value", name=setting.key), hidden=setting.secret)
        if not text:
            raise BadInput("config.no_value", name=setting.key)
    # In an ASCII locale, UTF-8 arguments arrive as escaped bytes.
    if text := text.encode(errors="surrogateescape").decode(errors="replace").strip():
        _set(run, sources, setting, text, whole_model=_means_whole_model(name))
    else:
        unset(run, name)


def _set(
    run: Invocation, sources: Sources, setting: Setting, text: str, *, whole_model: bool
) -> None:
    if setting.secret:
        run.diagnostics.hide([text])
    entry = Entry(text, setting.key, "command_line", in_config=not whole_model)
    value = sources.parse(setting.name, entry)
    changes: dict[str, object] = {setting.name: value}
    if isinstance(value, ModelRef):
        _refuse_misspelt_provider(value)
        changes = model_changes(text) if whole_model else {setting.name: text}
    save(run, sources, changes)
    facts = {"name": setting.key, "value": display(setting, value), "file": sources.config_file}
    print(run.diagnostics.safe(tr("config.saved", **facts)))


def _refuse_misspelt_provider(ref: ModelRef) -> None:
    """`opnai:gpt` would pass for a model's name. Ollama's do have a colon, as in `llama3:8b`."""
    prefix, rest = split_model(ref.model)
    if (
        rest
        and ref.provider != "ollama"
        and (close := get_close_matches(prefix, PROVIDERS, 1, 0.75))
    ):
        raise BadInput("models.misspelt_provider", name=prefix, guess=f"{close[0]}:{rest}")


def unset(run: Invocation, name: str) -> None:
    sources = run.sources()
    file = sources.config_file
    setting = find_setting(name)
    if config_has(file, name) and not (setting and normalize(setting.key) == normalize(name)):
        keys = [name]  # Such as a misspelt one, which a warning has named.
    elif _means_whole_model(name):
        keys = [SETTINGS[MODEL].key, PROVIDER]
    else:
        keys = [_setting(name).key]
    removed = file.is_file() and change_config(file, dict.fromkeys(keys))
    done = tr("config.removed" if removed else "config.absent", name=keys[0], file=file)
    print(run.diagnostics.safe(done))


def model_changes(text: str) -> dict[str, object]:
    """`provider:model` as its two settings. A provider alone keeps following its default."""
    provider, model = split_model(text)
    looks_whole = split_model(model)[0] in PROVIDERS
    return {PROVIDER: provider, MODEL: text if looks_whole else model or None}


def save(run: Invocation, sources: Sources, changes: Mapping[str, object]) -> None:
    """Write the values of these settings, and warn of whatever keeps them from taking effect."""
    change_config(sources.config_file, {SETTINGS[name].key: it for name, it in changes.items()})
    saved = run.sources()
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
    run.warn(saved)


def _means_whole_model(name: str) -> bool:
    """The variable stands for `defaultProvider` and `defaultModel` together."""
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
    # What was typed is left out, as it may be the secret with its name forgotten.
    raise BadInput("config.unknown")
