"""One suite for the index of every store."""

import asyncio
import json
import sqlite3
import unicodedata
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from bcrew.server.limits import erase_old
from bcrew_adapters.store.postings import BLOCK_SLOTS, BlockMatches, Indexed, place_of
from bcrew_adapters.store.redis import RedisStore, open_redis
from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_adapters.store.terms import Query, terms_of
from bcrew_engine.debate import events as e
from bcrew_engine.debate.reducer import replay
from bcrew_engine.errors import Unavailable
from bcrew_engine.ports import COPIES, TERMINAL, SessionInfo
from bcrew_engine.types import PastDecision, Person, Thread, Usage
from standins.debates import CREW, debate_of, opened, reply, speech
from standins.stores import redis_server

SAMPLES = Path(__file__).parents[2] / "samples"
TEAM = "slack:T1"
CALL = Usage(model="openai:big", input_tokens=90, output_tokens=10, cached_tokens=40)


def log_of(topic, answer="", choice="", *, workspace="T1", channel="C1", **fields):
    thread = Thread(platform="slack", workspace=workspace, channel=channel, id="1.2")
    log = [opened(topic=topic, thread=thread, crew=CREW[-1:], **fields)]
    if answer:
        log += [e.EndRequested(), *speech(CREW[-1].id, answer, kind="answer")]
        log += [e.DebateEnded(reason="user", summed_up=True)]
    return [*log, e.OutcomeDecided(choice=choice, by="Mina")] if choice else log


async def append(store, debate_id, *events):
    """As a runner does."""
    log = await store.read(debate_id)
    info = SessionInfo.of(replay(debate_id, [*log, *events]))
    await store.append(debate_id, events, info, epoch=await store.claim(debate_id), after=len(log))


async def reviewed(store, debate_id, text):
    review = reply(text, manner="review")
    await store.add(debate_id, review, key=review.message_id)
    return review.message_id


async def catch_up(store):
    await store.index.update(await store.index.backlog())


async def search(store, words, team=TEAM, channels=None, **options):
    return [
        hit.id for hit in (await store.index.matches(team, words, **options)).best(10, channels)
    ]


async def found(store, words, *more, **options):
    await catch_up(store)
    return await search(store, words, *more, **options)


async def dump(store):
    """Every key and value of Redis, or every byte of SQLite's file."""
    if not isinstance(store, RedisStore):
        return store._path.read_bytes().decode(errors="replace")
    client = store._client
    readers = {
        "string": client.get,
        "hash": client.hgetall,
        "set": client.smembers,
        "list": lambda key: client.lrange(key, 0, -1),
        "zset": lambda key: client.zrange(key, 0, -1),
    }
    return repr({key: await readers[await client.type(key)](key) for key in await client.keys()})


async def traces(store, words):
    """Those of the words, and of their terms, that the store still holds."""
    stored = await dump(store)
    return {it for it in (*words.split(), *terms_of(words)) if it in stored}


async def test_a_debate_is_found_by_its_topic_answer_outcome_and_review(store):
    debate_id = await store.create(log_of("Deliver by bicycle?"))
    await store.create(log_of("Which oven?", "The gas one."))
    assert await found(store, "bicycle") == [debate_id]
    assert await found(store, "bicycle", settled=True) == []

    await append(store, debate_id, *log_of("", "Lease two cargo trikes.")[2:])
    decided = e.OutcomeDecided(choice="A monthly pilot", by="Mina", owner="Joon")
    await store.add(debate_id, decided, key="decide")
    assert await store.index.outcomes() == {debate_id: decided}
    assert await found(store, "pilot", headings=True) == [debate_id]
    await reviewed(store, debate_id, "Rain ruined it")
    for word in ("trikes", "joon", "rain"):
        assert await found(store, word, settled=True) == [debate_id]
        assert await found(store, word, headings=True) == []
    [entry] = await store.index.entries(["unknown", debate_id])
    shown = entry.opened.topic, entry.answer, entry.choice, entry.owner, entry.turned_out
    assert shown == (
        "Deliver by bicycle?",
        "Lease two cargo trikes.",
        "A monthly pilot",
        "Joon",
        "Rain ruined it",
    )


