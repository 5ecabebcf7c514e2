import pytest

from bcrew_adapters.chat.surface import Button, Post
from standins.discord import until
from standins.discord_http import RateLimit
from standins.discord_world import Refusal


async def acknowledged(surface, chat, desk, thread, text):
    await chat.reply(thread.id, text)
    await until(lambda: desk.heard and desk.heard[-1].text == text)
    await surface.acknowledge(desk.heard[-1])


async def test_a_reply_gets_a_reaction_and_a_click_none(surface, chat, desk, thread):
    await surface.send(thread, Post("a", "Go on?", buttons=(Button("Sum up", "!bcrew end"),)))
    await chat.click(thread.id, "Sum up")
    await surface.acknowledge((await until(lambda: desk.heard))[0])
    await acknowledged(surface, chat, desk, thread, "Rain?")
    await until(lambda: chat.reactions(thread.id) == {"Rain?": ["👀"]})
    assert chat.front.calls.count("add_reaction") == 1


@pytest.mark.parametrize("chat", [{"reaction": RateLimit(1, 20)}], indirect=True)
async def test_a_rate_limit_on_reactions_holds_nothing_up(surface, chat, desk, thread, monkeypatch):
    monkeypatch.setattr("bcrew_adapters.discord.client._FINISH_S", 0)
    for text in ("One", "Two"):
        await acknowledged(surface, chat, desk, thread, text)
    await surface.send(thread, Post("a", "An answer"))
    await until(lambda: chat.reactions(thread.id) == {"One": ["👀"], "Two": []})


@pytest.mark.parametrize("lacking", ["add_reactions", "read_message_history"])
async def test_a_channel_that_allows_none_is_asked_once(bot, chat, desk, lacking, caplog):
    chat.world.permissions.remove(lacking)
    async with bot() as surface:
        await chat.brainstorm("Bikes?")
        (thread,) = desk.threads
        await acknowledged(surface, chat, desk, thread, "One")
        await until(lambda: int(thread.channel) in surface._no_reactions)
        await acknowledged(surface, chat, desk, thread, "Two")
    assert (chat.front.calls.count("add_reaction"), caplog.text) == (1, "")


async def test_a_reply_deleted_meanwhile_costs_no_later_reaction(surface, chat, desk, thread):
    chat.front.faults["add_reaction"] = [Refusal(404, 10008, "Unknown Message")]
    for text in ("One", "Two"):
        await acknowledged(surface, chat, desk, thread, text)
    await until(lambda: chat.reactions(thread.id) == {"One": [], "Two": ["👀"]})
