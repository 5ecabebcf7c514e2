import asyncio
from types import SimpleNamespace

from bcrew.server import uploads
from bcrew.server.uploads import only_reader, read_uploads
from bcrew_adapters.chat.platform import Upload
from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.debate.events import HumanInquired
from standins.debates import opened


async def test_a_file_over_its_limit_is_refused_before_it_is_downloaded():
    async def fetch(most):
        raise AssertionError

    files = [Upload("*log*.txt", 2 * 2**20, fetch), Upload("scan.pdf", 21 * 2**20, fetch)]
    documents, warning = await read_uploads(files, 0, (), None)
    assert documents == ()
    assert r"\*log\*.txt is over the limit of 1 MB" in warning
    assert "scan.pdf is over the limit of 20 MB" in warning


async def test_a_file_that_takes_longer_than_the_hold_is_read_by_one_replica(tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "_READING_S", 1)
    message = SimpleNamespace(id="m1", uploads=["scan.pdf"])

    async def replica(store):
        services = SimpleNamespace(store=store, settings=None)
        async with only_reader(services, debate_id, message) as is_new:
            if is_new:
                await asyncio.sleep(2)
                await store.add(debate_id, HumanInquired(), key=message.id)
            return is_new

    async with open_sqlite(tmp_path / "a.db") as one, open_sqlite(tmp_path / "a.db") as two:
        debate_id = await one.create([opened()])
        assert sorted(await asyncio.gather(replica(one), replica(two))) == [False, True]
