from random import Random

from benchmarks.search import corpus

from bcrew_adapters.store.sqlite import open_sqlite


async def test_the_common_searches_match_as_many_debates_as_their_names_say(tmp_path):
    async with open_sqlite(tmp_path / "sessions.db") as store:
        ids = [await store.create(corpus.debate(number)) for number in range(10)]
        await store.index.update(10)
        everything = await store.index.matches(corpus.TEAM, corpus.COMMONEST, settled=True)
        assert {hit.id for hit in everything.best(10)} == set(ids)
        assert {hit.id for hit in everything.best(10, corpus.PUBLIC)} == set(ids[:2])
        for language, own in zip(corpus.LANGUAGES, (ids[::2], ids[1::2]), strict=True):
            word = language.searches(Random(0))["One of the five commonest words"]
            matches = await store.index.matches(corpus.TEAM, word)
            assert {hit.id for hit in matches.best(10)} == set(own)
