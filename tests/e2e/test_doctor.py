"""`bcrew doctor`, against stand-ins and a real Redis."""

import os
from dataclasses import replace
from pathlib import Path

import pytest
from redis import Redis

from bcrew.doctor import check_home, diagnose
from bcrew.settings import Sources
from bcrew_adapters.llm.catalog import PROVIDERS
from bcrew_adapters.store.doctor import check_redis, is_exposed
from standins.bcrew import KEY
from standins.cli import bcrew_in_thread
from standins.discord import DiscordServer
from standins.slack import SlackServer
from standins.stores import free_port, redis_server


def failures(doctor):
    return [line for line in doctor.out.splitlines() if line.startswith("  FAILED")]


def section(doctor, title):
    lines = doctor.out.splitlines()
    rest = lines[lines.index(title) + 1 :]
    return "\n".join(rest[: next(n for n, line in enumerate(rest) if line[0] != " ")])


async def test_a_terminal_user_with_no_key_and_no_token_has_no_failure():
    doctor = await bcrew_in_thread("doctor", HF_HUB_OFFLINE="1")
    assert (doctor.code, doctor.err) == (0, "")
    assert "BCREW_MODEL=local" in section(doctor, "Models")
    assert "SQLite" in section(doctor, "Store")


async def test_with_a_token_the_local_model_must_be_named():
    async with SlackServer() as slack:
        doctor = await bcrew_in_thread("doctor", **slack.env, BCREW_LANGUAGE="Korean")
    assert doctor.code == 1
    assert "실패" in section(doctor, "모델")


@pytest.mark.real_redis
async def test_a_correct_set_up_passes_using_the_redis_url_in_dotenv(models, tmp_path):
    with redis_server(tmp_path, "--requirepass", "hunter2hunter2") as port:
        (tmp_path / ".env").write_text(f"REDIS_URL=redis://:hunter2hunter2@127.0.0.1:{port}")
        async with SlackServer() as slack, DiscordServer() as discord:
            doctor = await bcrew_in_thread("doctor", **slack.env, **discord.env)
        with Redis("127.0.0.1", port, password="hunter2hunter2") as client:
            assert client.keys() == []
    assert (doctor.code, failures(doctor), doctor.err) == (0, [], "")
    assert "evicts nothing" in section(doctor, "Store")
    assert all("  ok " in section(doctor, title) for title in ("Models", "Slack", "Discord"))
    assert "hunter2" not in doctor.out


async def test_a_slack_app_from_the_first_manifest_passes_and_is_told_what_it_could_add(models):
    async with SlackServer() as slack:
        slack.workspace.install_first_manifest()
        doctor = await bcrew_in_thread("doctor", **slack.env)
    assert (doctor.code, failures(doctor)) == (0, [])
    said = " ".join(section(doctor, "Slack").split())
    scopes = ("app_mentions:read", "channels:read", "groups:read", "im:history")
    assert [scope for scope in scopes if f"add the {scope} scope" not in said] == []


async def test_every_fault_is_found_in_one_run_and_no_secret_is_shown(models, home):
    (home / "agents").mkdir(parents=True)
    (home / "agents/blank.md").write_text("")
    (home / "agents/odd.md").write_text("# Odd\n\n## Metadata\nprovider: nobody\n\n## Role\nOdd.")
    secrets = {
        "OPENAI_API_KEY": "sk-wrong-9876543210",
        "SLACK_BOT_TOKEN": "xoxb-wrong-9876543210",
        "DISCORD_BOT_TOKEN": "wrong.9876543210",
        "REDIS_URL": f"redis://:pw9876543210@127.0.0.1:{free_port()}",
        "BCREW_PACE": "sk-wrong-9876543210",
    }
    async with SlackServer() as slack, DiscordServer() as discord:
        doctor = await bcrew_in_thread(
            "doctor", **slack.env | discord.env | secrets, BCREW_MAX_TURNS="lots"
        )
    found = "\n".join(failures(doctor))
    named = ["BCREW_MAX_TURNS", "BCREW_PACE", "agents/blank.md", "nobody:", *list(secrets)[:4]]
    assert (doctor.code, [name for name in named if name not in found]) == (1, [])
    assert "9876543210" not in doctor.out + doctor.err


