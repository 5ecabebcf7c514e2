from standins.discord import until


async def test_a_file_without_text_is_heard_and_fetched_only_when_asked(chat, handlers, thread):
    await chat.reply(thread.id, "", files={"plan.md": b"Two bikes."})
    [message] = await until(lambda: handlers.heard)
    [upload] = message.uploads
    assert (upload.name, upload.size, chat.downloads) == ("plan.md", 10, 0)
    assert (await upload.fetch(100), await upload.fetch(3)) == (b"Two bikes.", b"Two")
