"""Calling the bot where no debate is: a mention, a command, a direct message or the menu."""

import pytest

from bcrew.i18n import error_text, tr
from bcrew_adapters.chat.platform import Post
from bcrew_engine.debate.events import DebateOpened, Rules
from bcrew_engine.errors import BadInput, Unavailable
from standins.debates import until
from standins.slack_handlers import DEVIL
from standins.slack_workspace import BOT_USER

pytestmark = pytest.mark.usefixtures("platform")


@pytest.fixture
def join(chat, handlers):
    async def join(root):
        """Call the bot to a thread, and store a debate there."""
        await chat.reply(root, f"{chat.mention_bot()} settle this")
        call = handlers.called.pop()
        handlers.debates[call.thread] = DebateOpened(
            topic="Vans?", crew=(DEVIL,), rules=Rules(), opener=call.author
        ).model_copy(update={"thread": call.thread, "called_by": call.id})
        return call.thread

    return join


@pytest.mark.parametrize("first_manifest", [False, True])
async def test_a_mention_in_a_channel_is_one_call(chat, handlers, first_manifest):
    if first_manifest:
        chat.workspace.install_first_manifest()
    id = await chat.say(f"{chat.mention_bot()}: vans or bikes?")
    [call] = handlers.called
    assert (call.id, call.thread.id, call.where) == (id, id, "channel")
    assert (call.text, call.to_bot, call.author.name) == ("vans or bikes?", True, "Mina")


async def test_the_mention_that_invites_the_bot_is_a_call(chat, handlers):
    chat.workspace.channels[chat.channel_id].joined = True
    event = {"type": "app_mention", "ts": "1.5", "user": "U1", "text": f"<@{BOT_USER}> vans?"}
    await chat.emit(chat.channel_id, event)
    assert [call.text for call in handlers.called] == ["vans?"]


async def test_a_mention_that_failed_is_heard_when_slack_resends_it(chat, handlers):
    chat.workspace.channels[chat.channel_id].joined = True
    event = {"ts": "1.5", "user": "U1", "text": f"<@{BOT_USER}> vans?"}
    handlers.failure, chat.ack_deadline_s = Unavailable("store.down"), 0.3
    assert not await chat.emit(chat.channel_id, event)
    chat.violations.remove("events_api not acknowledged in time")
    handlers.failure, chat.ack_deadline_s = None, 3
    await chat.emit(chat.channel_id, event)
    assert len(handlers.called) == 1


async def test_a_mention_in_a_debate_is_one_message_and_no_call(chat, handlers, thread):
    await chat.reply(thread.id, f"{chat.mention_bot()} !bcrew export")
    assert [(it.text, it.to_bot) for it in handlers.received] == [("!bcrew export", True)]
    assert handlers.called == []


async def test_only_a_mention_or_a_command_is_a_call_in_peoples_talk(chat, handlers):
    root = await chat.start_thread()
    await chat.reply(root, "Vans.")
    await chat.reply(root, f"{chat.mention_bot()} beep", bot_id="B0OTHER")
    assert (handlers.called, "users.info" in chat.calls) == ([], False)

    await chat.say("!bcrew list")
    await chat.reply(root, "!bcrew usage")
    await chat.reply(root, chat.mention_bot())
    assert [(it.text, it.where, it.to_bot) for it in handlers.called] == [
        ("!bcrew list", "channel", False),
        ("!bcrew usage", "thread", False),
        ("", "thread", True),
    ]


async def test_everything_in_a_direct_message_is_for_the_bot(chat, handlers):
    root = await chat.direct("Hello")
    await chat.reply(root, "Vans or bikes?")
    first, reply = handlers.called
    assert (first.where, first.thread.id, first.text) == ("direct", root, "Hello")
    assert (reply.where, reply.thread, reply.to_bot) == ("thread", first.thread, True)


