"""The audit that the replica tests and the soak rely on must notice losses and duplicates."""

from copy import copy
from types import SimpleNamespace

from bcrew.i18n import tr
from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.debate import events as e
from standins.audit import ENDED, audit, audit_deleted, speech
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


async def test_the_audit_counts_commands_that_are_not_answered_exactly_once(chat, models, home):
    models.script = lambda it: lively(it) if it.is_bid or it.is_form else speech()
    async with serving(chat):
        thread = await open_thread(chat, agents="devil,tech", turns=1)
        await says(chat, thread, "Go on, or sum up?")
        texts = "export", "status", "add pm", "add a baker with 2 ovens", "plan"
        commands = {await chat.reply(thread, f"!bcrew {it}"): it for it in texts}
        await says(chat, thread, "end the debate first")
    async with open_sqlite(home / "sessions.db") as store:
        [debate_id] = await store.sessions()
        log = await store.read(debate_id)
    posts, files = chat.posts(thread), chat.files(thread)

    def count(log=log, commands=commands, **shown):
        result = audit(
            showing(**{"posts": posts, "files": files} | shown), "", log, (), 0, commands
        )
        return result.lost.total(), result.doubled.total()

    assert (count(), len(posts), len(files)) == ((0, 0), 6, 1)
    for post in posts:
        assert count(posts=[it for it in posts if it is not post]) == (1, 0)
        assert count(posts=[*posts, post]) == (0, 1)
    assert count(posts=[*posts[:-1], posts[2]]) == (1, 1)
    assert (count(files=[]), count(files=files * 2)) == ((1, 0), (0, 1))
    assert count(commands=commands | {"unheard": "status"}) == (1, 0)
    for joined in (it for it in log if isinstance(it, e.AgentJoined)):
        assert count(log=[*log, joined], posts=[*posts, posts[3]]) == (0, 1)


def test_the_audit_of_a_deleted_debate_wants_one_response_and_no_speech_twice():
    def count(*texts):
        result = audit_deleted(showing([SimpleNamespace(text=it) for it in texts]), "")
        return result.lost.total(), result.doubled.total()

    said, erased = speech(), tr("chat.deleted")
    assert (count(said, erased), count(said)) == ((0, 0), (1, 0))
    assert count(said, erased, erased) == count(said, said, erased) == (0, 1)


def showing(posts, files=()):
    return SimpleNamespace(posts=lambda _: posts, files=lambda _: files)