async def test_a_word_is_found_in_its_other_forms(store):
    topics = {
        "How should we price the Café's boxes?": ["what did we decide about pricing?", "ＣＡＦＥ"],
        "구독 가격을 올려야 할까요?": ["가격", "우리가 가격에 대해 뭐라고 결정했지?"],
        "자전거배달은 어떨까": ["배달을", unicodedata.normalize("NFD", "자전거")],
        "빵을 더 구울까": ["빵", "빵은"],
        "대한항공 제휴": ["대한항공 마일리지"],
        "What did we do about it?": ["what did we do"],
        "来月の値上げについて": ["来月"],
    }
    ids = [await store.create(log_of(topic)) for topic in topics]
    for debate_id, queries in zip(ids, topics.values(), strict=True):
        for query in queries:
            assert await found(store, query) == [debate_id], query


async def test_rare_words_rank_first_then_topics_then_the_newest(store):
    in_topic = await store.create(log_of("Flour supplier"))
    older, newer = [await store.create(log_of("Costs", "Change the flour.")) for _ in range(2)]
    rare = await store.create(log_of("Bread", "Use spelt flour."))
    assert await found(store, "flour") == [in_topic, rare, newer, older]
    assert (await found(store, "spelt flour"))[0] == rare
    assert await found(store, None) == [rare, newer, older, in_topic]


def test_the_one_debate_with_a_rare_word_ranks_first_among_very_many_matches():
    blocks, rare = [{} for _ in range(30)], BLOCK_SLOTS + 5  # Its block is not in the sample.
    for slot in range(len(blocks) * BLOCK_SLOTS):
        terms = "flour bread spelt" if slot == rare else "flour bread"
        block, mark = place_of(slot)
        Indexed(TEAM, f"{slot:09}\t1\tC1\t{slot}\n", terms, "").post(blocks[block], mark)
    matches = BlockMatches(blocks, Query.of("bread flour spelt"), settled=False, headings=False)
    assert [hit.id for hit in matches.best(3)] == [str(rare)]
    assert matches.best(3, {"C2"}) == []


async def test_hidden_channels_neither_crowd_out_nor_reorder_the_visible(store):
    first, second = [await store.create(log_of(it)) for it in ("Merger talks", "Layoff talks")]
    assert await found(store, "merger layoff", channels={"C1"}) == [second, first]
    for _ in range(12):
        await store.create(log_of("Layoff list", channel="G2"))
    assert await found(store, "merger layoff", channels={"C1"}) == [second, first]
    assert await found(store, "merger layoff", channels=set()) == []
    assert (await store.index.matches(TEAM, "layoff")).channels == {"C1", "G2"}
    assert (await store.index.matches(TEAM, "merger")).channels == {"C1"}


async def test_each_team_finds_only_its_own_debates(store):
    discord = Thread(platform="discord", workspace="T1", channel="C1", id="1")
    nobody = Person(id="", name="User")
    logs = {
        TEAM: log_of("Pricing"),
        "slack:T1:0": log_of("Pricing", workspace="T1:0"),
        "discord:T1": [opened(topic="Pricing", thread=discord)],
        TERMINAL: [opened(topic="Pricing").model_copy(update={"opener": nobody})],
        COPIES: [opened(topic="Pricing")],
    }
    ids = {team: await store.create(log) for team, log in logs.items()}
    for words in ("pricing", None):
        for team, debate_id in ids.items():
            assert await found(store, words, team) == [debate_id]
        for stranger in ("", "slack:", "slack:*", "slack:%", "slack:T"):
            assert await found(store, words, stranger) == []
        assert set(await found(store, words, None)) == set(ids.values())


