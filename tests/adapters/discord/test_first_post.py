import pytest

from standins.discord_state import Refusal


@pytest.mark.parametrize("topic", ["Bikes?", "*" * 250, "b" * 500, "b" * 501, "*🚲" * 2000])
@pytest.mark.parametrize("welcome", ["Reply to join in.", "A large crew. " * 300])
async def test_an_outcome_replaces_the_welcome(platform, chat, handlers, topic, welcome):
    handlers.welcome = welcome
    thread = await (await chat.brainstorm(topic)).thread()
    for outcome in ("**Vans** win.", "🥇" * 600):
        await platform.update_first_post(handlers.opened[0], outcome)
        first = chat.first_post(thread)
        assert "".join(first.text.split()) == "".join((topic + outcome).split())
        assert first.footnote == f"Opened by {chat.mention('Mina')}"
    assert (chat.pings, chat.posts(thread)) == (["Mina"], [])


async def test_after_a_restart_the_outcome_keeps_the_language_and_pings_nobody(bot, chat, handlers):
    async with bot():
        thread = await (await chat.brainstorm("자전거로 배달할까요?")).thread()
    byline = chat.first_post(thread).footnote
    await chat.archive(thread)
    async with bot() as platform:
        await platform.update_first_post(
            handlers.opened[0], f"@everyone {chat.mention('Jo')} https://a.example"
        )
    assert chat.first_post(thread).text.endswith("https://a.example")
    assert chat.first_post(thread).footnote == byline == f"{chat.mention('Mina')} 님이 시작했습니다"
    assert chat.pings == ["Mina"]


async def test_a_first_post_that_cannot_be_edited_is_not_an_error(platform, chat, handlers, thread):
    (opened,) = handlers.opened
    await platform.update_first_post(
        opened.model_copy(update={"first_post_id": ""}), "Stored earlier"
    )
    chat.http.faults["edit_message"] = [Refusal(400, 30046, "Too many edits of old messages")]
    await platform.update_first_post(opened, "Over the quota")
    await chat.archive(thread.id, lock=True)
    await platform.update_first_post(opened, "Locked")
    assert chat.first_post(thread.id).text.endswith("to join in.")
