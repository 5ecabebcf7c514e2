import asyncio
from types import SimpleNamespace

import pytest

from bcrew.server.reconcile import Reconciler, SentPosts
from bcrew_engine.answer.record import Gap
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.state import Verdict
from bcrew_engine.types import Thread
from standins.debates import opened
from standins.stores import fake_redis_store

THREAD = Thread(platform="slack", workspace="T", channel="C", id="1")
DECIDED = e.DecisionRecorded.of(Gap(cause="no_choice"))


@pytest.mark.parametrize(
    ("stuck", "expected"), [(e.DebateEnded(reason="user", summed_up=True), ["ours"]), (DECIDED, [])]
)
async def test_deleting_a_duplicate_waits_only_for_an_item_that_could_adopt_it(stuck, expected):
    deleted = []

    async def delete(thread, post_id):
        deleted.append(post_id)

    async with fake_redis_store() as store:
        log = [opened(thread=THREAD), DECIDED, e.Shown(post_ids=["theirs"]), stuck]
        debate = await load(store, await store.create(log))
        reconciler = Reconciler(store, SimpleNamespace(delete=delete), debate)
        deleting = asyncio.create_task(
            reconciler.delete_duplicates(SentPosts(2, ["ours"], item_type=Verdict))
        )
        await asyncio.wait([deleting], timeout=30 if expected else 0.1)
        deleting.cancel()
    assert deleted == expected