async def test_no_text_is_taken_for_syntax(store):
    plain = await store.create(log_of("Flour supplier"))
    texts = ["'; DROP TABLE postings; --", 'NEAR("x" y) OR z*', "]] redis.call('del') %1 \\ \t\n\0"]
    ids = [await store.create(log_of(text, text, text)) for text in texts]
    for debate_id, text in zip(ids, texts, strict=True):
        assert await found(store, text) == [debate_id]
    for query in ("", " ", "*", "%", "_", "#", "^", '"', "flo*", "🚲", "\ud800", "\u0f73" * 40_000):
        assert await found(store, query) == []
    assert await found(store, "NOT flour") == [plain]


async def test_debates_past_the_first_block_are_found_and_removed(store):
    first = await store.create(log_of("Flour supplier"))
    await catch_up(store)
    if isinstance(store, RedisStore):
        await store._client.hset("bcrew:slots", TEAM, BLOCK_SLOTS - 1)
    else:
        await store._run(lambda db: db.execute("UPDATE slots SET taken = ?", [BLOCK_SLOTS - 1]))
    last_slot = await store.create(log_of("Flour prices"))
    await catch_up(store)
    same_mark = await store.create(log_of("Flour storage"))
    assert await found(store, "flour") == [same_mark, last_slot, first]
    await store.delete(same_mark)
    await store.delete(last_slot)
    assert await found(store, "flour") == await found(store, "supplier") == [first]


@pytest.mark.parametrize("expires", [False, True])
async def test_a_debate_that_is_deleted_or_expires_leaves_no_trace(store, expires):
    kept = await store.create(log_of("An office"))
    log = log_of("Zanzibar office", "Hire 잔지바르 staff", "Quokka")
    old = [it.model_copy(update={"at": e.now() - timedelta(days=9)}) for it in log]
    debate_id, words = await store.create(old), "Zanzibar 잔지바르 Quokka"
    await catch_up(store)
    assert await traces(store, words) >= terms_of(words)
    await (erase_old(store, 7) if expires else store.delete(debate_id))
    assert await traces(store, words) == set()
    assert debate_id not in await dump(store)
    assert await search(store, "office") == await search(store, None) == [kept]
    assert (await store.index.entries([debate_id]), await store.index.outcomes()) == ([], {})


@pytest.mark.parametrize("new_text", ["", "Profits rose"])
async def test_a_review_that_is_erased_or_edited_leaves_the_index_at_once(store, new_text):
    debate_id = await store.create(log_of("Pricing", choice="The cap"))
    key = await reviewed(store, debate_id, "Zanzibar 잔지바르")
    assert await found(store, "zanzibar") == [debate_id]
    await store.erase(debate_id, key, new_text)
    assert await traces(store, "Zanzibar 잔지바르") == set()
    assert await found(store, "pricing") == [debate_id]
    assert await found(store, "profits") == [debate_id] * bool(new_text)
    assert await traces(store, "Zanzibar 잔지바르") == set()


async def test_a_new_outcome_replaces_the_old_one(store):
    debate_id = await store.create(log_of("Pricing", choice="Quokka"))
    await catch_up(store)
    await store.add(debate_id, e.OutcomeDecided(choice="Wombat", by="Mina"), key="again")
    assert (await found(store, "quokka"), await found(store, "wombat")) == ([], [debate_id])


@pytest.mark.parametrize("change", ["delete", "erase", "reuse the id"])
async def test_a_slow_indexer_cannot_bring_back_what_was_removed(store, connect, change):
    debate_id = await store.create(log_of("Pricing", choice="The cap"))
    key = await reviewed(store, debate_id, "Zanzibar")
    put = store.index._put

    async def late(updates):
        async with connect() as other:
            await (other.erase(debate_id, key) if change == "erase" else other.delete(debate_id))
            if change == "reuse the id":
                await other.create(log_of("Pricing"), debate_id)
        await put(updates)

    store.index._put = late
    await store.index.update(1)
    store.index._put = put
    assert await traces(store, "Zanzibar") == set()
    assert await found(store, "pricing") == [debate_id] * (change != "delete")


