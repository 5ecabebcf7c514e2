"""The audit that the replica tests and the soak rely on must notice losses and duplicates."""

from copy import copy

from bcrew_adapters.store.sqlite import open_sqlite
from standins.audit import ENDED, audit, speech
from standins.bcrew import lively
from standins.serving import open_thread, says, serving


async def test_the_audit_counts_every_missing_repeated_or_truncated_message(chat, models, home):
    models.script = lambda it: lively(it) if it.is_bid or it.is_form else speech()
    async with serving(chat):
        thread = await open_thread(chat, agents="devil,tech", turns=2)
        await says(chat, thread, "Go on, or sum up?")
        await chat.reply(thread, "// Noted")
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, ENDED)
    async with open_sqlite(home / "sessions.db") as store:
        [debate_id] = await store.sessions()
        log = await store.read(debate_id)

    def count(posts=None, files=None, sent=("// Noted",)):
        seen = copy(chat)
        seen.posts = lambda _: chat.posts(thread) if posts is None else posts
        seen.files = lambda _: chat.files(thread) if files is None else files
        result = audit(seen, thread, log, sent)
        return result.lost.total(), result.doubled.total(), result.in_order

    posts = chat.posts(thread)
    assert (count(), len(posts)) == ((0, 0, True), 8)
    for post in posts:
        assert count([it for it in posts if it is not post]) == (1, 0, True)
        assert count([*posts, post]) == (0, 1, True)
    half = type("Half", (), {"name": "Devil", "text": posts[0].text[:12]})
    assert count([half, *posts[1:]]) == (1, 1, True)
    assert count(posts[::-1]) == (0, 0, False)
    assert (count(files=[]), count(files=chat.files(thread) * 2)) == ((1, 0, True), (0, 1, True))
    assert (count(sent=["// Noted", "More"]), count(sent=[])) == ((1, 0, True), (0, 1, True))
