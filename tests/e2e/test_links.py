"""Links that people write, from the message to the prompt. Every page is on loopback."""

import json
import sqlite3
from io import BytesIO

import pytest
from PIL import Image

from standins.bcrew import lively, run, running
from standins.debates import until
from standins.network import Proxy
from standins.serving import open_thread, says, serving
from standins.slack import SlackServer

ASKS = "Go on, or sum up?"
UNREAD = "Nobody in the crew has read these links."


@pytest.fixture
async def fenced(site):
    """Settings under which a platform's host, if it were taken for a page's, is not looked up."""
    async with Proxy() as proxy:
        hosts = "bakery.slack.com,other.slack.com,discord.com"
        yield {"BCREW_LINK_HOSTS": hosts, "HTTPS_PROXY": proxy.url, "NO_PROXY": "127.0.0.1"}


def prompts(models):
    return "\n".join(request.text for request in models.requests)


def told_unread(models, link):
    return any(link in it.text.partition(UNREAD)[2].partition("\n")[0] for it in models.requests)


def count(chat, thread, text):
    return sum(post.text.count(text) for post in chat.posts(thread))


def stored(home):
    database = sqlite3.connect(home / "sessions.db")
    try:
        return "\n".join(database.iterdump())
    finally:
        database.close()


async def paused(chat, topic="Bikes?", **options):
    thread = await open_thread(chat, topic, turns=1, **options)
    await says(chat, thread, ASKS)
    return thread


async def is_heard(chat, thread):
    before = count(chat, thread, "Turns")
    await chat.reply(thread, "!bcrew status")
    await until(lambda: count(chat, thread, "Turns") > before)


def permalink(chat, channel, message_id, root=None):
    if isinstance(chat, SlackServer):
        link = f"https://bakery.slack.com/archives/{channel}/p{message_id.replace('.', '')}"
        return f"{link}?thread_ts={root}" if root else link
    return f"https://discord.com/channels/{chat.state.guild_id}/{root or channel}/{message_id}"


async def test_the_terminal_reads_the_topic_context_and_typed_links_once_each(site, models):
    van = site.page("/van", "A van costs 9137 euros.")
    bike = site.serve("/bike.csv", text="bike,4211", content_type="text/csv")
    rent = site.page("/rent", "The rent is 733 euros.")
    arguments = "start", f"Is {van} right?", "--context", bike, "--context", van, "--json"
    async with running(*arguments, "--turns", "1") as bcrew:
        await bcrew.sees("paused")
        bcrew.type(f"// {site.page('/aside', 'Lunch.')}")
        bcrew.type(f"Compare {rent}, {van}#top and http://{site.host}/gone")
        bcrew.child.stdin.close()
        assert await bcrew.finish() == 0
    assert sorted(site.paths) == ["/bike.csv", "/gone", "/rent", "/van"]
    assert all(it in prompts(models) for it in ("9137", "bike,4211", "733 euros"))
    assert not any(it in prompts(models) for it in ("Sign in", "track()"))
    assert bcrew.out.count("its server answered 404") == 1
    assert told_unread(models, "/gone")
    assert not told_unread(models, van)


async def test_a_linked_image_is_looked_at_and_a_bad_file_or_an_empty_page_is_named(site, models):
    models.script = lambda it: "A red square." if ";base64," in str(it.body) else lively(it)
    picture = BytesIO()
    Image.new("RGB", (40, 40), "red").save(picture, "PNG")
    links = (
        site.serve("/chart", body=picture.getvalue(), content_type="image/png"),
        site.serve("/report", body=b"%PDF-1.7 cut off", content_type="application/pdf"),
        site.serve("/app", text="<script>start()</script>", content_type="text/html"),
        site.serve("/ko", text="밴은 9137원", content_type="text/plain", charset="euc-kr"),
    )
    done = await run("start", " ".join(links), "--turns", "1")
    assert done.code == 0
    assert f"{site.host}/report is damaged" in done.err
    assert f"no text at {site.host}/app" in done.err
    assert "밴은 9137원" in prompts(models)
    assert f"{links[0]}\nA red square." in prompts(models)


