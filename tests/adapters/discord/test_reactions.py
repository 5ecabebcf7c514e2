import pytest

from bcrew_adapters.chat.platform import Button, Post
from standins.debates import until
from standins.discord_http import RateLimit
from standins.discord_state import Refusal


async def acknowledged(platform, chat, handlers, thread, text):
    await chat.reply(thread.id, text)
    await until(lambda: handlers.received and handlers.received[-1].text == text)
    await platform.acknowledge(handlers.received[-1])


async def test_a_reply_gets_a_reaction_and_a_click_none(platform, chat, handlers, thread):
    await platform.send(thread, Post("a", "Go on?", buttons=(Button("Sum up", "!bcrew end"),)))
    await chat.click(thread.id, "Sum up")
    await platform.acknowledge((await until(lambda: handlers.received))[0])
    await acknowledged(platform, chat, handlers, thread, "Rain?")
    await until(lambda: chat.reactions(thread.id) == {"Rain?": ["👀"]})
    assert chat.http.calls.count("add_reaction") == 1


@pytest.mark.parametrize("chat", [{"reaction": RateLimit(1, 20)}], indirect=True)
async def test_a_rate_limit_on_reactions_holds_nothing_up(
    platform, chat, handlers, thread, monkeypatch
):
    monkeypatch.setattr("bcrew_adapters.discord.handlers._FINISH_S", 0)
    for text in ("One", "Two"):
        await acknowledged(platform, chat, handlers, thread, text)
    await platform.send(thread, Post("a", "An answer"))
    await until(lambda: chat.reactions(thread.id) == {"One": ["👀"], "Two": []})


@pytest.mark.parametrize("missing_permissions", ["add_reactions", "read_message_history"])
async def test_a_channel_that_refuses_reactions_is_tried_only_once(
    bot, chat, handlers, missing_permissions, caplog
):
    chat.state.permissions.remove(missing_permissions)
    async with bot() as platform:
        await chat.brainstorm("Bikes?")
        (thread,) = handlers.threads
        await acknowledged(platform, chat, handlers, thread, "One")
        await until(lambda: int(thread.channel) in platform._no_reactions)
        await acknowledged(platform, chat, handlers, thread, "Two")
    assert (chat.http.calls.count("add_reaction"), caplog.text) == (1, "")


async def test_a_failed_reaction_to_a_deleted_reply_does_not_stop_later_reactions(
    platform, chat, handlers, thread
):
    chat.http.faults["add_reaction"] = [Refusal(404, 10008, "Unknown Message")]
    for text in ("One", "Two"):
        await acknowledged(platform, chat, handlers, thread, text)
    await until(lambda: chat.reactions(thread.id) == {"One": [], "Two": ["👀"]})
