from pathlib import Path

import pytest

from bcrew.i18n import error_text
from bcrew_adapters.llm.catalog import PROVIDERS, Access, parse_model
from bcrew_engine.errors import BadInput


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("openai:gpt-6-luna", "openai:gpt-6-luna"),
        (" Anthropic ", f"anthropic:{PROVIDERS['anthropic'].model}"),
        ("local:", "local:auto"),
        ("ollama:gemma4:12b", "ollama:gemma4:12b"),
        (r"local:C:\Models\My.gguf", r"local:C:\Models\My.gguf"),
    ],
)
def test_a_model_is_read(text, name):
    assert str(parse_model(text)) == name


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("opnai:gpt-6-luna", 'Did you mean "openai:gpt-6-luna"?'),
        ("gemini", 'Did you mean "google"?'),
        ("claude-haiku-5-5", 'Did you mean "anthropic:claude-haiku-5-5"?'),
        ("mistral:large", "one of openai, anthropic, google, ollama, local"),
        ("", "provider:model"),
    ],
)
def test_an_unknown_provider_gets_advice(text, advice):
    with pytest.raises(BadInput) as caught:
        parse_model(text)
    assert advice in error_text(caught.value)


def test_access_does_not_show_its_key():
    assert "secret" not in repr(Access(api_key="secret"))


def test_the_manual_has_every_default_and_setting():
    manual = (Path(__file__).parents[3] / "docs" / "models.md").read_text("utf-8")
    for each in PROVIDERS.values():
        settings = (each.key_setting, each.url_setting, *each.extra_settings)
        for name in filter(None, (each.model, each.bid_model, *settings)):
            assert f"`{name}`" in manual
