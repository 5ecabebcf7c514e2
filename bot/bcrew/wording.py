"""The bot's own sentences. `locales/en/debate.toml` holds those whose code begins `debate.`."""

import tomllib
from functools import cache
from importlib.resources import files

from bcrew_engine.errors import BcrewError


def word(code: str, /, **facts: object) -> str:
    topic, name = code.split(".")
    return _sentences(topic)[name].format(**facts)


def word_error(error: BcrewError) -> str:
    return word(error.code, **error.facts)


@cache
def _sentences(topic: str) -> dict[str, str]:
    return tomllib.loads((files("bcrew") / "locales" / "en" / f"{topic}.toml").read_text("utf-8"))