async def test_the_menu_calls_with_the_chosen_message_and_whoever_chose_it(chat, handlers):
    root = await chat.start_thread()
    chosen = await chat.reply(root, "Vans <3", user="Jo", files={"vans.md": b"Two."})
    use = await chat.use_menu(root, chosen, user="Sam")
    await chat.use_menu(root, chosen, user="Sam")
    await until(lambda: len(handlers.called) == 2)
    call, again = handlers.called
    assert (call.where, call.thread.id, call.author.name) == ("menu", root, "Sam")
    assert (call.text, [it.name for it in call.uploads]) == ("Vans <3", ["vans.md"])
    assert len({call.id, again.id, chosen}) == 3
    await call.tell_privately("**No** <!here>")
    assert (use.private, chat.posts(root), chat.pings) == (["*No* <!here>"], [], [])


async def test_the_menu_in_a_debate_is_a_message_in_it(chat, handlers, thread):
    await chat.use_menu(thread.id, await chat.reply(thread.id, "Vans."))
    await until(lambda: len(handlers.received) == 2)
    assert (handlers.received[1].where, handlers.called) == ("menu", [])


async def test_the_bot_joins_a_public_channel_to_open_a_thread(chat, handlers, platform):
    root = await chat.start_thread()
    chat.workspace.channels[chat.channel_id].joined = False
    await chat.use_menu(root)
    [call] = await until(lambda: handlers.called)
    await platform.open_thread(call, "Vans?")
    await platform.respond(call, Post("1", "Here."))
    assert [post.text for post in chat.answers_to(root)] == ["Here."]


@pytest.mark.parametrize(
    ("channel", "code"),
    [
        ("C0PRIVATE", "slack.not_invited"),
        ("D0DIRECT", "slack.direct_message"),
        ("C0GROUPDM", "slack.direct_message"),
    ],
)
async def test_a_thread_that_the_bot_cannot_read_is_refused_with_the_fix(
    chat, handlers, platform, channel, code
):
    root = await chat.start_thread(channel=channel)
    handlers.called.clear()
    chat.workspace.channels[channel].joined = False
    await chat.use_menu(root)
    [call] = await until(lambda: handlers.called)
    for attempt in (platform.open_thread(call, "Vans?"), platform.read_thread(call.thread, 5)):
        with pytest.raises(BadInput) as caught:
            await attempt
        assert error_text(caught.value) == tr(code, bot="Brainstorm Crew")


async def test_no_thread_is_opened_under_a_deleted_message(chat, handlers, platform):
    await chat.delete_thread(await chat.say(f"{chat.mention_bot()} vans?"))
    with pytest.raises(BadInput) as caught:
        await platform.open_thread(handlers.called[0], "Vans?")
    assert caught.value.code == "slack.message_gone"


async def test_a_thread_is_read_with_names_and_other_apps_but_not_our_posts(chat, platform, join):
    chat.workspace.page_size = 2
    root = await chat.start_thread("Vans?")
    card = {"title": "Build failed", "fields": [{"title": "Branch", "value": "main"}]}
    await chat.reply(root, "", bot_id="B0CI", bot_profile={"name": "CI"}, attachments=[card])
    await chat.reply(root, "Jo joined", subtype="channel_join")
    await chat.reply(root, "Bikes.", user="Jo")
    thread = await join(root)
    await platform.send(thread, Post("1", "Ours.", DEVIL))
    said = [
        ("Mina", "Vans?"),
        ("CI", "Build failed\nBranch: main"),
        ("Jo", "Bikes."),
        ("Mina", "settle this"),
    ]
    for most in (200, 2):
        read = await platform.read_thread(thread, most)
        assert [(it.author.name, it.text) for it in read] == said[-most:]


async def test_a_joined_threads_root_is_edited_and_erased_like_any_reply(chat, handlers, join):
    root = await chat.start_thread("We have 3 vans.")
    thread = await join(root)
    await chat.edit_reply(root, "We have 3 vans.", "We have 13 vans.")
    assert [(it.id, it.text) for it in handlers.edited] == [(root, "We have 13 vans.")]
    await chat.delete_thread(root)
    assert (handlers.deleted, handlers.closed) == ([(thread, root)], [thread])


async def test_the_outcome_is_never_written_over_a_persons_message(chat, handlers, platform, join):
    thread = await join(await chat.start_thread())
    await platform.update_first_post(handlers.debates[thread], "Vans.")
    assert "chat.update" not in chat.calls
