import json
from pathlib import Path

import pytest

from bcrew.i18n import error_text
from bcrew.settings import Sources, read_platform, read_settings
from bcrew_adapters.llm.catalog import Access
from bcrew_engine.errors import BadInput

URL = "http://127.0.0.1:1/v1"


@pytest.fixture
def sources(home):
    def build(*, flags=None, dotenv=None, config=None, serving=False, env_file=None, **environ):
        if dotenv is not None:
            Path(".env").write_bytes(dotenv if isinstance(dotenv, bytes) else dotenv.encode())
        if config is not None:
            home.mkdir(exist_ok=True)
            (home / "config.json").write_text(
                config if isinstance(config, str) else json.dumps(config)
            )
        environ = {"BCREW_HOME": str(home)} | environ
        return Sources(flags or {}, environ, serving=serving, env_file=env_file)

    return build


def test_nothing_set_gives_the_defaults(sources):
    settings = read_settings(sources())
    assert (settings.model.provider, settings.model_is_fallback) == ("local", True)
    assert (settings.max_turns, settings.opening, settings.debate_tokens) == (10, True, 500_000)
    assert settings.redis_url is None


def test_a_flag_beats_the_environment_then_dotenv_then_config(sources):
    def turns(**layers):
        return read_settings(sources(config={"maxTurns": 4}, **layers)).max_turns

    assert turns() == 4
    assert turns(dotenv="BCREW_MAX_TURNS=3\nOTHER=${x}\nnot a line") == 3
    assert turns(BCREW_MAX_TURNS=" ") == 3
    assert turns(BCREW_MAX_TURNS="2") == 2
    assert turns(BCREW_MAX_TURNS="2", flags={"BCREW_MAX_TURNS": 1}) == 1


def test_zero_and_false_are_values(sources):
    settings = read_settings(sources(config={"pace": 0, "opening": False}))
    assert (settings.pace_wpm, settings.opening) == (0, False)


@pytest.mark.parametrize(
    ("layers", "model"),
    [
        ({"GEMINI_API_KEY": "g", "ANTHROPIC_API_KEY": "a"}, "anthropic:claude-"),
        ({"config": {"providers": {"google": {"apiKey": "g"}}}}, "google:gemini-"),
        ({"config": {"defaultProvider": "ollama", "defaultModel": "qwen:4b"}}, "ollama:qwen:4b"),
        ({"config": {"defaultProvider": "openai"}}, "openai:gpt-"),
        ({"config": {"defaultModel": "mine"}, "OPENAI_API_KEY": "o"}, "openai:mine"),
        ({"BCREW_MODEL": "local", "OPENAI_API_KEY": "o"}, "local:auto"),
    ],
)
def test_which_model_is_chosen(sources, layers, model):
    settings = read_settings(sources(**layers))
    assert str(settings.model).startswith(model)
    assert not settings.model_is_fallback


def test_a_base_url_from_dotenv_gets_no_key_from_elsewhere(sources):
    found = sources(dotenv=f"OPENAI_BASE_URL={URL}", OPENAI_API_KEY="mine")
    assert read_settings(found).access["openai"] == Access(None, URL)
    assert "OPENAI_API_KEY (in the environment) is not used" in found.warnings[0]
    for key in ("theirs", "${OPENAI_API_KEY}"):
        found = sources(
            dotenv=f"OPENAI_BASE_URL={URL}\nOPENAI_API_KEY={key}", OPENAI_API_KEY="mine"
        )
        assert read_settings(found).access["openai"] == Access(key, URL)


def test_a_base_url_in_a_home_that_dotenv_names_gets_no_key_from_elsewhere(sources, home):
    config = {"providers": {"openai": {"baseUrl": URL}}}
    found = sources(
        dotenv=f"BCREW_HOME={home}", config=config, BCREW_HOME="", OPENAI_API_KEY="mine"
    )
    assert read_settings(found).access["openai"] == Access(None, URL)


def test_a_chat_address_from_dotenv_gets_no_token_from_elsewhere(sources):
    dotenv = f"SLACK_API_URL={URL}\nDISCORD_GATEWAY_URL=ws://127.0.0.1:1"
    found = sources(dotenv=dotenv, SLACK_BOT_TOKEN="b", SLACK_APP_TOKEN="a", DISCORD_BOT_TOKEN="d")
    assert (read_platform(found, "slack"), read_platform(found, "discord")) == (None, None)