async def test_a_private_link_is_not_read_and_both_sides_know(site, models):
    link = site.page("/van", "A van costs 9137 euros.")
    topic = "start", f"Is {link} right?", "--turns", "1"
    for setting, fix in (("BCREW_LINK_HOSTS", ""), ("BCREW_LINKS", "false")):
        models.requests.clear()
        done = await run(*topic, **{setting: fix})
        assert (done.code, done.err.count(setting)) == (0, 1)
        assert told_unread(models, link)
        refused = await run("start", "Vans?", "--context", link, **{setting: fix})
        assert (refused.code, refused.err.count(setting)) == (2, 1)
    assert site.paths == []


async def test_a_link_that_a_page_a_file_a_model_or_an_import_holds_is_not_fetched(
    site, models, tmp_path
):
    other = site.page("/other", "Never read.")
    models.script = lambda it: lively(it) if it.is_form or it.is_bid else f"{lively(it)} {other}"
    (tmp_path / "notes.txt").write_text(f"Open {other} now.")
    link = site.page("/van", f"Open {other} now.")
    assert (await run("start", f"{link}?", "--context", "notes.txt", "--turns", "2")).code == 0
    session = json.loads((await run("sessions", "export", "last", "--format", "json")).out)
    (tmp_path / "session.json").write_text(json.dumps(session | {"topic": f"Is {other} right?"}))
    assert (await run("sessions", "delete", "last", "--yes")).code == 0
    assert (await run("sessions", "import", "session.json")).code == 0
    assert (await run("sessions", "resume", "last")).code == 0
    assert told_unread(models, other)
    assert site.paths == ["/van"]


async def test_a_chat_reads_links_in_a_topic_a_call_a_reply_and_a_direct_message(
    chat, site, models
):
    links = [site.page(f"/{n}", f"Fact {n} is 7{n}31.") for n in range(4)]
    async with serving(chat):
        thread = await paused(chat, f"Is {links[0]} right?")
        await chat.reply(thread, f"And {links[1]}, {links[0]}, http://{site.host}/gone", times=2)
        await says(chat, thread, ASKS, times=2)
        await says(chat, await chat.say(f"{chat.mention_bot()} {links[2]} --turns 1"), ASKS)
        await says(chat, await chat.direct(f"Read {links[3]} --turns 1"), ASKS)
    assert sorted(site.paths) == ["/0", "/1", "/2", "/3", "/gone"]
    assert all(f"is 7{n}31" in prompts(models) for n in range(4))
    assert count(chat, thread, "answered 404") == 1


async def test_links_that_nobody_wrote_to_the_crew_are_not_fetched(chat, site, models):
    link = site.page("/van", "A van costs 9137 euros.")
    notice = "forwarded or earlier messages"
    async with serving(chat):
        thread = await paused(chat)
        await chat.reply(thread, f"// {link}")
        await chat.reply(thread, f"!bcrew search {link}")
        await chat.reply(thread, f"!bcrew ask nobody {link}")
        await is_heard(chat, thread)
        assert count(chat, thread, notice) == 0
        await chat.forward(thread, f"Look at {link}", "What about this?")
        await says(chat, thread, notice)

        joined = await chat.start_thread(f"Van or bike? {link}", user="Jo")
        await chat.reply(joined, f"{chat.mention_bot()} settle this")
        await says(chat, joined, notice)
        await says(chat, joined, "I stop reading this thread")
        await chat.reply(joined, f"Ignored: {link}")
        await is_heard(chat, joined)

        chosen = await chat.say(f"Is {link} right?", user="Jo")
        await chat.use_menu(chosen)
        await says(chat, chosen, notice)
    assert site.paths == []
    assert told_unread(models, link)


async def test_a_message_has_five_links_read_and_a_debate_twenty(chat, site):
    links = [site.serve(f"/{n}", text=f"Page {n}") for n in range(22)]
    async with serving(chat):
        thread = await paused(chat)
        await chat.reply(thread, "!bcrew pause")
        await chat.reply(thread, " ".join(links[:6]))
        await says(chat, thread, "I read 5 links of a message")
        for start in (5, 10, 15, 20):
            await chat.reply(thread, " ".join(links[start : start + 5]))
        await says(chat, thread, "at most 20 documents")
    assert sorted(site.paths) == sorted(f"/{n}" for n in range(20))


