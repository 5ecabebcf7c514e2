import asyncio
import logging
import traceback

import pytest

from bcrew.i18n import error_text, in_language
from bcrew_adapters.chat.platform import Post
from bcrew_adapters.discord import app
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from standins.debates import until
from standins.discord_state import Refusal


async def refusal(run):
    with pytest.raises(BcrewError) as caught:
        async with run:
            pytest.fail("it connected")
    return caught.value


async def test_start_registers_the_command_and_exit_leaves_nothing_behind(bot, chat, caplog):
    async with bot():
        command, menu = chat.state.commands
        assert (menu["name"], menu["type"]) == ("Brainstorm this", 3)
    options = [(option["name"], option["required"]) for option in command["options"]]
    assert (command["name"], command["integration_types"]) == ("brainstorm", [0])
    assert options == [("topic", False), ("agents", False), ("turns", False), ("mode", False)]
    assert caplog.text == ""
    await until(lambda: not chat.gateway.ready)
    assert not [task for task in asyncio.all_tasks() if "DiscordClient" in repr(task.get_coro())]


async def test_without_a_gateway_setting_its_address_comes_from_the_api(bot, chat):
    async with bot(gateway_url=None):
        assert "get_gateway" in chat.http.calls
        assert chat.gateway.identifies == 1


async def test_the_bot_starts_even_if_registering_the_command_fails(bot, chat, caplog):
    chat.http.faults["sync_commands"] = [Refusal(400, 30034, "Too many creates today")]
    async with bot():
        assert await (await chat.brainstorm("Bikes?")).thread()
    assert "Too many creates today" in caplog.text


@pytest.mark.parametrize("token", ["wrong-secret", "wrong\nsecret", "wrong-secret-토큰"])
async def test_a_bad_token_is_named_but_not_shown(bot, token):
    error = await refusal(bot(token=token))
    assert isinstance(error, BadInput)
    assert "DISCORD_BOT_TOKEN" in error_text(error)
    assert "secret" not in error_text(error)


async def test_a_missing_intent_is_found_without_spending_an_identify(bot, chat):
    chat.state.content_intent = False
    assert "Message Content Intent" in error_text(await refusal(bot()))
    assert chat.gateway.identifies == 0


async def test_an_interactions_endpoint_url_stops_the_start_with_the_fix(bot, chat):
    chat.state.interactions_url = "http://127.0.0.1/interactions"
    assert "Interactions Endpoint URL" in error_text(await refusal(bot()))


@pytest.mark.parametrize(("setting", "scheme"), [("api_url", "http"), ("gateway_url", "ws")])
async def test_an_unreachable_discord_gives_one_clear_error(
    bot, closed_port, setting, scheme, caplog
):
    error = await refusal(bot(**{setting: f"{scheme}://127.0.0.1:{closed_port}"}))
    assert isinstance(error, Unavailable)
    assert error_text(error).startswith("Discord could not be reached")
    assert caplog.text == ""


async def test_an_address_that_is_not_the_api_is_explained(bot, chat):
    error = await refusal(bot(api_url=chat.env["DISCORD_API_URL"].removesuffix("/v10")))
    assert "DISCORD_API_URL" in error_text(error)


async def test_a_gateway_that_never_gets_ready_is_given_up(bot, chat, monkeypatch):
    async def stay_silent(*_):
        chat.gateway.identifies += 1

    async def prepare_then_hurry(*arguments, prepare=app._prepare):
        await prepare(*arguments)
        monkeypatch.setattr(app, "_START_S", 0.05)

    monkeypatch.setattr(chat.gateway, "_identify", stay_silent)
    monkeypatch.setattr(app, "_prepare", prepare_then_hurry)
    assert (await refusal(bot())).code == "discord.unreachable"


@pytest.mark.parametrize(("close", "code"), [(4004, "bad_token"), (4014, "no_intent")])
async def test_a_permanent_disconnect_stops_the_bot_with_the_cause(bot, chat, close, code):
    async def serve():
        async with bot():
            await asyncio.Event().wait()

    serving = asyncio.create_task(serve())
    await chat.connected()
    await chat.gateway.hang_up(close)
    with pytest.raises(BadInput, match=code):
        await serving


async def test_a_dropped_gateway_is_resumed(chat, handlers, thread):
    await chat.gateway.hang_up(4000)
    await chat.connected()
    await chat.reply(thread.id, "Still there?")
    assert (await until(lambda: handlers.received))[0].text == "Still there?"
    assert chat.gateway.identifies == 1


async def test_a_timeout_inside_the_connect_block_is_not_reported_as_discords(bot):
    with pytest.raises(TimeoutError):
        async with bot():
            raise TimeoutError


async def test_no_token_or_message_reaches_a_log_an_error_or_an_id(
    bot, chat, handlers, devil, caplog
):
    caplog.set_level(logging.DEBUG)
    async with bot() as platform:
        await chat.brainstorm("Confidential topic")
        await chat.reply(await chat.start_thread(), "Confidential lunch")
        post_id = await platform.send(handlers.threads[0], Post("a", "Confidential", devil))
        chat.http.faults["execute_webhook"] = [None]
        with pytest.raises(Unavailable) as caught:
            await platform.send(handlers.threads[0], Post("b", "Two", devil))
    assert "Confidential" not in caplog.text
    assert "-secret-" not in caplog.text + post_id + str(traceback.format_exception(caught.value))


async def test_the_commands_descriptions_can_be_registered_in_korean(bot, chat):
    with in_language("", "Korean"):
        async with bot():
            assert "토론" in chat.state.commands[0]["description"]


async def test_a_restart_loop_stops_short_of_losing_the_token(bot, chat):
    chat.state.identifies_left = 50
    assert "again in 3 h" in error_text(await refusal(bot(gateway_url=None)))
    assert chat.gateway.identifies == 0


async def test_connected_follows_the_gateway(bot, chat, monkeypatch):
    back, answer = asyncio.Event(), chat.gateway._answer

    async def answer_later(*arguments, **frame):
        await back.wait()
        await answer(*arguments, **frame)

    async with bot() as platform:
        assert platform.connected
        await chat.connected()
        monkeypatch.setattr(chat.gateway, "_answer", answer_later)
        await chat.gateway.hang_up(4000)
        await until(lambda: not platform.connected)
        back.set()
        await until(lambda: platform.connected)
    assert not platform.connected