@pytest.mark.parametrize(
    "wrong",
    [{"BCREW_MODEL": "opnai:test"}, {"OPENAI_API_KEY": f"{KEY} x"}, {"SLACK_BOT_TOKEN": "a b"}],
)
async def test_a_wrong_setting_is_one_failure_and_checks_that_need_it_are_skipped(models, wrong):
    async with SlackServer() as slack:
        doctor = await bcrew_in_thread("doctor", **slack.env | wrong)
    [failure] = failures(doctor)
    [name] = wrong
    assert name in failure
    assert bool(models.requests) == name.startswith("SLACK")


async def test_a_key_is_not_sent_while_its_base_url_is_invalid(models, monkeypatch):
    official = replace(PROVIDERS["openai"], base_url=models.openai_url)
    monkeypatch.setitem(PROVIDERS, "openai", official)
    report = await diagnose(
        Sources({}, os.environ | {"OPENAI_BASE_URL": "127.0.0.1/v1"}, allow_broken_config=True)
    )
    assert [finding.code for finding in report["Settings"]] == ["settings.bad_url"]
    assert {finding.code for finding in report["Models"]} == {"doctor.not_checked"}
    assert models.requests == []


async def test_a_broken_config_file_leaves_the_store_and_the_platforms_to_check(models, home):
    home.mkdir()
    (home / "config.json").write_text("{")
    async with SlackServer() as slack:
        doctor = await bcrew_in_thread("doctor", **slack.env)
    [failure] = failures(doctor)
    assert "config.json is not valid JSON" in failure
    assert all("  ok " in section(doctor, title) for title in ("Store", "Slack"))
    assert models.requests == []


async def test_a_home_that_may_not_be_entered_is_named(monkeypatch, home):
    def is_file(path):
        if home in path.parents:
            raise PermissionError(13, "Permission denied", str(path))
        return False

    # Tests may run as root, who may enter any folder.
    monkeypatch.setattr(Path, "is_file", is_file)
    doctor = await bcrew_in_thread("doctor")
    [failure] = failures(doctor)
    assert f"{home / 'config.json'} cannot be read" in failure
    assert "SQLite" in section(doctor, "Store")


async def test_an_env_file_that_cannot_be_read_is_a_failure():
    doctor = await bcrew_in_thread("doctor", "--env-file", "gone.env")
    assert (doctor.code, "gone.env" in failures(doctor)[0]) == (1, True)


def test_a_home_that_is_a_file_fails_unless_redis_holds_the_sessions(home):
    home.write_text("")
    found = [check_home(home / "inner", holds_sessions=holds) for holds in (True, False)]
    assert [(it.verdict, it.facts) for [it] in found] == [
        ("failure", {"path": home}),
        ("warning", {"path": home}),
    ]
    assert check_home(Path("new/home"), holds_sessions=True)[0].verdict == "ok"


@pytest.mark.real_redis
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--appendonly no --maxmemory-policy allkeys-lru", ["writable", "no_aof", "evicts"]),
        ("--maxmemory 1", ["unwritable", "durable"]),
        ("--min-replicas-to-write 1", ["unwritable", "durable"]),
        ("--user default on nopass ~* &* +@all -@scripting", ["commands"]),
        ("--user default on nopass ~* resetchannels +@all", ["commands"]),
        ("--user default on nopass ~bcrew:* &* +@all -info", ["writable", "unknown"]),
    ],
)
async def test_a_redis_that_would_lose_or_refuse_debates_is_found(tmp_path, options, expected):
    with redis_server(tmp_path, *options.split()) as port:
        found = await check_redis(f"redis://127.0.0.1:{port}")
    assert [finding.code for finding in found] == [f"doctor.redis_{it}" for it in expected]


def test_a_redis_without_a_password_is_exposed_unless_it_is_on_this_machine():
    near = ["redis://localhost", "redis://127.0.0.2:1", "redis://[::1]", "unix:///run/r.sock"]
    locked = ["redis://:pw@db.example", "rediss://db.example?password=pw"]
    far = ["redis://db.example", "redis://192.0.2.1", "redis://user@db.example"]
    assert list(filter(is_exposed, near + locked + far)) == far