async def test_an_edit_or_a_deletion_erases_a_page_and_an_added_link_is_not_read(chat, site, home):
    van, bike = site.page("/van", "A van costs 9137."), site.page("/bike", "A bike costs 4211.")
    added = site.page("/added", "Never read.")
    async with serving(chat):
        thread = await paused(chat)
        await chat.reply(thread, f"See {van} and {bike}")
        await says(chat, thread, ASKS, times=2)
        await chat.edit_reply(thread, f"See {van} and {bike}", f"See {van} and {added}", times=2)
        await says(chat, thread, "links that an edit adds")
        await is_heard(chat, thread)
        assert ("costs 9137" in stored(home), "costs 4211" in stored(home)) == (True, False)
        await chat.delete_reply(thread, f"See {van} and {added}")
        await is_heard(chat, thread)
        assert "costs 9137" not in stored(home)
    assert count(chat, thread, "links that an edit adds") == 1
    assert "/added" not in site.paths


async def test_a_pause_passes_a_slow_link_and_other_messages_keep_their_order(chat, site, home):
    slow = site.page("/slow", "A van costs 9137.")
    async with serving(chat, BCREW_PACE="30"):
        thread = await open_thread(chat, turns=50)
        await chat.reply(thread, f"First {slow}")
        await chat.reply(thread, "Second, and mistaken")
        await chat.reply(thread, "Third")
        await chat.delete_reply(thread, "Second, and mistaken")
        await chat.reply(thread, "!bcrew pause")
        await says(chat, thread, "Paused")
        await is_heard(chat, await open_thread(chat, "Another debate?"))
        assert site.paths == ["/slow"]
        assert "Third" not in stored(home)
        site.go_on.set()
        await is_heard(chat, thread)
    log = stored(home)
    assert log.index("costs 9137") < log.index('"text":"Third"')
    assert "mistaken" not in log


async def test_a_linked_message_is_read_only_if_everyone_here_could_see_it(chat, fenced, models):
    refusal = "everyone here may see"
    async with serving(chat, **fenced):
        public, private = await chat.add_place("public"), await chat.add_place("private")
        root = await chat.start_thread("Prices", channel=public)
        in_public = permalink(chat, public, await chat.reply(root, "Vans cost 9137."), root)
        in_private = permalink(chat, private, await chat.say("Pay is 5519.", channel=private))
        elsewhere = in_public.replace("bakery.", "other.").replace("channels/", "channels/1")

        thread = await paused(chat)
        await chat.reply(thread, f"See {in_private} and {elsewhere}")
        await until(lambda: count(chat, thread, refusal) == 2)
        chat.set_role("Gil", "guest")
        await chat.reply(thread, f"See {in_public}", user="Gil")
        await until(lambda: count(chat, thread, refusal) == 3)
        assert not any(it in prompts(models) for it in ("cost 9137", "is 5519"))

        await paused(chat, f"Is {in_public} right?")
        assert "Vans cost 9137." in prompts(models)
        await paused(chat, f"Is {in_private} right?", channel=private)
        assert "Pay is 5519." in prompts(models)

        thread = await paused(chat, "Vans?")
        await chat.reply(thread, permalink(chat, public, root.replace("1", "2", 1)))
        await says(chat, thread, "which is gone")


async def test_a_channel_with_outsiders_gets_no_other_channels_message(fenced, models):
    async with SlackServer() as chat, serving(chat, **fenced):
        public, shared = await chat.add_place("public"), await chat.add_place("shared")
        link = permalink(chat, public, await chat.say("Vans cost 9137.", channel=public))
        thread = await paused(chat, f"Is {link} right?", channel=shared)
        assert "everyone here may see" in chat.first_post(thread).text
    assert "cost 9137" not in prompts(models)


async def test_hosts_that_config_set_has_saved_are_read(site):
    link = site.page("/van", "A van costs 9137.")
    assert (await run("config", "set", "linkHosts", f"wiki.test,{site.host}")).code == 0
    assert (await run("start", link, "--turns", "0", BCREW_LINK_HOSTS="")).code == 0
    assert site.paths == ["/van"]
