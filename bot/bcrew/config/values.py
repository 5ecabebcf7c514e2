"""From a setting's entry to its value."""

import json
from typing import Any

from bcrew.config.entries import Entry, mask_address, mask_secret, mask_strays
from bcrew.config.kinds import Unfit
from bcrew.config.table import BID_MODEL, MODEL, PROVIDER, SETTINGS, Setting
from bcrew.sources import Sources
from bcrew_adapters.llm.catalog import PROVIDERS, ModelRef, parse_model, split_model
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line


def read(sources: Sources, name: str) -> Any:
    if sources.text(name) is None:
        return SETTINGS[name].default
    return parse(sources, name, sources.entries(name)[0])


def parse(sources: Sources, name: str, entry: Entry) -> Any:
    if entry.problem:
        raise BadInput(entry.problem.code, setting=str(entry), **entry.problem.facts)
    try:
        return SETTINGS[name].kind(_with_provider(sources, name, entry))
    except Unfit as unfit:
        facts = {"setting": str(entry), "value": one_line(mask_strays(entry.text), 40)}
        facts |= {fact: mask_strays(str(value)) for fact, value in unfit.facts.items()}
        raise BadInput(unfit.code, **facts) from None


def shown(setting: Setting, value: object) -> str:
    """The value for people to read, with any secret in it masked."""
    if setting.is_secret:
        return mask_secret(str(value))
    if setting.name.endswith("_URL"):
        return mask_address(str(value))
    if isinstance(value, frozenset):
        return ",".join(sorted(value))
    return json.dumps(value) if isinstance(value, bool) else mask_strays(str(value))


def chosen_model(sources: Sources) -> ModelRef | None:
    """None if no model is named and there is no key."""
    named: ModelRef | None = read(sources, MODEL)
    if named:
        return named
    provider = _default_provider(sources)
    return parse_model(provider) if provider else None


def _default_provider(sources: Sources) -> str | None:
    keyed = (
        name for name, it in PROVIDERS.items() if it.key_setting and sources.text(it.key_setting)
    )
    return read(sources, PROVIDER) or next(keyed, None)


def _with_provider(sources: Sources, name: str, entry: Entry) -> str:
    """`config.json` may name a model alone, and then it is one of the provider in use."""
    is_model = name in (MODEL, BID_MODEL)
    if not (is_model and entry.in_config) or split_model(entry.text)[0] in PROVIDERS:
        return entry.text
    if name == BID_MODEL:
        return f"{(chosen_model(sources) or parse_model('local')).provider}:{entry.text}"
    provider = _default_provider(sources)
    return f"{provider}:{entry.text}" if provider else entry.text
