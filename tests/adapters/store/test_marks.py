"""What replicas ask of a store, beyond the log."""

import pytest

from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.debate.events import HumanInquired
from standins.debates import opened
from standins.stores import fake_redis_store


@pytest.fixture(params=["sqlite", "redis"])
async def store(request, home):
    on_disk = request.param == "sqlite"
    async with open_sqlite(home / "sessions.db") if on_disk else fake_redis_store() as store:
        yield store


async def test_keys_and_the_epoch_can_be_read_and_go_with_the_debate(store):
    debate_id = await store.create([opened()])
    await store.add(debate_id, HumanInquired(), key="1.5")
    epoch = await store.claim(debate_id)
    assert (await store.keys(debate_id), await store.epoch(debate_id)) == ({"1.5"}, epoch)
    await store.delete(debate_id)
    assert (await store.keys(debate_id), await store.epoch(debate_id)) == (set(), 0)


async def test_a_tally_that_is_raised_never_falls(store):
    ms = 1_800_000_000_123
    raised = [await store.raise_to("read", value) for value in (0, ms, 0, ms - 1, ms + 1)]
    assert raised == [0, ms, ms, ms, ms + 1]
