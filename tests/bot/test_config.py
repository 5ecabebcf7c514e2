"""`bcrew config show`, `set` and `unset`."""

import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bcrew.settings import SETTINGS
from bcrew.settings.files import change_config
from standins.cli import bcrew

KEY = "sk-secret-0123456789abcdef0123456789"


def config(*arguments, **options):
    done = bcrew("config", *arguments, **options)
    assert "secret-" not in done.out + done.err
    return done


@pytest.fixture
def file(home):
    home.mkdir()
    return home / "config.json"


def rows(out):
    return {
        name: (value, place) for name, value, place in (r.split("\t") for r in out.splitlines())
    }


@pytest.mark.parametrize(
    ("arguments", "stored"),
    [
        (["MAXTURNS", "8"], {"maxTurns": 8}),
        (["bcrew_max_turns=8"], {"maxTurns": 8}),
        (["debate-tokens", "250,000"], {"debateTokens": 250_000}),
        (["pace", "0"], {"pace": 0}),
        (["opening", "No"], {"opening": False}),
        (["timeoutS", "2.5"], {"timeoutS": 2.5}),
        (["language", "Swiss", "German"], {"language": "Swiss German"}),
        (["language", "Fran\udcc3\udca7ais"], {"language": "Français"}),
        (["GEMINI_API_KEY", KEY], {"providers": {"google": {"apiKey": KEY}}}),
        (["defaultProvider", "OpenAI"], {"defaultProvider": "openai"}),
        (["defaultModel", "openai:x"], {"defaultModel": "openai:x"}),
        (["BCREW_MODEL", "ollama:a:b"], {"defaultProvider": "ollama", "defaultModel": "a:b"}),
        (["model", "openai:local"], {"defaultProvider": "openai", "defaultModel": "openai:local"}),
    ],
)
def test_a_value_is_saved_privately_under_its_key(home, arguments, stored):
    code, _, err = config("set", *arguments)
    assert (code, err) == (0, "")
    assert json.loads((home / "config.json").read_text()) == stored
    assert (home / "config.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["maxTurns", "10001"], "from 0 to 10,000"),
        (["pace", "-1"], 'is "-1"'),
        (["pace", KEY], "whole number"),
        (["pace"], "No value was given"),
        (["maxTurn", "3"], "Did you mean maxTurns?"),
        ([KEY, "OPENAI_API_KEY"], "not a setting"),
        (["OPENAI_API_KEY", "=", KEY], "copy it again"),
        (["OPENAI_BASE_URL", "http://me:secret-1@127.0.0.1"], "no login"),
        (["defaultProvider", "opnai"], 'Did you mean "openai"?'),
        (["defaultProvider", KEY], "No model provider"),
        (["bidModel", "opnai:gpt"], 'Did you mean "openai:gpt"?'),
        (["defaultModel", "gpt-x"], 'Did you mean "openai:gpt-x"?'),
        (["SLACK_BOT_TOKEN", "xoxb-secret-1"], "in the environment or in .env"),
    ],
)
def test_set_refuses_a_bad_value_and_changes_nothing(file, arguments, message):
    file.write_text('{"pace":1}')
    code, out, err = config("set", *arguments)
    assert (code, out, file.read_text()) == (2, "", '{"pace":1}')
    assert message in err


def test_a_secret_can_be_piped_in(file):
    assert config("set", "providers.openai.apiKey", typed=f"{KEY}\r\n")[0] == 0
    assert json.loads(file.read_text())["providers"]["openai"]["apiKey"] == KEY


def test_every_other_key_is_kept_with_its_spelling_and_order(file):
    before = {"z": ["é\ud800", {}], "Providers": {"x": 1, "OpenAI": {"org": 2, "APIKEY": "old"}}}
    file.write_text(json.dumps(before), "utf-16")
    config("set", "OPENAI_API_KEY", KEY)
    before["Providers"]["OpenAI"]["APIKEY"] = KEY
    assert json.dumps(json.loads(file.read_text("utf-8"))) == json.dumps(before)


@pytest.mark.parametrize(
    ("broken", "key"),
    [
        ('{"maxTurns": "many"}', "maxTurns"),
        ('{"maxTurns": [1]}', "maxTurns"),
        ('{"maxTurns": 1, "MAXTURNS": 2, "maxTurns": 3}', "maxTurns"),
        ('{"providers": "openai"}', "OPENAI_API_KEY"),
        (
            '{"providers": {"openai": {"apiKey": "a"}}, "providers.openai.apiKey": "b"}',
            "openai.apiKey",
        ),
    ],
)
@pytest.mark.parametrize("repair", [["set", "7"], ["unset"], ["set", ""]])
def test_a_bad_value_can_be_repaired(file, broken, key, repair):
    file.write_text(broken)
    assert config("show")[0] == 2
    assert config("set", "pace", "5")[0] == 0
    assert config("show")[0] == 2
    assert config(repair[0], key, *repair[1:])[0] == 0
    code, out, _ = config("show")
    assert (code, rows(out)["pace"]) == (0, ("5", "config.json"))


def test_a_file_that_is_not_json_is_left_alone(file):
    file.write_text('{"precious": 1,,}')
    assert (config("set", "pace", "1")[0], file.read_text()) == (2, '{"precious": 1,,}')


