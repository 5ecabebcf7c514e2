from datetime import timedelta

from fakeredis import FakeAsyncRedis, FakeServer

from bcrew.server.limits import erase_old
from bcrew_engine.debate.events import now
from bcrew_engine.types import Thread
from standins.debates import opened, reply
from standins.stores import fake_redis_store


async def test_only_chat_debates_idle_for_the_retention_period_are_erased():
    def aged(days, thread_id=None):
        thread = thread_id and Thread(platform="slack", workspace="T", channel="C", id=thread_id)
        return [opened(thread=thread).model_copy(update={"at": now() - timedelta(days=days)})]

    async with fake_redis_store(server := FakeServer()) as store:
        await store.create(aged(31, "damaged"), "damaged")
        await FakeAsyncRedis(server=server).rpush("bcrew:log:damaged", "{")
        await store.create(aged(31, "old"), "old")
        for name, log in {"new": aged(29, "a"), "woken": aged(31, "b"), "own": aged(31)}.items():
            await store.create(log, name)
        await store.add("woken", reply(), key="k")
        await erase_old(store, 30)
        assert set(await store.sessions()) == {"new", "woken", "own"}