async def test_what_a_dead_indexer_had_begun_is_done_by_the_next_ones(store, connect):
    ids = [await store.create(log_of(f"Pricing {n}")) for n in range(3)]

    async def die(updates):
        raise Unavailable("store.redis_down")

    store.index._put = die
    with pytest.raises(Unavailable):
        await catch_up(store)
    async with connect() as one, connect() as other:
        await asyncio.gather(catch_up(one), catch_up(other))
    assert (await search(store, "pricing"), await store.index.backlog()) == (ids[::-1], 0)


async def test_debates_that_do_not_fit_one_batch_are_all_indexed(store, monkeypatch):
    monkeypatch.setattr("bcrew_adapters.store.index._BATCH_CHARS", 2_000)
    long = " ".join(f"word{n}" for n in range(600))
    ids = [await store.create(log_of("Pricing", it)) for it in ("word599", long, "word599", long)]
    assert await found(store, "word599") == await found(store, "pricing") == ids[::-1]


async def test_a_damaged_log_keeps_no_other_out_of_the_index(store):
    ids = [await store.create(log_of("Pricing")) for _ in range(2)]
    info, epoch = SessionInfo.of(debate_of()), await store.claim(ids[1])
    await store.append(ids[1], [e.SpeechFinished(text="never begun")], info, epoch=epoch, after=1)
    assert (await found(store, "pricing"), await store.index.backlog()) == (ids[:1], 0)


async def test_a_deleted_debate_is_cut_out_of_those_that_quote_it(store):
    words = ["Zanzibar", "잔지바르", "Quokka", "Wombat"]
    past = [
        PastDecision(id=await store.create(log_of(it)), topic=it, day="", result=f'"{it}"%1\\\n')
        for it in words
    ]
    debate_id = await store.create(log_of("Pricing", past=past))
    for index in (1, 0, 1, 0):  # From the middle, the start and the end, and then the only one.
        gone = past.pop(index)
        await store.delete(gone.id)
        assert (await store.read(debate_id))[0].past == tuple(past)
        assert await traces(store, gone.topic) == set()


async def test_a_quote_goes_when_its_review_is_erased_and_not_for_another_reply(store):
    source = await store.create([*log_of("Pricing", choice="The cap"), other := reply()])
    key = await reviewed(store, source, "Zanzibar")
    past = (PastDecision(id=source, topic="Pricing", day="", result="", turned_out="Zanzibar"),)
    debate_id, deleted = [await store.create(log_of("Discounts", past=past)) for _ in range(2)]
    await store.delete(deleted)
    assert deleted not in await dump(store)
    await store.erase(source, other.message_id)
    assert (await store.read(debate_id))[0].past == past
    await store.erase(source, key)
    assert await traces(store, "Zanzibar") == set()


@pytest.mark.parametrize("version", [1, 2, 3])
async def test_what_an_older_version_stored_is_found_and_counted_once(connect, tmp_path, version):
    sample = SAMPLES / f"v{version}"
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript((sample / "sqlite.sql").read_text("utf-8"))
    async with connect() as store, open_sqlite(tmp_path / "old.db") as old_file:
        if isinstance(store, RedisStore):
            for line in (sample / "redis.jsonl").read_text("utf-8").splitlines():
                await store._client.execute_command(*json.loads(line))
        old = store if isinstance(store, RedisStore) else old_file
        [debate_id] = await old.sessions()
        debate = replay(debate_id, await old.read(debate_id))
        team = SessionInfo.of(debate).team
        for key in ("once", "again"):
            assert await found(old, debate.opened.topic, team, settled=True) == [debate_id]
            debates, models = await old.index.spending(team, debate.opened.at)
            expected = (0, 0) if version == 2 else (1, debate.tokens)  # That one was imported.
            assert (debates, sum(it.tokens for it in models)) == expected
            await old.add(debate_id, e.OutcomeDecided(choice="Wait", by="Mina"), key=key)


