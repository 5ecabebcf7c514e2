import asyncio
import logging
import os
import re
import traceback

import pytest

from bcrew.i18n import error_text, tr
from bcrew_adapters.chat.platform import Button, Post
from bcrew_adapters.slack import app, socket_mode
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from standins.debates import until
from standins.slack import APP_TOKEN, BOT_TOKEN, SlackServer


async def failure_of(connecting) -> BcrewError:
    with pytest.raises(BcrewError) as caught:
        await connecting.__aenter__()
    shown = error_text(caught.value) + "".join(traceback.format_exception(caught.value))
    assert "stand-in" not in shown
    return caught.value


@pytest.mark.parametrize(
    ("tokens", "code"),
    [
        ({"bot_token": "xoxb-old-stand-in"}, "slack.bad_bot_token"),
        ({"bot_token": "xoxe.xoxb-1-stand-in"}, "slack.rotating_token"),
        ({"bot_token": "xoxp-stand-in-user"}, "slack.bad_bot_token"),
        ({"bot_token": "xoxb-stand-in\nbot"}, "slack.bad_bot_token"),
        ({"app_token": "xapp-old-stand-in"}, "slack.bad_app_token"),
        ({"app_token": ""}, "slack.bad_app_token"),
        ({"bot_token": APP_TOKEN, "app_token": BOT_TOKEN}, "slack.swapped_tokens"),
    ],
)
async def test_a_wrong_token_is_named_but_not_shown(bot, tokens, code):
    error = await failure_of(bot(**tokens))
    assert (type(error), error.code) == (BadInput, code)


async def test_slack_being_down_fails_the_start(bot):
    async with SlackServer() as gone:
        url = gone.env["SLACK_API_URL"]
    error = await failure_of(bot(api_url=url))
    assert (type(error), error.code) == (Unavailable, "slack.unreachable")


@pytest.mark.parametrize("status", [200, 503])
async def test_a_server_that_is_not_slack_fails_the_start(chat, bot, status):
    chat.faults["auth.test"] = [status]
    assert (await failure_of(bot())).code == "slack.unreachable"


async def test_a_blocked_socket_fails_the_start_after_a_timeout(chat, bot, monkeypatch, caplog):
    monkeypatch.setattr(socket_mode, "CONNECT_TIMEOUT_S", 1)
    chat.socket_url = chat.socket_url.replace("/link", "/blocked")
    assert (await failure_of(bot())).code == "slack.no_socket"
    assert "Failed to connect" in caplog.text
    assert "one-time-secret" not in caplog.text


async def test_other_slack_environment_variables_are_ignored(
    chat, handlers, bot, monkeypatch, caplog
):
    for name in ("CLIENT_ID", "CLIENT_SECRET", "BOT_TOKEN", "APP_TOKEN", "SIGNING_SECRET"):
        monkeypatch.setenv(f"SLACK_{name}", "stray")
    monkeypatch.setenv("SLACK_API_URL", f"{chat.url}/stray/")
    async with bot():
        await chat.brainstorm("Bicycles?")
        await until(lambda: handlers.debates)
    assert os.environ["SLACK_CLIENT_ID"] == "stray"
    assert caplog.text == ""


async def test_debug_logs_hold_no_token_and_no_text(chat, bot, caplog):
    caplog.set_level(logging.DEBUG)
    async with bot():
        thread = await (await chat.brainstorm("confidential")).thread()
        await chat.reply(thread, "confidential")
        await chat.emit("C0GENERAL", {"user": "U1", "ts": "1.1", "text": "confidential"})
    assert not re.search("confidential|stand-in", caplog.text)


async def test_exit_finishes_accepted_events_and_leaves_no_task_or_socket(
    chat, handlers, bot, caplog
):
    async with bot():
        thread = await (await chat.brainstorm("Bicycles?")).thread()
        await until(lambda: handlers.debates)
        handlers.store_is_up.clear()
        replying = asyncio.create_task(chat.reply(thread, "Last words"))
        await until(lambda: handlers.asked)
        handlers.store_is_up.set()
    assert [message.text for message in handlers.received] == ["Last words"]
    await replying
    await until(lambda: not chat.connections and not sdk_tasks())
    assert caplog.text == ""


async def test_exit_gives_up_on_work_that_hangs(chat, handlers, bot, monkeypatch):
    monkeypatch.setattr(app, "CLOSING_GRACE_S", 0)
    handlers.store_is_up.clear()
    async with bot():
        await (await chat.brainstorm("Bicycles?")).thread()
    await until(lambda: not sdk_tasks())
    assert not handlers.debates


def sdk_tasks():
    files = [task.get_coro().cr_code.co_filename for task in asyncio.all_tasks()]
    return [file for file in files if re.search("slack_sdk|slack_bolt|bcrew_adapters", file)]


async def test_replies_arrive_after_slack_renews_the_socket(chat, handlers, thread):
    await chat.refresh()
    await chat.reply(thread.id, "Still there?")
    assert [message.text for message in handlers.received] == ["Still there?"]


async def test_a_button_works_after_a_restart(chat, handlers, bot):
    async with bot() as platform:
        await chat.brainstorm("Bicycles?")
        [thread] = await until(lambda: handlers.debates)
        await platform.send(thread, Post("1", "Paused.", buttons=(Button("Sum up", "!bcrew end"),)))
    async with bot():
        await chat.connected()
        await chat.click(thread.id, "Sum up")
        await chat.click(thread.id, "Sum up")
    first, second = handlers.received
    assert (first.text, first.thread, first.author.name) == ("!bcrew end", thread, "Mina")
    assert first.click
    assert first.id != second.id


async def test_connected_follows_the_state_of_the_socket(chat, bot):
    async with bot() as platform:
        assert platform.connected
        chat.faults["apps.connections.open"], chat.retry_after_s = [429], 60
        await chat.hang_up()
        await until(lambda: not platform.connected)


async def test_each_missing_scope_is_logged_at_the_start_with_its_fix(chat, bot, caplog):
    chat.workspace.scopes -= {"files:write", "reactions:write"}
    async with bot():
        fixes = [tr("slack.lacks_files_write"), tr("slack.lacks_reactions_write")]
        assert caplog.messages == fixes


async def test_a_refused_socket_address_is_not_tried_again(chat, handlers, platform, thread):
    platform._socket.ping_interval = 0.05
    good, chat.socket_url = chat.socket_url, chat.socket_url.replace("one-time-secret", "stale")
    await chat.hang_up()
    await until(lambda: chat.calls.count("apps.connections.open") > 2)
    chat.socket_url = good
    await until(lambda: platform.connected and chat.connections)
    await chat.reply(thread.id, "Still there?")
    assert [message.text for message in handlers.received] == ["Still there?"]


async def test_a_revoked_app_token_is_named_as_why_the_socket_is_down(chat, platform):
    chat.faults["apps.connections.open"] = ["invalid_auth"] * 10
    await chat.hang_up()
    await until(lambda: platform.problem == "app token refused")