def test_unset_removes_a_misspelt_key_too_and_makes_no_file(home):
    assert "was not set" in config("unset", "pace")[1]
    assert not home.exists()
    change_config(home / "config.json", {"maxTurn": 1, "maxTurns": 2})
    assert "maxTurn is removed" in config("unset", "maxTurn")[1]
    assert json.loads((home / "config.json").read_text()) == {"maxTurns": 2}


def test_set_writes_through_a_symbolic_link(file, tmp_path):
    target = tmp_path / "dotfiles.json"
    target.write_text('{"mine": 1}')
    file.symlink_to(target)
    config("set", "pace", "1")
    assert (file.is_symlink(), json.loads(target.read_text())) == (True, {"mine": 1, "pace": 1})


def test_a_full_disk_leaves_the_old_config_and_no_temporary_file(file, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    file.write_text('{"pace":1}')
    monkeypatch.setattr(os, "fsync", full)
    code, _, err = config("set", "pace", "2")
    assert (code, "No space left" in err, file.read_text()) == (1, True, '{"pace":1}')
    assert [path for path in file.parent.iterdir() if path.suffix != ".lock"] == [file]


def test_concurrent_changes_to_the_config_are_all_kept(file):
    wanted = {f"key{n}": n for n in range(24)}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: change_config(file, {key: wanted[key]}), wanted))
    assert json.loads(file.read_text()) == wanted


def test_set_says_what_keeps_a_value_from_taking_effect():
    assert (
        "BCREW_PACE (in the environment) overrides" in config("set", "pace", "1", BCREW_PACE="2")[2]
    )
    config("set", "model", "openai:gpt-x")
    assert 'defaultModel is still "gpt-x"' in config("set", "defaultProvider", "google")[2]
    Path(".env").write_text("BCREW_MODEL=local")
    assert "BCREW_MODEL (.env) overrides" in config("set", "defaultProvider", "ollama")[2]


def test_show_lists_every_setting_with_its_source(file):
    file.write_text(json.dumps({"maxTurns": 4, "providers": {"anthropic": {"apiKey": KEY}}}))
    file.chmod(0o644)
    Path(".env").write_text("BCREW_PACE=7\nREDIS_URL=redis://127.0.0.1:1")
    code, out, err = config("show", BCREW_OPENING="no")
    shown = rows(out)
    assert (code, len(shown), "chmod 600" in err) == (
        0,
        sum(not it.shared for it in SETTINGS.values()) + 1,
        True,
    )
    assert shown["maxTurns"] == ("4", "config.json")
    assert shown["pace"] == ("7", "BCREW_PACE (.env)")
    assert shown["opening"] == ("false", "BCREW_OPENING (in the environment)")
    assert shown["dailyTokens"] == ("10000000", "default")
    assert shown["defaultProvider"] == ("anthropic", "default")
    assert shown["providers.anthropic.apiKey"] == ("****6789", "config.json")
    assert shown["REDIS_URL"] == ("redis://127.0.0.1:1", ".env, for serve and doctor only")


@pytest.mark.parametrize(
    ("name", "text", "masked"),
    [
        ("REDIS_URL", "redis://me:secret-/@1@127.0.0.1:1/0", "redis://****@127.0.0.1:1/0"),
        ("REDIS_URL", "unix:///run/redis?password=secret-1", "unix:///run/redis?****"),
        ("REDIS_URL", "redis://127.0.0.1?password=a@secret-1", "****"),
        ("REDIS_URL", "127.0.0.1:1,password=secret-1", "****"),
        ("SLACK_API_URL", "http://[::1]:1/api?key=secret-1", "http://[::1]:1/api?****"),
        ("SLACK_API_URL", "http://me:secret-1@127.0.0.1", "unusable"),
        ("SLACK_BOT_TOKEN", "secret-1", "****"),
        ("BCREW_LANGUAGE", f"\x1b{KEY}", "****"),
    ],
)
def test_show_masks_secrets_wherever_they_are(name, text, masked):
    listed = json.loads(config("show", "--json", **{name: text})[1])
    assert {row["variable"]: row["value"] for row in listed}[name] == masked


def test_show_names_every_bad_value_and_lists_the_rest():
    code, out, err = config("show", BCREW_PACE="fast", BCREW_MODEL="opnai")
    assert (code, rows(out)["pace"][0], rows(out)["maxTurns"][0]) == (2, "unusable", "10")
    assert ('is "fast"' in err, 'Did you mean "openai"?' in err) == (True, True)


def test_warnings_about_the_config_use_the_language_that_it_sets(file):
    file.write_text('{"language": "한국어", "maxTurn": 1}', "utf-8")
    assert "혹시 maxTurns인가요?" in config("show")[2]


def test_show_names_the_provider_of_a_malformed_key():
    code, out, _ = config("show", OPENAI_API_KEY="a b")
    assert (code, rows(out)["defaultProvider"]) == (2, ("openai", "default"))


@pytest.mark.parametrize(
    ("address", "bidder"),
    [("https://api.anthropic.com/v1/", "haiku"), ("http://127.0.0.1:9", "sonnet")],
)
def test_show_names_the_model_that_really_bids_at_an_address(monkeypatch, address, bidder):
    monkeypatch.setenv("BCREW_MODEL", "anthropic")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", address)
    assert bidder in rows(config("show").out)["bidModel"][0]


def test_show_reveals_no_part_of_a_short_password_in_a_long_header(monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Company-Gateway-Access-Code: 4821")
    assert rows(config("show").out)["OPENAI_CUSTOM_HEADERS"][0] == "****"
