"""`config.json` and `.env` as people save them."""

import json
from pathlib import Path

import pytest

from bcrew.i18n import error_text
from bcrew.settings import SETTINGS, Sources, read_settings
from bcrew_engine.errors import BadInput

CLEAN = {
    "config.json": """{"maxTurns": 8, "opening": false, "language": "Français",
        "providers": {"openai": {"apiKey": "sk-1"}}}""",
    ".env": "BCREW_MAX_TURNS=8\nBCREW_OPENING=false\nBCREW_LANGUAGE=Français\nOPENAI_API_KEY=sk-1",
}


def saved(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Sources({}, {"BCREW_HOME": "."})


def assert_clean(sources):
    found = read_settings(sources)
    assert (found.max_turns, found.opening, found.language) == (8, False, "Français")
    assert (found.access["openai"].api_key, sources.warnings) == ("sk-1", [])


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n\n \n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_byte_order_marks_and_line_endings_change_no_setting(name, newline, encoding):
    text = f"\ufeff\n{CLEAN[name]}\n".replace("\n", newline)
    assert_clean(saved(name, text.encode(encoding)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "config.json",
            """{"MAXTURNS": " 8 ", "Opening": "No", "language": "Français", "pace": null,
            "Providers": {"OpenAI": {"api_key": "sk-1"}}, "theme": {"language": "de"}}""",
        ),
        (
            "config.json",
            """{"max_turns": 8, "maxTurns": "8", "opening": 0, "language": "Français",
            "Language": "", "providers.openai.apiKey": "sk-1", "providers": null}""",
        ),
        (
            ".env",
            """export bcrew_max_turns = '8'\n  BCREW_OPENING=OFF # quicker\nBCREW_PACE= # later
            BCREW_LANGUAGE="Français"\nOPENAI_API_KEY=old\nOPENAI_API_KEY=sk-1\nMAX_TURNS=x""",
        ),
    ],
)
def test_other_spellings_of_keys_and_values_give_the_same_settings(name, text):
    assert_clean(saved(name, text))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        *((name, CLEAN[name].encode("utf-16-le"), "UTF-16 does without") for name in CLEAN),
        *((name, CLEAN[name].encode("cp1252"), "is not UTF-8") for name in CLEAN),
        *((name, " " * (2**20 + 1), "over 1 MB") for name in CLEAN),
        ("config.json", '{"pace": 1}'.encode("utf-16-be"), "UTF-16 does without"),
        ("config.json", '{"maxTurns": 8, "MaxTurns": 9}', "both maxTurns and MaxTurns"),
        ("config.json", '{"pace": 8, "pace": 9}', "both pace and pace"),
        ("config.json", '{"a":' * 101 + "1" + "}" * 101, "100 levels deep"),
        ("config.json", '{"a":' + "1" * 5_000 + "}", "thousands of digits"),
        ("config.json", '\n\n{"pace": 1,}', "at line 3"),
        ("config.json", '{"maxTurns": true}', 'is "true"'),
        ("config.json", '{"timeoutS": "0,500"}', 'is "0,500"'),
        ("config.json", '{"defaultProvider": "openai:x"}', "a provider alone"),
        (".env", "BCREW_PACE=1\nbcrew_pace=2", "both BCREW_PACE and bcrew_pace"),
        (".env", "set BCREW_PACE=1", "a line for BCREW_PACE"),
        (".env", 'OTHER="open\nBCREW_PACE=1\nLAST="x"', "a line for BCREW_PACE"),
        (".env", "BCREW_HEALTH_HOST=0.0.0.0:80", "with no port"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_an_unreadable_settings_file_gets_an_error_that_names_the_cause(name, content, message):
    with pytest.raises(BadInput) as caught:
        read_settings(saved(name, content))
    assert message in error_text(caught.value)


def test_a_dotenv_with_none_of_our_variables_may_be_in_any_encoding():
    assert read_settings(saved(".env", "OTHER=é".encode("utf-16-le"))).max_turns == 10


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"maxTurn": 3}, "Did you mean maxTurns?"),
        ({"BCREW_MAX_TURNS": 3}, "Did you mean maxTurns?"),
        ({"model": "x"}, "Did you mean defaultModel?"),
        ({"providers": {"gemini": {"apiKey": "g"}}}, "Did you mean providers.google.apiKey?"),
        ({"providres": {"openai": {"apiKey": "o"}}}, "Did you mean providers.openai.apiKey?"),
        ({"openai": {"apiKey": "o"}}, "Did you mean providers.openai.apiKey?"),
        ({"redisUrl": "x"}, "set REDIS_URL in the environment"),
    ],
)
def test_a_misspelt_config_key_is_ignored_with_a_warning(config, message):
    others = {"providers": {"openai": {"model": "x"}, "mistral": {"apiKey": "m"}}, "editor": "vi"}
    sources = saved("config.json", json.dumps(others | config))
    (warning,) = sources.warnings
    assert message in warning
    assert read_settings(sources).max_turns == 10


def test_a_misspelt_variable_in_dotenv_is_ignored_with_a_warning():
    (warning,) = saved(".env", "BCREW_MAX_TURN=3\nBCREW_TEST_LOCAL=1\nREDIS_URI=x").warnings
    assert "Did you mean BCREW_MAX_TURNS?" in warning


def test_the_manual_has_every_setting():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text("utf-8")
    for setting in SETTINGS.values():
        assert f"`{setting.name}`" in page
        assert setting.key.rpartition(".")[2] in page