def test_redis_from_dotenv_counts_only_when_serving_or_named(sources):
    dotenv = "REDIS_URL=redis://127.0.0.1:1"
    assert read_settings(sources(dotenv=dotenv)).redis_url is None
    assert read_settings(sources(serving=True)).redis_url
    assert read_settings(sources(env_file=Path(".env"))).redis_url


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_dotenv_is_read_as_editors_save_it(sources, encoding):
    saved = 'export BCREW_MAX_TURNS = "7" # seven\r\n# café\r\n'.encode(encoding)
    assert read_settings(sources(dotenv=saved)).max_turns == 7


def test_a_folder_called_dotenv_is_ignored(sources):
    Path(".env").mkdir()
    assert read_settings(sources()).max_turns == 10


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ({"BCREW_PACE": "fast"}, 'BCREW_PACE (in the environment) is "fast": make it a whole'),
        ({"flags": {"BCREW_MAX_TURNS": -1}}, '--turns (on the command line) is "-1"'),
        ({"dotenv": "BCREW_OPENING=maybe"}, "BCREW_OPENING (.env)"),
        ({"dotenv": 'OPENAI_API_KEY="sk-unclosed'}, "a line for OPENAI_API_KEY"),
        ({"BCREW_TIMEOUT_S": "nan"}, "seconds above 0"),
        ({"BCREW_MODEL": "opnai:x"}, 'Did you mean "openai:x"?'),
        ({"OPENAI_BASE_URL": "localhost:8000"}, "write it as https://"),
        ({"OPENAI_BASE_URL": "http://me:sk-1@127.0.0.1/v1"}, "no login"),
        ({"BCREW_HOME": "~no-such-user/x"}, "set BCREW_HOME"),
        ({"OPENAI_API_KEY": "sk-one two"}, "copy it again"),
        ({"config": '{\n"pace": 1,,}'}, "not valid JSON at line 2"),
        ({"config": "[" * 100_000}, "more than 100 levels deep"),
        ({"config": "[]"}, "one JSON object"),
        ({"config": {"providers": "openai"}}, "wrong shape"),
        ({"config": {"maxTurns": 2.5}}, "maxTurns ("),
        ({"env_file": Path("missing.env")}, "missing.env cannot be read"),
    ],
)
def test_a_bad_setting_is_named_with_its_place_and_its_fix(sources, layers, message):
    with pytest.raises(BadInput) as caught:
        read_settings(sources(**layers))
    assert message in error_text(caught.value)
    assert "sk-" not in error_text(caught.value)


@pytest.mark.parametrize(
    "layers",
    [
        {"SLACK_BOT_TOKEN": "a b", "DISCORD_API_URL": "nowhere"},
        {"config": {"defaultProvider": "opnai"}},
        {"config": {"defaultProvider": "opnai", "defaultModel": "x", "maxTurns": "many"}},
    ],
)
def test_a_bad_setting_that_is_unused_or_overridden_stops_nothing(sources, layers):
    settings = read_settings(sources(BCREW_MODEL="ollama:x", BCREW_MAX_TURNS="3", **layers))
    assert (str(settings.model), settings.max_turns) == ("ollama:x", 3)


def test_a_model_without_a_provider_reports_the_wrong_provider_that_it_depends_on(sources):
    config = {"defaultProvider": "opnai", "defaultModel": "x", "bidModel": "y"}
    _, problems = sources(config=config).load()
    [message] = set(map(error_text, problems.values()))
    assert (len(problems), message.startswith("defaultProvider (")) == (3, True)


def test_secrets_are_known_and_in_no_repr(sources):
    found = sources(OPENAI_API_KEY="sk-secret", REDIS_URL="redis://:p%40ssword@127.0.0.1:1")
    assert found.secrets() == {"sk-secret", "p%40ssword", "p@ssword"}
    assert not any(secret in repr(read_settings(found)) for secret in found.secrets())


def test_link_hosts_have_one_spelling_and_an_address_is_no_host(sources):
    settings = read_settings(sources(BCREW_LINK_HOSTS="Wiki.corp., 10.0.0.5:80 ::1;[::1]:81"))
    assert settings.link_hosts == {"wiki.corp", "10.0.0.5:80", "[::1]", "[::1]:81"}
    for value in ("https://wiki.corp", "*.corp", "wiki.corp:x", "10.0.0.0/8"):
        with pytest.raises(BadInput) as raised:
            read_settings(sources(BCREW_LINK_HOSTS=value))
        assert "a list of hosts" in error_text(raised.value)