async def test_usage_is_counted_by_team_and_month_and_outlives_its_debate(store):
    may = datetime(2026, 5, 31, 23, 59, tzinfo=UTC)
    debate_id = await store.create([log_of("Pricing")[0].model_copy(update={"at": may})])
    await append(store, debate_id, e.TokensSpent(at=may, calls=(CALL,)))
    await append(store, debate_id, e.TokensSpent(calls=(CALL, CALL)))
    await store.create(log_of("Pricing", workspace="T2"))
    odd = CALL.model_copy(update={"model": "ollama:with\ta tab", "estimated": True})
    await store.index.spend(TEAM, [odd])
    await catch_up(store)
    await store.delete(debate_id)
    assert await store.index.spending(TEAM, may) == (1, (CALL,))
    assert await store.index.spending(TEAM, e.now()) == (0, (odd, CALL + CALL))
    assert await store.index.spending("slack:T2", e.now()) == (1, ())
    assert await store.index.spending(None, e.now()) == (1, (odd, CALL + CALL))


async def test_an_imported_debate_adds_no_usage(store):
    await store.create([*log_of("Pricing"), e.TranscriptImported(messages=())])
    assert await store.index.spending(None, e.now()) == (0, ())


async def test_facts_are_kept_by_name_and_an_empty_one_is_deleted(store, connect):
    profile = {"text": "빵집 '; --", "earlier": "Zanzibar"}
    await store.index.set_facts("profile:slack:T1", profile)
    async with connect() as other:
        assert await other.index.facts("profile:slack:T1") == profile
        assert await other.index.facts("profile:slack:T2") == {}
    await store.index.set_facts("profile:slack:T1", {"earlier": ""})
    assert await store.index.facts("profile:slack:T1") == {"text": profile["text"]}
    assert await traces(store, "Zanzibar") == set()


async def test_a_limit_on_facts_holds_across_processes_and_refuses_only_growth(store, connect):
    async with connect() as other:
        racers = enumerate((store, other) * 3)
        kept = await asyncio.gather(
            *(it.index.set_facts("a", {str(n): "x"}, 3) for n, it in racers)
        )
    first, second, third = await store.index.facts("a")
    assert sum(kept) == 3
    assert await store.index.set_facts("a", {first: "", "new": "y", "unknown": ""}, 3)
    assert await store.index.set_facts("a", {second: "z"}, 1)
    assert not await store.index.set_facts("a", {second: "lost", "more": "x"}, 3)
    assert await store.index.facts("a") == {"new": "y", second: "z", third: "x"}


async def test_a_review_is_due_from_its_date_until_it_is_asked_or_deleted(store):
    decided = e.OutcomeDecided(choice="The cap", by="Mina", review_on=date(2099, 3, 1))
    asked, deleted = [await store.create([*log_of("Pricing"), decided]) for _ in range(2)]
    noon = datetime(2099, 3, 1, 12, tzinfo=UTC)
    assert await store.due_for_review(noon - timedelta(seconds=1)) == []
    assert sorted(await store.due_for_review(noon)) == [asked, deleted]
    await store.add(asked, e.ReviewAsked(outcome=2), key="review")
    await append(store, asked)
    await store.delete(deleted)
    assert await store.due_for_review(noon) == []


@pytest.mark.real_redis
async def test_a_debate_can_be_deleted_from_a_redis_that_is_full(tmp_path):
    with redis_server(tmp_path) as port:
        async with open_redis(f"redis://127.0.0.1:{port}") as store:
            kept, debate_id = [await store.create(log_of(it)) for it in ("Office", "Zanzibar")]
            await catch_up(store)
            await store._client.config_set("maxmemory", 1)
            await store.delete(debate_id)
            assert (await traces(store, "Zanzibar"), await search(store, None)) == (set(), [kept])
