"""A Redis that would leave the bot silent is named by `doctor`, at the start and in `/readyz`."""

import json
import re
from pathlib import Path

import pytest
from redis import Redis

from bcrew.i18n import tr
from bcrew_adapters.store import doctor, scripts
from standins.bcrew import run
from standins.cli import bcrew_in_thread
from standins.serving import open_thread, problems_become, says, serving, watched
from standins.slack import SlackServer
from standins.stores import redis_server

pytestmark = pytest.mark.real_redis
NEEDED = {command.split()[0] for command in doctor.COMMANDS}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--rename-command XAUTOCLAIM gone", "(XAUTOCLAIM)"),
        ("--user default on nopass ~* &* +@all -xadd -lset", "(LSET, XADD)"),
        ("--user default on nopass ~bcrew:* resetchannels &bcrew:* +@all", "(PSUBSCRIBE)"),
    ],
)
async def test_a_missing_command_fails_doctor_and_the_start(models, tmp_path, options, named):
    with redis_server(tmp_path, *options.split()) as port:
        async with SlackServer() as chat:
            env = chat.env | {"REDIS_URL": f"redis://127.0.0.1:{port}"}
            bot = await run("serve", **env)
            assert chat.calls == []
            report = await bcrew_in_thread("doctor", **env)
    assert (report.code, bot.code) == (1, 1)
    assert named in report.out
    assert named in json.loads(bot.err.splitlines()[-1])["message"]


@pytest.mark.parametrize("forbidden", ["multi", "exec", "xack"])
async def test_looking_for_commands_runs_none_of_them(tmp_path, forbidden):
    rules = f"--user default on nopass ~* &* +@all -{forbidden}"
    with redis_server(tmp_path, *rules.split()) as port, Redis("127.0.0.1", port) as client:
        found = await doctor.check_commands(f"redis://127.0.0.1:{port}")
        assert (client.keys(), "cmdstat_set" in client.info("commandstats")) == ([], False)
    assert forbidden.upper() in found.facts["commands"]


@pytest.mark.parametrize(("version", "old"), [("6.0.16", True), ("6.2.0", False), ("10.0", False)])
async def test_a_version_before_6_2_is_refused(redis_url, monkeypatch, version, old):
    async def info(_):
        return {"redis_version": version}

    monkeypatch.setattr(doctor, "_info", info)
    assert ((await doctor.check_redis(redis_url))[0].code == "doctor.redis_old") == old


async def test_eviction_is_a_warning_at_the_start(models, tmp_path):
    with redis_server(tmp_path, "--maxmemory-policy", "allkeys-lru") as port:
        url = f"redis://127.0.0.1:{port}"
        async with SlackServer() as chat, serving(chat, REDIS_URL=url) as bot:
            lines = list(map(json.loads, bot.err.splitlines()))
    warnings = [it["message"] for it in lines if it["level"] == "WARNING"]
    assert warnings == [tr("doctor.redis_evicts", policy="allkeys-lru")]


async def test_a_queue_that_dies_later_fails_readyz(models, redis_url):
    async with SlackServer() as chat, watched(chat, REDIS_URL=redis_url) as bot:
        await problems_become(bot, {})
        with Redis.from_url(redis_url) as admin:
            admin.execute_command("ACL", "SETUSER", "default", "-xreadgroup")
            await problems_become(bot, {"queue": "Redis refuses XREADGROUP"})
            admin.execute_command("ACL", "SETUSER", "default", "+xreadgroup")
            await problems_become(bot, {})


async def test_the_commands_that_are_looked_for_are_all_that_a_debate_needs(models, redis_url):
    in_scripts = re.findall(r"redis\.call\('(\w+)'", Path(scripts.__file__).read_text())
    assert set(in_scripts) <= NEEDED
    allowed = [f"+{name}" for name in (*NEEDED, "MULTI", "EXEC", "INFO", "@connection")]
    with Redis.from_url(redis_url) as admin:
        admin.execute_command("ACL", "SETUSER", "bot", "on", ">pw", "~bcrew:*", "&*", *allowed)
        url = redis_url.replace("//", "//bot:pw@")
        async with SlackServer() as chat, serving(chat, REDIS_URL=url):
            thread = await open_thread(chat, agents="devil", turns=1, mode="decide")
            await says(chat, thread, "Go on, or sum up?")
            await chat.reply(thread, "And the rent?")
            await says(chat, thread, "Go on, or sum up?", times=2)
        assert [it["object"] for it in admin.acl_log()] == []


async def test_the_rules_that_are_advised_pass(tmp_path):
    rules = re.findall("`(.*)`", tr("doctor.redis_commands", commands=""))[0]
    with redis_server(tmp_path, *f"--user default on nopass {rules}".split()) as port:
        found = await doctor.check_redis(f"redis://127.0.0.1:{port}")
    assert {it.verdict for it in found} == {"ok"}
